// RUN: cinn-opt %s --split-input-file -p convert-hlir-to-sched | filecheck %s

// A scan keeps a total for each column, in f32 for f16, and the columns fill vectors.
// CHECK-LABEL: sched.kernel @scan
// CHECK-NEXT:    sched.for i < 4096
// CHECK-NEXT:      %total = sched.alloc : !loop.buffer<f32[]>
// CHECK:           sched.for j < 100
// CHECK:             sched.load %x[99 - j, i] : f16
// CHECK:             sched.store %{{.*}}, %out[99 - j, i]
// CHECK:       sched.script @scan
// CHECK:         sched.parallel
// CHECK:         sched.vectorize
!x = !hlir.tensor<f16[100, 4096]>
func.func @main(%x: !x) -> !x {
  %y = hlir.scan add %x axis 0 reverse : !x -> !x
  func.return %y : !x
}

// -----

// On a GPU, a long row is scanned in chunks, each from the total of those before it.
// CHECK-LABEL: sched.kernel @scan
// CHECK:         %totals = sched.alloc : !loop.buffer<f32[64]>
// CHECK:         %starts = sched.alloc : !loop.buffer<f32[64]>
// CHECK:       sched.script @scan
// CHECK:         sched.bind %{{.*}} to threadIdx.x of 64
!x = !hlir.tensor<f32[4096]>
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  func.func @main(%x: !x) -> !x {
    %y = hlir.scan add %x axis 0 : !x -> !x
    func.return %y : !x
  }
}

// -----

// Runs of 32 are ranked, and three passes merge them into one of 256.
// CHECK-LABEL: sched.kernel @argsort
// CHECK:         %keys = sched.alloc : !loop.buffer<f32[8, 32]>
// CHECK-NEXT:    %positions = sched.alloc : !loop.buffer<i32[8, 32]>
// CHECK:         sched.for level < 3
// CHECK:           sched.for halving < level + 6
!x = !hlir.tensor<f32[250]>
func.func @main(%x: !x) -> !hlir.tensor<i64[10]> {
  %y = hlir.argsort %x axis 0 : !x -> !hlir.tensor<i64[10]>
  func.return %y : !hlir.tensor<i64[10]>
}

// -----

// A short row needs no merge, and a sort keeps no positions.
// CHECK-LABEL: sched.kernel @sort
// CHECK-NOT:     positions
// CHECK-NOT:     level
// CHECK:       sched.script @sort
!x = !hlir.tensor<f32[n, 20]>
func.func @main(%x: !x) -> !x {
  %y = hlir.sort %x axis 1 : !x -> !x
  func.return %y : !x
}

// -----

// A scatter checks each index, and writes nothing to an empty axis.
// CHECK-LABEL: sched.kernel @scatter
// CHECK:         sched.for j < 5
// CHECK:           loop.check %{{.*}} else IndexError "an index is out of bounds for an axis with size n"
// CHECK:           sched.for any < min(1, n)
// CHECK:             loop.let at
// CHECK:             sched.store %{{.*}}, %out[at]
!x = !hlir.tensor<f32[n]>
func.func @main(%x: !x, %i: !hlir.tensor<i64[5]>, %u: !hlir.tensor<f32[5]>) -> !x {
  %y = hlir.scatter %x, %i, %u axis 0 : !x, !hlir.tensor<i64[5]>, !hlir.tensor<f32[5]> -> !x
  func.return %y : !x
}
