// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: hlir.matmul cannot multiply f32[2, 3] by f32[4, 5]
func.func @f(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  %y = hlir.matmul %a, %b : tensor<2x3xf32>, tensor<4x5xf32> -> tensor<2x5xf32>
  func.return
}

// -----

// CHECK: error: hlir.matmul cannot multiply f32[2, 3] by f64[3, 5]: cast them first
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x5xf64>) {
  %y = hlir.matmul %a, %b : tensor<2x3xf32>, tensor<3x5xf64> -> tensor<2x5xf32>
  func.return
}

// -----

// CHECK: error: hlir.conv of f32[1, 9, 4] by f32[3, 4, 8] needs a positive stride and dilation for each spatial axis
func.func @f(%x: tensor<1x9x4xf32>, %w: tensor<3x4x8xf32>) {
  %y = hlir.conv %x, %w strides [0] dilations [1] : tensor<1x9x4xf32>, tensor<3x4x8xf32> -> tensor<1x7x8xf32>
  func.return
}

// -----

// CHECK: error: the channels of f32[1, 9, 4] and f32[3, 4, 8] do not make 2 groups
func.func @f(%x: tensor<1x9x4xf32>, %w: tensor<3x4x8xf32>) {
  %y = hlir.conv %x, %w strides [1] dilations [1] groups 2 : tensor<1x9x4xf32>, tensor<3x4x8xf32> -> tensor<1x7x8xf32>
  func.return
}

// -----

// CHECK: error: hlir.windows gives f32[4, 3] here, not f32[5, 3]
func.func @f(%x: tensor<9xf32>) {
  %y = hlir.windows %x over [0] strides [2] dilations [1] : tensor<9xf32> -> tensor<5x3xf32>
  func.return
}
