// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: the slice writes index 8 of axis 0 of f32[8]
func.func @main(%x: !hlir.tensor<f32[8]>, %u: !hlir.tensor<f32[3]>) {
  %y = hlir.update_slice %x, %u from [4] step [2] : !hlir.tensor<f32[8]>, !hlir.tensor<f32[3]> -> !hlir.tensor<f32[8]>
  func.return
}

// -----

// CHECK: error: a slice of f32[8] needs 1 starts, nonzero steps and extents, but has [0], [1] and []
func.func @main(%x: !hlir.tensor<f32[8]>, %u: !hlir.tensor<f32[]>) {
  %y = hlir.update_slice %x, %u from [0] step [1] : !hlir.tensor<f32[8]>, !hlir.tensor<f32[]> -> !hlir.tensor<f32[8]>
  func.return
}

// -----

// CHECK: error: cannot update f32[8] with f64[3]: cast the update first
func.func @main(%x: !hlir.tensor<f32[8]>, %u: !hlir.tensor<f64[3]>) {
  %y = hlir.update_slice %x, %u from [0] step [1] : !hlir.tensor<f32[8]>, !hlir.tensor<f64[3]> -> !hlir.tensor<f32[8]>
  func.return
}

// -----

// CHECK: error: cinn.write_back cannot store result 0, which is f32[3], into input 0, which is f32[8]
func.func @main(%x: !hlir.tensor<f32[8]>, %u: !hlir.tensor<f32[3]>) -> !hlir.tensor<f32[3]>
    attributes {cinn.write_back = [[0, 0]]} {
  func.return %u : !hlir.tensor<f32[3]>
}

// -----

// CHECK: error: @k cannot update [1]: list distinct outputs, and take an old value for each
sched.kernel @k(%old: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[8]>) updating [1] {}

// -----

// CHECK: error: output 0 of @k, f32[8], cannot start as f32[3, 3]
sched.kernel @k(%old: !loop.buffer<f32[3, 3]>) -> (%y: !loop.buffer<f32[8]>) updating [0] {}

// -----

// CHECK: error: @k reads its input 0, which is the old value of output 0
sched.kernel @k(%old: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[8]>) updating [0] {
  sched.block first {
    %v = sched.load %old[1] : f32
    sched.store %v, %y[0]
  }
}

// -----

!b = !loop.buffer<f32[1]>
builtin.module attributes {cinn.stage = "loop"} {
  loop.kernel @clear(%y: !b) blocks [] {
    %v = arith.constant 0.0 : f32
    loop.store %v, %y[0]
  }
  // CHECK: error: %x is written, so it must be result 0
  func.func @main(%x: !b) -> !b attributes {cinn.write_back = [[0, 0]]} {
    %y = loop.alloc output : !b
    loop.launch @clear(%x)
    loop.launch @clear(%y)
    func.return %y : !b
  }
}
