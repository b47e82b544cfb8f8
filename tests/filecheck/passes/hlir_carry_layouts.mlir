// RUN: cinn-opt %s --split-input-file -p hlir-carry-layouts,dce | filecheck %s

// A bias and a pool run channels-last, and the two transpositions between the convolutions cancel.
// CHECK-LABEL: @between_convolutions
// CHECK:       %[[Y:.*]] = hlir.conv
// CHECK:       %[[BIAS:.*]] = hlir.broadcast {{.*}} -> !hlir.tensor<f32[n, 6, 6, 8]>
// CHECK-NEXT:  %[[SUM:.*]] = hlir.add %[[Y]], %[[BIAS]]
// CHECK-NEXT:  %[[WINDOWS:.*]] = hlir.windows %[[SUM]] over [1, 2]
// CHECK-NEXT:  %[[POOLED:.*]] = hlir.reduce_max %[[WINDOWS]] over [4, 5]
// CHECK-NEXT:  hlir.conv %[[POOLED]]
!last = !hlir.tensor<f32[n, 6, 6, 8]>
!first = !hlir.tensor<f32[n, 8, 6, 6]>
!w = !hlir.tensor<f32[1, 1, 8, 8]>
!small = !hlir.tensor<f32[n, 3, 3, 8]>
func.func @between_convolutions(%x: !last, %w: !w, %b: !hlir.tensor<f32[8, 1, 1]>) -> !small {
  %y = hlir.conv %x, %w strides [1, 1] dilations [1, 1] : !last, !w -> !last
  %t = hlir.transpose %y axes [0, 3, 1, 2] : !last -> !first
  %bias = hlir.broadcast %b : !hlir.tensor<f32[8, 1, 1]> -> !first
  %sum = hlir.add %t, %bias : !first
  %v = hlir.windows %sum over [2, 3] strides [2, 2] dilations [1, 1] : !first -> !hlir.tensor<f32[n, 8, 3, 3, 2, 2]>
  %p = hlir.reduce_max %v over [4, 5] : !hlir.tensor<f32[n, 8, 3, 3, 2, 2]> -> !hlir.tensor<f32[n, 8, 3, 3]>
  %u = hlir.transpose %p axes [0, 2, 3, 1] : !hlir.tensor<f32[n, 8, 3, 3]> -> !small
  %z = hlir.conv %u, %w strides [1, 1] dilations [1, 1] : !small, !w -> !small
  func.return %z : !small
}

// -----

// A position among the channels and the pixels depends on their order, so the transposition stays.
// CHECK-LABEL: @positions
// CHECK:       %[[T:.*]] = hlir.transpose
// CHECK-NEXT:  hlir.argmax %[[T]] over [1, 2]
func.func @positions(%x: tensor<2x6x8xf32>, %w: tensor<1x8x8xf32>) -> tensor<2xi64> {
  %y = hlir.conv %x, %w strides [1] dilations [1] : tensor<2x6x8xf32>, tensor<1x8x8xf32> -> tensor<2x6x8xf32>
  %t = hlir.transpose %y axes [0, 2, 1] : tensor<2x6x8xf32> -> tensor<2x8x6xf32>
  %at = hlir.argmax %t over [1, 2] : tensor<2x8x6xf32> -> tensor<2xi64>
  func.return %at : tensor<2xi64>
}
