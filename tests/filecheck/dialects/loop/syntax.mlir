// RUN: cinn-opt %s | cinn-opt | filecheck %s
// RUN: cinn-opt %s --print-op-generic | cinn-opt | filecheck %s

!row = !loop.buffer<f32[n]>

// CHECK-LABEL: loop.kernel @structure(%y: !loop.buffer<f32[n]>) blocks [t < (n + 3) floordiv 4] {
// CHECK:         loop.for i in t * 4 to t * 4 + 4 {
// CHECK-NEXT:      loop.if [i < n] {
// CHECK:         loop.for j in 0 to 2 unrolled {
// CHECK-NEXT:      %first = loop.holds [j < 1, t >= 1] : i1
// CHECK-NEXT:      loop.if %first {
loop.kernel @structure(%y: !row) blocks [t < (n + 3) floordiv 4] {
  %zero = arith.constant 0.0 : f32
  loop.for i in 4 * t to 4 * (t + 1) {
    loop.if [i < n] {
      loop.store %zero, %y[i]
    }
  }
  loop.for j in 0 to 2 unrolled {
    %first = loop.holds [j <= 0, t > 0] : i1
    loop.if %first {}
  }
}

// CHECK-LABEL: loop.kernel @memory({{.*}}) blocks [] {
// CHECK-NEXT:    %tile = loop.alloc local : !loop.buffer<f32[4]>
// CHECK-NEXT:    loop.prefetch %x[64]
// CHECK-NEXT:    %v = loop.load %x[lane.id * 2] where [lane.id * 2 < n] : vector<4xf32>
// CHECK-NEXT:    loop.store %v, %tile[lane.id]
// CHECK-NEXT:    loop.store streaming %v, %y[lane.id] where [lane.id < n]
loop.kernel @memory(%x: !row, %y: !row) blocks [] {
  %tile = loop.alloc local : !loop.buffer<f32[4]>
  loop.prefetch %x[64]
  %v = loop.load %x[2 * lane.id] where [2 * lane.id < n] : vector<4xf32>
  loop.store %v, %tile[lane.id]
  loop.store streaming %v, %y[lane.id] where [lane.id < n]
}

// CHECK-LABEL: loop.kernel @values
// CHECK-NEXT:    %i = loop.index (lane.id + 1) : vector<4xi64>
// CHECK-NEXT:    loop.let position = %i
// CHECK-NEXT:    %q = loop.apply floor_divide u64 %i, %i : vector<4xi64>
// CHECK-NEXT:    %ok = loop.apply less u64 %q, %i : vector<4xi1>
// CHECK-NEXT:    loop.check %ok where [position < 3] else IndexError "out of range"
// CHECK-NEXT:    %v = loop.cast %q from u64 to f32 : vector<4xf32>
// CHECK-NEXT:    %s = loop.reduce_lanes add f32 %v : f32
// CHECK-NEXT:    %w = loop.splat %s : vector<4xf32>
// CHECK-NEXT:    %m = loop.multiply_add %v, %w, %v : vector<4xf32>
// CHECK-NEXT:    %pair = loop.shuffle %v, %m lanes [0, 7] : vector<2xf32>
// CHECK-NEXT:    %best, %at = loop.combine argmax f32 %v, %i, %w, %q : vector<4xf32>, vector<4xi64>
loop.kernel @values() blocks [] {
  %i = loop.index (lane.id + 1) : vector<4xi64>
  loop.let position = %i
  %q = loop.apply floor_divide u64 %i, %i : vector<4xi64>
  %ok = loop.apply less u64 %q, %i : vector<4xi1>
  loop.check %ok where [position < 3] else IndexError "out of range"
  %v = loop.cast %q from u64 to f32 : vector<4xf32>
  %s = loop.reduce_lanes add f32 %v : f32
  %w = loop.splat %s : vector<4xf32>
  %m = loop.multiply_add %v, %w, %v : vector<4xf32>
  %pair = loop.shuffle %v, %m lanes [0, 7] : vector<2xf32>
  %best, %at = loop.combine argmax f32 %v, %i, %w, %q : vector<4xf32>, vector<4xi64>
}

// CHECK-LABEL: loop.kernel @cooperation({{.*}}) blocks [t < 2, c < 8] {
// CHECK-NEXT:    %last = loop.update_semaphore %counters[t] of (8)
// CHECK-NEXT:    loop.if %last {
// CHECK-NEXT:      %s = loop.grid_reduce add %sums[k * 4 + lane.id] over [k < 8] where [lane.id < 3] : vector<4xf32>
loop.kernel @cooperation(%sums: !loop.buffer<f32[8, 4]>, %counters: !loop.buffer<i32[2]>) blocks [t < 2, c < 8] {
  %last = loop.update_semaphore %counters[t] of (8)
  loop.if %last {
    %s = loop.grid_reduce add %sums[k * 4 + lane.id] over [k < 8] where [lane.id < 3] : vector<4xf32>
  }
}

// CHECK-LABEL: loop.kernel @threads({{.*}}) blocks [c < 8] threads [ty < 3, tx < 32] {
// CHECK-NEXT:    %tile = loop.alloc shared : !loop.buffer<f32[96]>
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    %s = loop.grid_reduce add %sums[k] over [k < 8] where [ty < 1] across [tx] : f32
// CHECK-NEXT:    %i = loop.index (ty) : i64
// CHECK-NEXT:    %best, %at = loop.reduce_threads argmax f32 %s, %i across [ty, tx] : f32, i64
loop.kernel @threads(%sums: !loop.buffer<f32[8]>) blocks [c < 8] threads [ty < 3, tx < 32] {
  %tile = loop.alloc shared : !loop.buffer<f32[96]>
  loop.barrier
  %s = loop.grid_reduce add %sums[k] over [k < 8] where [ty < 1] across [tx] : f32
  %i = loop.index (ty) : i64
  %best, %at = loop.reduce_threads argmax f32 %s, %i across [ty, tx] : f32, i64
}

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %table = loop.constant f32[1.0, 2.0] : !loop.buffer<f32[2]>
// CHECK-NEXT:    %counters = loop.alloc semaphore : !loop.buffer<i32[2]>
// CHECK-NEXT:    %zeros = loop.alloc scratch at (64) : !loop.buffer<f32[n]>
// CHECK-NEXT:    loop.launch @structure(%zeros)
// CHECK-NEXT:    %y = loop.alloc output : !loop.buffer<f32[n]>
// CHECK-NEXT:    loop.buckets {
// CHECK-NEXT:      loop.launch @memory(%x, %y) when [n < 5]
// CHECK-NEXT:      loop.launch @structure(%y)
// CHECK-NEXT:    }
func.func @main(%x: !row) -> !row {
  %table = loop.constant f32[1.0, 2.0] : !loop.buffer<f32[2]>
  %counters = loop.alloc semaphore : !loop.buffer<i32[2]>
  %zeros = loop.alloc scratch at (64) : !row
  loop.launch @structure(%zeros)
  %y = loop.alloc output : !row
  loop.buckets {
    loop.launch @memory(%x, %y) when [n <= 4]
    loop.launch @structure(%y)
  }
  func.return %y : !row
}
