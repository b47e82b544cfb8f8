// RUN: cinn-opt %s -p loop-group-cross-block-reductions --split-input-file --verify-diagnostics | filecheck %s

!row = !loop.buffer<f32[64]>

// Two reductions, written one after the other, become upstream, grid reduces and downstream, each in order.
// CHECK-LABEL: @sum_and_max
// CHECK-NEXT:    %a = loop.load
// CHECK-NEXT:    loop.store %a, %sums[c]
// CHECK-NEXT:    %b = loop.load
// CHECK-NEXT:    loop.store %b, %maxes[c]
// CHECK-NEXT:    %sum = loop.grid_reduce add
// CHECK-NEXT:    %max = loop.grid_reduce max
// CHECK-NEXT:    %root = math.sqrt %sum
// CHECK-NEXT:    loop.store %root, %y[0]
// CHECK-NEXT:    loop.store %max, %z[0]
loop.kernel @sum_and_max(%x: !row, %y: !row, %z: !row, %sums: !row, %maxes: !row) blocks [c < 64] {
  %a = loop.load %x[c] : f32
  loop.store %a, %sums[c]
  %sum = loop.grid_reduce add %sums[k] over [k < 64] : f32
  %root = math.sqrt %sum : f32
  loop.store %root, %y[0]
  %b = loop.load %x[c] : f32
  loop.store %b, %maxes[c]
  %max = loop.grid_reduce max %maxes[k] over [k < 64] : f32
  loop.store %max, %z[0]
}

// Reading a buffer that a downstream statement wrote is downstream too.
// CHECK-LABEL: @through_memory
// CHECK-NEXT:    loop.prefetch
// CHECK-NEXT:    %sum = loop.grid_reduce
// CHECK-NEXT:    loop.store %sum, %y[0]
// CHECK-NEXT:    loop.load %y[0]
loop.kernel @through_memory(%y: !row, %sums: !row) blocks [c < 64] {
  %sum = loop.grid_reduce add %sums[k] over [k < 64] : f32
  loop.store %sum, %y[0]
  %again = loop.load %y[0] : f32
  loop.prefetch %sums[c]
}

// -----

!row = !loop.buffer<f32[64]>

// CHECK: error: a grid reduce cannot depend on another: this loop.grid_reduce must follow the loop.store at {{.*}}, since both use %second
// CHECK: put the later one in a second kernel
loop.kernel @chained(%first: !row, %second: !row) blocks [c < 64] {
  %sum = loop.grid_reduce add %first[k] over [k < 64] : f32
  loop.store %sum, %second[c]
  %max = loop.grid_reduce max %second[k] over [k < 64] : f32
}

// -----

!row = !loop.buffer<f32[64]>

// CHECK: error: grouping the grid reduces would break a dependence: this loop.store must follow the loop.grid_reduce at {{.*}}, since both use %sums
loop.kernel @overwrites(%sums: !row) blocks [c < 64] {
  %sum = loop.grid_reduce add %sums[k] over [k < 64] : f32
  %zero = arith.constant 0.0 : f32
  loop.store %zero, %sums[c]
}
