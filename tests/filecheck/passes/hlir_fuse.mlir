// RUN: cinn-opt %s --split-input-file -p hlir-fuse | filecheck %s
// RUN: cinn-opt %s --split-input-file -p hlir-fuse,hlir-fuse | filecheck %s

!x = !hlir.tensor<f32[n]>

// CHECK-LABEL: @elementwise
// CHECK-NEXT:  %[[Y:.*]] = hlir.fusion
// CHECK-NEXT:    hlir.exp
// CHECK-NEXT:    hlir.mul
// CHECK-NEXT:    hlir.add
// CHECK-NEXT:    hlir.yield
// CHECK-NEXT:  }
// CHECK-NEXT:  func.return %[[Y]]
func.func @elementwise(%x: !x) -> !x {
  %a = hlir.exp %x : !x
  %b = hlir.mul %a, %x : !x
  %y = hlir.add %a, %b : !x
  func.return %y : !x
}

// -----

!x = !hlir.tensor<f32[n, 256]>
!column = !hlir.tensor<f32[n, 1]>
!sums = !hlir.tensor<f32[n]>

// A reduction, its broadcast back and a further reduction are one kernel.
// CHECK-LABEL: @broadcast_back
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    hlir.reduce_max
// CHECK-NEXT:    hlir.reshape
// CHECK-NEXT:    hlir.broadcast
// CHECK-NEXT:    hlir.sub
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    hlir.yield
// CHECK-NEXT:  }
// CHECK-NEXT:  func.return
func.func @broadcast_back(%x: !x) -> !sums {
  %top = hlir.reduce_max %x over [1] : !x -> !sums
  %column = hlir.reshape %top : !sums -> !column
  %tops = hlir.broadcast %column : !column -> !x
  %shifted = hlir.sub %x, %tops : !x
  %y = hlir.reduce_sum %shifted over [1] : !x -> !sums
  func.return %y : !sums
}

// -----

!x = !hlir.tensor<f32[n, 256]>
!sums = !hlir.tensor<f32[n]>

// Reductions over the same axes share one pass over the data.
// CHECK-LABEL: @sibling_reductions
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    %[[SUM:.*]] = hlir.reduce_sum
// CHECK-NEXT:    %[[TOP:.*]] = hlir.reduce_max
// CHECK-NEXT:    hlir.yield %[[SUM]], %[[TOP]]
func.func @sibling_reductions(%x: !x) -> (!sums, !sums) {
  %sum = hlir.reduce_sum %x over [1] : !x -> !sums
  %top = hlir.reduce_max %x over [1] : !x -> !sums
  func.return %sum, %top : !sums, !sums
}

// -----

!x = !hlir.tensor<f32[n]>

// These have only their iteration space in common.
// CHECK-LABEL: @horizontal
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    %[[A:.*]] = hlir.exp
// CHECK-NEXT:    %[[B:.*]] = hlir.neg
// CHECK-NEXT:    hlir.yield %[[A]], %[[B]]
func.func @horizontal(%x: !x, %y: !x) -> (!x, !x) {
  %a = hlir.exp %x : !x
  %b = hlir.neg %y : !x
  func.return %a, %b : !x, !x
}

// -----

// CHECK-LABEL: @through_views
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    hlir.exp
// CHECK-NEXT:    hlir.reshape
// CHECK-NEXT:    hlir.transpose
// CHECK-NEXT:    hlir.slice
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    hlir.yield
func.func @through_views(%x: tensor<512xf32>) -> tensor<16xf32> {
  %a = hlir.exp %x : tensor<512xf32>
  %b = hlir.reshape %a : tensor<512xf32> -> tensor<16x32xf32>
  %c = hlir.transpose %b axes [1, 0] : tensor<16x32xf32> -> tensor<32x16xf32>
  %d = hlir.slice %c from [0, 0] step [2, 1] : tensor<32x16xf32> -> tensor<16x16xf32>
  %y = hlir.reduce_sum %d over [1] : tensor<16x16xf32> -> tensor<16xf32>
  func.return %y : tensor<16xf32>
}

// -----

// The sums between two reductions are never stored.
// CHECK-LABEL: @reduction_of_reductions
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    %[[Y:.*]] = hlir.argmin
// CHECK-NEXT:    hlir.yield %[[Y]] :
func.func @reduction_of_reductions(%x: tensor<100x32x16xf32>) -> tensor<100xi64> {
  %sums = hlir.reduce_sum %x over [2] : tensor<100x32x16xf32> -> tensor<100x32xf32>
  %y = hlir.argmin %sums over [1] : tensor<100x32xf32> -> tensor<100xi64>
  func.return %y : tensor<100xi64>
}

// -----

// A table of constants is data, like an input. A splat is part of the kernel.
// CHECK-LABEL: @constants
// CHECK-NEXT:  %table = hlir.constant f32[1.0, 2.0]
// CHECK-NEXT:  hlir.fusion(%{{.*}} = %table :
// CHECK-NEXT:    hlir.constant f32[3.0]
func.func @constants() -> tensor<2xf32> {
  %table = hlir.constant f32[1.0, 2.0] : tensor<2xf32>
  %three = hlir.constant f32[3.0] : tensor<2xf32>
  %y = hlir.mul %table, %three : tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// A result is a new array, so an input that is returned is copied.
// CHECK-LABEL: @returns_its_input
// CHECK-NEXT:  %[[COPY:.*]] = hlir.fusion
// CHECK:       func.return %[[COPY]]
func.func @returns_its_input(%x: tensor<4xf32>) -> tensor<4xf32> {
  func.return %x : tensor<4xf32>
}

// -----

// What stays apart: groups with different spaces and no data in common.
// CHECK-LABEL: @different_spaces
// CHECK-NEXT:  hlir.fusion
// CHECK-NEXT:    hlir.exp
// CHECK-NEXT:    hlir.yield
// CHECK:       hlir.fusion
// CHECK-NEXT:    hlir.neg
func.func @different_spaces(%x: tensor<64xf32>, %y: tensor<100xf32>) -> (tensor<64xf32>, tensor<100xf32>) {
  %a = hlir.exp %x : tensor<64xf32>
  %b = hlir.neg %y : tensor<100xf32>
  func.return %a, %b : tensor<64xf32>, tensor<100xf32>
}

// -----

!x = !hlir.tensor<f32[64, 256]>
!sums = !hlir.tensor<f32[64]>
!picked = !hlir.tensor<f32[10000]>
!indices = !hlir.tensor<i64[10000]>

// A reduction stays apart from a gather, which would repeat it for every index. The boundary says why.
// CHECK-LABEL: @gathered_reduction
// CHECK-NEXT:  %[[SUMS:.*]] = hlir.fusion
// CHECK-NEXT:    hlir.reduce_sum
// CHECK-NEXT:    hlir.yield
// CHECK:       hlir.fusion({{.*}} = %[[SUMS]] : {{.*}} {boundaries = ["reads a stored hlir.reduce_sum: {{.+}}"]}
// CHECK-NEXT:    hlir.gather
func.func @gathered_reduction(%x: !x, %i: !indices) -> !picked {
  %sums = hlir.reduce_sum %x over [1] : !x -> !sums
  %y = hlir.gather %sums, %i axis 0 : !sums, !indices -> !picked
  func.return %y : !picked
}

// -----

!x = !hlir.tensor<f32[64, 64]>
!sums = !hlir.tensor<f32[64]>
!indices = !hlir.tensor<i64[64]>

// The add could join the first sum, but the second sum must run between them: a merge would make a cycle.
// CHECK-LABEL: @no_cycle
// CHECK:       hlir.reduce_sum
// CHECK:       hlir.fusion
// CHECK:       hlir.reduce_sum
// CHECK:       hlir.fusion
// CHECK-SAME:  another kernel must run between the two
// CHECK:       hlir.add
func.func @no_cycle(%x: !x, %i: !indices) -> !sums {
  %first = hlir.reduce_sum %x over [1] : !x -> !sums
  %picked = hlir.gather %first, %i axis 0 : !sums, !indices -> !sums
  %rows = hlir.broadcast %picked : !sums -> !x
  %scaled = hlir.mul %x, %rows : !x
  %second = hlir.reduce_sum %scaled over [1] : !x -> !sums
  %again = hlir.gather %second, %i axis 0 : !sums, !indices -> !sums
  %y = hlir.add %first, %again : !sums
  func.return %y : !sums
}

// -----

!x = !hlir.tensor<f32[n, 2]>
!y = !hlir.tensor<f32[n, 130]>

// More than 64 pieces are joined in parts.
// CHECK-LABEL: @long_concat
// CHECK:       hlir.concat {{.*}} -> !hlir.tensor<f32[n, 64]>
// CHECK:       hlir.concat {{.*}} -> !hlir.tensor<f32[n, 66]>
// CHECK:       hlir.fusion
// CHECK-NEXT:    hlir.concat {{.*}} -> !hlir.tensor<f32[n, 130]>
func.func @long_concat(%x: !x) -> !y {
  %y = hlir.concat
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
    %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x axis 1 :
    !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x,
    !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x,
    !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x -> !y
  func.return %y : !y
}

// -----

!x = !hlir.tensor<f32[n]>
!y = !hlir.tensor<f32[n * 7]>

// So are more than 6 of symbolic length.
// CHECK-LABEL: @long_symbolic_concat
// CHECK:       hlir.concat {{.*}} -> !hlir.tensor<f32[n * 3]>
// CHECK:       hlir.concat {{.*}} -> !hlir.tensor<f32[n * 4]>
// CHECK:       hlir.fusion
// CHECK-NEXT:    hlir.concat {{.*}} -> !hlir.tensor<f32[n * 7]>
func.func @long_symbolic_concat(%x: !x) -> !y {
  %y = hlir.concat %x, %x, %x, %x, %x, %x, %x axis 0 : !x, !x, !x, !x, !x, !x, !x -> !y
  func.return %y : !y
}
