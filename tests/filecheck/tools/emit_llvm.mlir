// RUN: cinn-opt %s -t llvm | filecheck %s

!row = !loop.buffer<f32[n]>

// The code is for the module's target, on any host. A vector stays whole, and a condition on lanes is a mask.
// CHECK:     target triple = "x86_64-unknown-linux-gnu"
// CHECK-DAG: call <8 x float> @{{"?}}llvm.masked.load.v8f32
// CHECK-DAG: fadd <8 x float>
// CHECK-DAG: call void @{{"?}}llvm.masked.store.v8f32
// CHECK-DAG: call void @{{"?}}llvm.prefetch
// CHECK-DAG: define {{.*}}cinn_host
builtin.module attributes {cinn.stage = "loop", cinn.target = {triple = "x86_64-unknown-linux-gnu"}} {
  loop.kernel @twice(%x: !row, %y: !row) blocks [t < (n + 7) floordiv 8] {
    loop.prefetch %x[t * 8 + 64]
    %v = loop.load %x[t * 8 + lane.id] where [t * 8 + lane.id < n] : vector<8xf32>
    %w = arith.addf %v, %v : vector<8xf32>
    loop.store %w, %y[t * 8 + lane.id] where [t * 8 + lane.id < n]
  }
  func.func @main(%x: !row) -> !row {
    %y = loop.alloc output : !row
    loop.launch @twice(%x, %y)
    func.return %y : !row
  }
}
