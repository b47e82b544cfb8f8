// RUN: cinn-opt %s --split-input-file -p hlir-fold-weights,dce | filecheck %s

// With 16-byte vectors, a panel has 4 columns of f64. The last is padded, and the transposition is folded too.
// CHECK-LABEL: @packs
// CHECK-NEXT:  hlir.constant f64[0.0, 1.0, 2.0, 3.0, 5.0, 6.0, 7.0, 8.0, 4.0, 0.0, 0.0, 0.0, 9.0, 0.0, 0.0, 0.0] : !hlir.tensor<f64[2, 2, 4]>
// CHECK-NEXT:  hlir.transpose
// CHECK-NEXT:  hlir.reshape
// CHECK-NEXT:  %[[W:.*]] = hlir.slice
// CHECK-NEXT:  hlir.matmul %x, %[[W]]
builtin.module attributes {cinn.target = {vector_bytes = 16}} {
  func.func @packs(%x: tensor<7x2xf64>) -> tensor<7x5xf64> {
    %w = hlir.constant f64[0.0, 5.0, 1.0, 6.0, 2.0, 7.0, 3.0, 8.0, 4.0, 9.0] : tensor<5x2xf64>
    %t = hlir.transpose %w axes [1, 0] : tensor<5x2xf64> -> tensor<2x5xf64>
    %y = hlir.matmul %x, %t : tensor<7x2xf64>, tensor<2x5xf64> -> tensor<7x5xf64>
    func.return %y : tensor<7x5xf64>
  }
}

// -----

// Exact arithmetic folds. A kernel's exp may differ from NumPy's, and a broadcast would only take more room.
// CHECK-LABEL: @arithmetic
// CHECK-NEXT:  %[[SQUARES:.*]] = hlir.constant f32[1.0, 4.0]
// CHECK-NEXT:  hlir.exp %[[SQUARES]]
// CHECK-NEXT:  hlir.broadcast %[[SQUARES]]
func.func @arithmetic() -> (tensor<2xf32>, tensor<9x2xf32>) {
  %w = hlir.constant f32[1.0, 2.0] : tensor<2xf32>
  %squares = hlir.mul %w, %w : tensor<2xf32>
  %e = hlir.exp %squares : tensor<2xf32>
  %b = hlir.broadcast %squares : tensor<2xf32> -> tensor<9x2xf32>
  func.return %e, %b : tensor<2xf32>, tensor<9x2xf32>
}

// -----

// CHECK-LABEL: @shallow_product
// CHECK-NEXT:  hlir.constant f32[7.0, 10.0, 15.0, 22.0]
// CHECK-NEXT:  func.return
func.func @shallow_product() -> tensor<2x2xf32> {
  %w = hlir.constant f32[1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %square = hlir.matmul %w, %w : tensor<2x2xf32>, tensor<2x2xf32> -> tensor<2x2xf32>
  func.return %square : tensor<2x2xf32>
}
