// RUN: cinn-opt %s --split-input-file -p hlir-fold-batch-norms,hlir-simplify,hlir-fold-weights,dce | filecheck %s

// Each column takes its factor, scale / sqrt(variance + 1), and the shift is bias - mean * factor.
// CHECK-LABEL: @folds
// CHECK:       %[[W:.*]] = hlir.constant f32[0.5, 4.0, 1.5, 8.0]
// CHECK-NEXT:  hlir.matmul %x, %[[W]]
// CHECK-NEXT:  hlir.constant f32[-0.5, 2.0]
// CHECK-NOT:   hlir.batch_norm
func.func @folds(%x: tensor<5x2xf32>) -> tensor<5x2xf32> {
  %w = hlir.constant f32[1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %y = hlir.matmul %x, %w : tensor<5x2xf32>, tensor<2x2xf32> -> tensor<5x2xf32>
  %scale = hlir.constant f32[1.0, 4.0] : tensor<2xf32>
  %bias = hlir.constant f32[0.0] : tensor<2xf32>
  %mean = hlir.constant f32[1.0, -1.0] : tensor<2xf32>
  %variance = hlir.constant f32[3.0] : tensor<2xf32>
  %z = hlir.batch_norm %y, %scale, %bias, %mean, %variance axis 1 epsilon 1.0 : tensor<5x2xf32>, tensor<2xf32>
  func.return %z : tensor<5x2xf32>
}

// -----

// The product is also wanted as it is.
// CHECK-LABEL: @used_twice
// CHECK:       hlir.batch_norm
func.func @used_twice(%x: tensor<5x2xf32>) -> (tensor<5x2xf32>, tensor<5x2xf32>) {
  %w = hlir.constant f32[1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %y = hlir.matmul %x, %w : tensor<5x2xf32>, tensor<2x2xf32> -> tensor<5x2xf32>
  %s = hlir.constant f32[1.0, 4.0] : tensor<2xf32>
  %z = hlir.batch_norm %y, %s, %s, %s, %s axis 1 epsilon 1.0 : tensor<5x2xf32>, tensor<2xf32>
  func.return %y, %z : tensor<5x2xf32>, tensor<5x2xf32>
}

// -----

// The statistics are for the rows, which the weights do not have.
// CHECK-LABEL: @other_axis
// CHECK:       hlir.batch_norm
func.func @other_axis(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = hlir.constant f32[1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %y = hlir.matmul %x, %w : tensor<2x2xf32>, tensor<2x2xf32> -> tensor<2x2xf32>
  %s = hlir.constant f32[1.0, 4.0] : tensor<2xf32>
  %z = hlir.batch_norm %y, %s, %s, %s, %s axis 0 epsilon 1.0 : tensor<2x2xf32>, tensor<2xf32>
  func.return %z : tensor<2x2xf32>
}
