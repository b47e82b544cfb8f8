// RUN: cinn-opt %s --split-input-file -p 'hlir-apply-winograd{tile=4},dce' | filecheck %s
// RUN: cinn-opt %s --split-input-file -p hlir-apply-winograd | filecheck %s --check-prefix=BY-COST

// With one channel, the transforms would cost more than they save.
// BY-COST-NOT: hlir.windows

// Tiles of 4 by 4 results read 6 by 6 inputs. The padding grows to fill the last, and its results are cut off.
// CHECK-LABEL: @tiles
// CHECK:       hlir.matmul {{.*}} -> !hlir.tensor<f32[36, 1]>
// CHECK:       %[[PADDED:.*]] = hlir.pad %x, %zero low [0, 1, 1, 0] high [0, 3, 1, 0]
// CHECK-NEXT:  hlir.windows %[[PADDED]] over [1, 2] strides [4, 4] {{.*}} -> !hlir.tensor<f32[n, 8, 8, 1, 6, 6]>
// CHECK:       hlir.reduce_sum
// CHECK:       hlir.reduce_sum
// CHECK:       hlir.matmul {{.*}} -> !hlir.tensor<f32[6, 6, n * 64, 1]>
// CHECK:       hlir.reduce_sum
// CHECK:       hlir.reduce_sum {{.*}} -> !hlir.tensor<f32[4, 4, n, 8, 8, 1]>
// CHECK:       %[[Y:.*]] = hlir.slice {{.*}} !hlir.tensor<f32[n, 32, 32, 1]> -> !hlir.tensor<f32[n, 30, 32, 1]>
// CHECK-NEXT:  func.return %[[Y]]
!x = !hlir.tensor<f32[n, 30, 32, 1]>
!p = !hlir.tensor<f32[n, 32, 34, 1]>
func.func @tiles(%x: !x) -> !x {
  %w = hlir.constant f32[0.1, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0] : tensor<3x3x1x1xf32>
  %zero = hlir.constant f32[0.0] : tensor<f32>
  %p = hlir.pad %x, %zero low [0, 1, 1, 0] high [0, 1, 1, 0] : !x, tensor<f32> -> !p
  %y = hlir.conv %p, %w strides [1, 1] dilations [1, 1] : !p, tensor<3x3x1x1xf32> -> !x
  func.return %y : !x
}

// -----

// A stride, a dilation, weights that change, and a window too long for such tiles.
// CHECK-LABEL: @kept
// CHECK-NOT:   hlir.windows
!x = !hlir.tensor<f32[1, 9, 9, 1]>
!w = !hlir.tensor<f32[2, 2, 1, 1]>
func.func @kept(%x: !x, %given: !w) -> (tensor<1x4x8x1xf32>, tensor<1x7x8x1xf32>, tensor<1x8x8x1xf32>, tensor<1x6x8x1xf32>) {
  %w = hlir.constant f32[0.1, 2.0, 3.0, 4.0] : !w
  %long = hlir.constant f32[0.1, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0] : tensor<4x2x1x1xf32>
  %a = hlir.conv %x, %w strides [2, 1] dilations [1, 1] : !x, !w -> tensor<1x4x8x1xf32>
  %b = hlir.conv %x, %w strides [1, 1] dilations [2, 1] : !x, !w -> tensor<1x7x8x1xf32>
  %c = hlir.conv %x, %given strides [1, 1] dilations [1, 1] : !x, !w -> tensor<1x8x8x1xf32>
  %d = hlir.conv %x, %long strides [1, 1] dilations [1, 1] : !x, tensor<4x2x1x1xf32> -> tensor<1x6x8x1xf32>
  func.return %a, %b, %c, %d : tensor<1x4x8x1xf32>, tensor<1x7x8x1xf32>, tensor<1x8x8x1xf32>, tensor<1x6x8x1xf32>
}

// -----

// Tiles would show here: fixed-point weights, an infinite one, a sequence, and causal padding.
// CHECK-LABEL: @exact
// CHECK-NOT:   hlir.windows
!x = !hlir.tensor<f32[1, 9, 9, 1]>
!p = !hlir.tensor<f32[1, 10, 9, 1]>
!w = !hlir.tensor<f32[2, 2, 1, 1]>
!y = !hlir.tensor<f32[1, 8, 8, 1]>
!z = !hlir.tensor<f32[1, 9, 8, 1]>
func.func @exact(%x: !x) -> (!y, !y, !z, !z) {
  %fixed = hlir.constant f32[0.125, -2.0, 3.5, 4.0] : !w
  %infinite = hlir.constant f32[0.1, 2.0, 3.0, -inf] : !w
  %row = hlir.constant f32[0.1, 2.0] : tensor<1x2x1x1xf32>
  %w = hlir.constant f32[0.1, 2.0, 3.0, 4.0] : !w
  %zero = hlir.constant f32[0.0] : tensor<f32>
  %p = hlir.pad %x, %zero low [0, 1, 0, 0] high [0, 0, 0, 0] : !x, tensor<f32> -> !p
  %a = hlir.conv %x, %fixed strides [1, 1] dilations [1, 1] : !x, !w -> !y
  %b = hlir.conv %x, %infinite strides [1, 1] dilations [1, 1] : !x, !w -> !y
  %c = hlir.conv %x, %row strides [1, 1] dilations [1, 1] : !x, tensor<1x2x1x1xf32> -> !z
  %d = hlir.conv %p, %w strides [1, 1] dilations [1, 1] : !p, !w -> !z
  func.return %a, %b, %c, %d : !y, !y, !z, !z
}
