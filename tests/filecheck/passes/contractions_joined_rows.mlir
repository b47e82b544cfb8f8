// RUN: cinn-opt %s -p hlir-fuse | filecheck %s

// The first product stores its heads side by side, so that the second reads whole rows.
// CHECK:      hlir.fusion
// CHECK-NEXT:   hlir.matmul
// CHECK-NEXT:   hlir.transpose
// CHECK-NEXT:   hlir.reshape
// CHECK-NEXT:   hlir.yield
// CHECK:      hlir.fusion
// CHECK-NEXT:   hlir.matmul
// CHECK-NEXT:   hlir.yield
func.func @main(%p: tensor<4x9x9xf32>, %v: tensor<4x9x8xf32>, %w: tensor<32x32xf32>) -> tensor<9x32xf32> {
  %heads = hlir.matmul %p, %v : tensor<4x9x9xf32>, tensor<4x9x8xf32> -> tensor<4x9x8xf32>
  %t = hlir.transpose %heads axes [1, 0, 2] : tensor<4x9x8xf32> -> tensor<9x4x8xf32>
  %rows = hlir.reshape %t : tensor<9x4x8xf32> -> tensor<9x32xf32>
  %y = hlir.matmul %rows, %w : tensor<9x32xf32>, tensor<32x32xf32> -> tensor<9x32xf32>
  func.return %y : tensor<9x32xf32>
}
