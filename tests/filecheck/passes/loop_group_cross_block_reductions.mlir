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

// Downstream is carried along a chain: a value, a symbol, a local buffer, and a branch.
// CHECK-LABEL: @chain
// CHECK-NEXT:    %cell = loop.alloc local
// CHECK-NEXT:    %free = loop.load %x[c]
// CHECK-NEXT:    %sum = loop.grid_reduce
// CHECK-NEXT:    %index = loop.cast %sum
// CHECK-NEXT:    loop.let at = %index
// CHECK-NEXT:    %found = loop.holds [at < 3]
// CHECK-NEXT:    loop.store %found, %cell[0]
// CHECK-NEXT:    %flag = loop.load %cell[0]
// CHECK-NEXT:    loop.if %flag
loop.kernel @chain(%x: !row, %y: !row, %sums: !row) blocks [c < 64] {
  %sum = loop.grid_reduce add %sums[k] over [k < 64] : f32
  %index = loop.cast %sum from f32 to i64 : i64
  loop.let at = %index
  %found = loop.holds [at < 3] : i1
  %cell = loop.alloc local : !loop.buffer<bool[1]>
  loop.store %found, %cell[0]
  %flag = loop.load %cell[0] : i1
  %free = loop.load %x[c] : f32
  loop.if %flag {
    loop.store %free, %y[0]
  }
}

// Statements that a barrier parted are still parted by one, in each phase.
// CHECK-LABEL: @barriers
// CHECK:         loop.store %v, %before[t]
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    loop.load %before[63 - t]
// CHECK-NEXT:    %sum = loop.grid_reduce
// CHECK-NEXT:    loop.store %sum, %after[t]
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    loop.load %after[63 - t]
loop.kernel @barriers(%x: !row, %sums: !row) blocks [c < 64] threads [t < 64] {
  %before = loop.alloc shared : !row
  %after = loop.alloc shared : !row
  %v = loop.load %x[t] : f32
  loop.store %v, %before[t]
  %sum = loop.grid_reduce add %sums[k] over [k < 64] : f32
  loop.store %sum, %after[t]
  loop.barrier
  %late = loop.load %after[63 - t] : f32
  %early = loop.load %before[63 - t] : f32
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
