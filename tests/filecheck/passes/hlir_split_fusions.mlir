// RUN: cinn-opt %s --split-input-file -p hlir-split-fusions | filecheck %s

// One fusion, which divides each column by its sum, in several shapes.

!x = !hlir.tensor<f32[256, 4096]>
!row = !hlir.tensor<f32[4096]>

// There are enough tiles of columns, and each fits the cache.
// CHECK-LABEL: @many_tiles
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    hlir.broadcast
// CHECK-NEXT:    hlir.div
builtin.module attributes {cinn.target = {vector_bytes = 32, min_tile_columns = 64, min_tiles = 8}} {
  func.func @many_tiles(%x: !x) -> !x {
    %y = hlir.fusion(%a = %x : !x) {
      %sum = hlir.reduce_sum %a over [0] : !x -> !row
      %sums = hlir.broadcast %sum : !row -> !x
      %b = hlir.div %a, %sums : !x
      hlir.yield %b : !x
    }
    func.return %y : !x
  }
}

// -----

!x = !hlir.tensor<f32[16, 64]>
!row = !hlir.tensor<f32[64]>

// One tile, but too little work to share among threads.
// CHECK-LABEL: @small
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    hlir.broadcast
// CHECK-NEXT:    hlir.div
builtin.module attributes {cinn.target = {vector_bytes = 32, min_bytes_per_task = 65536}} {
  func.func @small(%x: !x) -> !x {
    %y = hlir.fusion(%a = %x : !x) {
      %sum = hlir.reduce_sum %a over [0] : !x -> !row
      %sums = hlir.broadcast %sum : !row -> !x
      %b = hlir.div %a, %sums : !x
      hlir.yield %b : !x
    }
    func.return %y : !x
  }
}

// -----

!x = !hlir.tensor<f32[100000, 64]>
!row = !hlir.tensor<f32[64]>

// One tile would leave all the work to one core.
// CHECK-LABEL: @few_tiles
// CHECK-NEXT:  %[[SUM:.*]] = hlir.fusion
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    hlir.yield
// CHECK:       hlir.fusion({{.*}} = %[[SUM]] :
// CHECK-SAME:  too few spatial tiles (1) would leave cores idle
// CHECK-NEXT:    hlir.broadcast
// CHECK-NEXT:    hlir.div
builtin.module attributes {cinn.target = {vector_bytes = 32, min_tile_columns = 64}} {
  func.func @few_tiles(%x: !x) -> !x {
    %y = hlir.fusion(%a = %x : !x) {
      %sum = hlir.reduce_sum %a over [0] : !x -> !row
      %sums = hlir.broadcast %sum : !row -> !x
      %b = hlir.div %a, %sums : !x
      hlir.yield %b : !x
    }
    func.return %y : !x
  }
}

// -----

!x = !hlir.tensor<f32[256, 4096]>
!row = !hlir.tensor<f32[4096]>

// The second pass would not find its tile in the cache.
// CHECK-LABEL: @large_tiles
// CHECK-NEXT:  %[[SUM:.*]] = hlir.fusion
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    hlir.yield
// CHECK:       hlir.fusion({{.*}} = %[[SUM]] :
// CHECK-SAME:  bytes of one tile overflow the cache
// CHECK-NEXT:    hlir.broadcast
// CHECK-NEXT:    hlir.div
builtin.module attributes {cinn.target = {vector_bytes = 32, far_cache_bytes = 4096}} {
  func.func @large_tiles(%x: !x) -> !x {
    %y = hlir.fusion(%a = %x : !x) {
      %sum = hlir.reduce_sum %a over [0] : !x -> !row
      %sums = hlir.broadcast %sum : !row -> !x
      %b = hlir.div %a, %sums : !x
      hlir.yield %b : !x
    }
    func.return %y : !x
  }
}

// -----

!x = !hlir.tensor<f32[2000, 1024]>
!row = !hlir.tensor<f32[1024]>

// A GPU wants a tile for each of its multiprocessors.
// CHECK-LABEL: @large_gpu
// CHECK:       hlir.reduce_sum
// CHECK:       hlir.fusion
// CHECK-SAME:  too few spatial tiles (32)
builtin.module attributes {cinn.target = {arch = "sm_90", min_tile_columns = 32, multiprocessors = 132}} {
  func.func @large_gpu(%x: !x) -> !x {
    %y = hlir.fusion(%a = %x : !x) {
      %sum = hlir.reduce_sum %a over [0] : !x -> !row
      %sums = hlir.broadcast %sum : !row -> !x
      %b = hlir.div %a, %sums : !x
      hlir.yield %b : !x
    }
    func.return %y : !x
  }
}

// -----

!x = !hlir.tensor<f32[2000, 1024]>
!row = !hlir.tensor<f32[1024]>

// The same tiles fill a smaller one.
// CHECK-LABEL: @small_gpu
// CHECK:       hlir.reduce_sum
// CHECK-NEXT:  hlir.broadcast
builtin.module attributes {cinn.target = {arch = "sm_90", min_tile_columns = 32, multiprocessors = 16}} {
  func.func @small_gpu(%x: !x) -> !x {
    %y = hlir.fusion(%a = %x : !x) {
      %sum = hlir.reduce_sum %a over [0] : !x -> !row
      %sums = hlir.broadcast %sum : !row -> !x
      %b = hlir.div %a, %sums : !x
      hlir.yield %b : !x
    }
    func.return %y : !x
  }
}
