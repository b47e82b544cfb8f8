// RUN: cinn-opt %s -p loop-insert-semaphore-fences --split-input-file --verify-diagnostics | filecheck %s
// RUN: cinn-opt %s -p loop-insert-semaphore-fences,loop-insert-semaphore-fences \
// RUN:   --split-input-file --verify-diagnostics | filecheck %s

!row = !loop.buffer<f32[64]>
!pair = !loop.buffer<f32[2]>

// Two reductions share one semaphore, and all that follows it is left to the last block.
// CHECK-LABEL: loop.kernel @sum_and_max(
// CHECK-SAME:    %counters: !loop.buffer<i32[1]>) blocks [c < 64]
// CHECK-NEXT:    loop.load
// CHECK-NEXT:    loop.store %v, %sums[c]
// CHECK-NEXT:    loop.store %v, %maxes[c]
// CHECK-NEXT:    %[[LAST:.*]] = loop.update_semaphore %counters[0] of (64)
// CHECK-NEXT:    loop.if %[[LAST]] {
// CHECK-NEXT:      loop.grid_reduce add
// CHECK-NEXT:      loop.grid_reduce max
// CHECK-NEXT:      loop.store %sum, %y[0]
// CHECK-NEXT:      loop.store %max, %y[1]
// CHECK-NEXT:    }
// CHECK-NEXT:  }
loop.kernel @sum_and_max(%x: !row, %y: !pair, %sums: !row, %maxes: !row) blocks [c < 64] {
  %v = loop.load %x[c] : f32
  loop.store %v, %sums[c]
  loop.store %v, %maxes[c]
  %sum = loop.grid_reduce add %sums[k] over [k < 64] : f32
  %max = loop.grid_reduce max %maxes[k] over [k < 64] : f32
  loop.store %sum, %y[0]
  loop.store %max, %y[1]
}

// CHECK-LABEL: func.func @main
// CHECK:         %[[COUNTERS:.*]] = loop.alloc semaphore : !loop.buffer<i32[1]>
// CHECK-NEXT:    loop.launch @sum_and_max(%x, %y, %sums, %maxes, %[[COUNTERS]])
func.func @main(%x: !row) -> !pair {
  %y = loop.alloc output : !pair
  %sums = loop.alloc scratch : !row
  %maxes = loop.alloc scratch : !row
  loop.launch @sum_and_max(%x, %y, %sums, %maxes)
  func.return %y : !pair
}

// -----

// The last axis of the grid is the chunks. Each spatial tile has its own counter.
// CHECK-LABEL: loop.kernel @tiles(
// CHECK-SAME:    %counters: !loop.buffer<i32[n * 3]>)
// CHECK-NEXT:    loop.update_semaphore %counters[i * 3 + j] of (8)
loop.kernel @tiles(%sums: !loop.buffer<f32[n, 3, 8]>) blocks [i < n, j < 3, c < 8] {
  %sum = loop.grid_reduce add %sums[i * 24 + j * 8 + k] over [k < 8] : f32
}

// CHECK-LABEL: loop.kernel @no_reduction(%x: !loop.buffer<f32[8]>) blocks
// CHECK-NOT:     loop.update_semaphore
loop.kernel @no_reduction(%x: !loop.buffer<f32[8]>) blocks [c < 8] {
  %v = loop.load %x[c] : f32
}

// -----

// CHECK: error: this loop.load must run in every block, but follows a grid reduce
// CHECK: run loop-group-cross-block-reductions first
loop.kernel @not_grouped(%x: !loop.buffer<f32[8]>, %sums: !loop.buffer<f32[8]>) blocks [c < 8] {
  %sum = loop.grid_reduce add %sums[k] over [k < 8] : f32
  %v = loop.load %x[c] : f32
}

// -----

!row = !loop.buffer<f32[64]>

// One fence serves three reductions, and a barrier among them stays in its place.
// CHECK-LABEL: loop.kernel @three(
// CHECK-NEXT:    %[[LAST:.*]] = loop.update_semaphore %counters[0] of (64)
// CHECK-NEXT:    loop.if %[[LAST]] {
// CHECK-NEXT:      loop.grid_reduce add
// CHECK-NEXT:      loop.grid_reduce min
// CHECK-NEXT:      loop.barrier
// CHECK-NEXT:      loop.grid_reduce argmax
// CHECK-NEXT:    }
// CHECK-NEXT:  }
loop.kernel @three(%a: !row, %b: !row, %c: !row, %at: !loop.buffer<i64[64]>) blocks [chunk < 64] threads [t < 32] {
  %sum = loop.grid_reduce add %a[k] over [k < 64] across [t] : f32
  %min = loop.grid_reduce min %b[k] over [k < 64] across [t] : f32
  loop.barrier
  %max, %where = loop.grid_reduce argmax %c, %at[k] over [k < 64] across [t] : f32, i64
}

// -----

!rows = !loop.buffer<f32[n, 4]>

loop.kernel @fold(%x: !rows, %partials: !rows) blocks [i < t + 1, c < 4] {
  %v = loop.load %x[i * 4 + c] : f32
  loop.store %v, %partials[i * 4 + c]
  %sum = loop.grid_reduce add %partials[i * 4 + k] over [k < 4] : f32
}

// The iterations of a host loop share counters, enough for the one with the most tiles.
// CHECK-LABEL: func.func @repeated
// CHECK:         %[[COUNTERS:.*]] = loop.alloc semaphore : !loop.buffer<i32[max(0, n)]>
// CHECK-NEXT:    loop.for t in 0 to n {
// CHECK-NEXT:      loop.launch @fold(%x, %partials, %[[COUNTERS]])
func.func @repeated(%x: !rows) {
  %partials = loop.alloc scratch : !rows
  loop.for t in 0 to n {
    loop.launch @fold(%x, %partials)
  }
  func.return
}
