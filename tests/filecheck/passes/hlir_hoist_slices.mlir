// RUN: cinn-opt %s --split-input-file -p hlir-hoist-slices,dce | filecheck %s

// The rows pass through the reduction and the product. The columns stop at the reduction, which needs them all.
// CHECK-LABEL: @one_token
// CHECK-NEXT:  %[[ROW:.*]] = hlir.slice %x from [0, 2, 0] {{.*}} -> !hlir.tensor<f32[b, 1, 8]>
// CHECK-NEXT:  %[[Y:.*]] = hlir.matmul %[[ROW]], %w {{.*}} -> !hlir.tensor<f32[b, 1, 6]>
// CHECK-NEXT:  hlir.reduce_sum %[[Y]] over [2] {{.*}} -> !hlir.tensor<f32[b, 1]>
// CHECK:       %[[Z:.*]] = hlir.div {{.*}} : !hlir.tensor<f32[b, 1, 3]>
// CHECK-NEXT:  func.return %[[Z]]
!x = !hlir.tensor<f32[b, 9, 8]>
!y = !hlir.tensor<f32[b, 9, 6]>
func.func @one_token(%x: !x, %w: tensor<8x6xf32>) -> !hlir.tensor<f32[b, 1, 3]> {
  %y = hlir.matmul %x, %w : !x, tensor<8x6xf32> -> !y
  %sum = hlir.reduce_sum %y over [2] : !y -> !hlir.tensor<f32[b, 9]>
  %kept = hlir.reshape %sum : !hlir.tensor<f32[b, 9]> -> !hlir.tensor<f32[b, 9, 1]>
  %wide = hlir.broadcast %kept : !hlir.tensor<f32[b, 9, 1]> -> !y
  %z = hlir.div %y, %wide : !y
  %part = hlir.slice %z from [0, 2, 0] step [1, 1, 2] : !y -> !hlir.tensor<f32[b, 1, 3]>
  func.return %part : !hlir.tensor<f32[b, 1, 3]>
}

// -----

// Rows that were flattened for the product take their shape back.
// CHECK-LABEL: @flattened
// CHECK-NEXT:  hlir.reshape %x {{.*}} -> !hlir.tensor<f32[4, 5, 8]>
// CHECK-NEXT:  hlir.slice {{.*}} from [0, 4, 0]
// CHECK-NEXT:  hlir.matmul {{.*}} -> !hlir.tensor<f32[4, 1, 6]>
// CHECK-NEXT:  func.return
func.func @flattened(%x: tensor<20x8xf32>, %w: tensor<8x6xf32>) -> tensor<4x1x6xf32> {
  %y = hlir.matmul %x, %w : tensor<20x8xf32>, tensor<8x6xf32> -> tensor<20x6xf32>
  %z = hlir.reshape %y : tensor<20x6xf32> -> tensor<4x5x6xf32>
  %last = hlir.slice %z from [0, 4, 0] step [1, 1, 1] : tensor<4x5x6xf32> -> tensor<4x1x6xf32>
  func.return %last : tensor<4x1x6xf32>
}

// -----

// The users need different rows of one product, and most rows of the other.
// CHECK-LABEL: @kept
// CHECK-NEXT:  hlir.matmul %x, %w
// CHECK-NEXT:  hlir.matmul %w, %x
!m = !hlir.tensor<f32[8, 8]>
func.func @kept(%x: !m, %w: !m) -> (tensor<1x8xf32>, tensor<1x8xf32>, tensor<7x8xf32>) {
  %y = hlir.matmul %x, %w : !m, !m -> !m
  %z = hlir.matmul %w, %x : !m, !m -> !m
  %a = hlir.slice %y from [0, 0] step [1, 1] : !m -> tensor<1x8xf32>
  %b = hlir.slice %y from [1, 0] step [1, 1] : !m -> tensor<1x8xf32>
  %c = hlir.slice %z from [1, 0] step [1, 1] : !m -> tensor<7x8xf32>
  func.return %a, %b, %c : tensor<1x8xf32>, tensor<1x8xf32>, tensor<7x8xf32>
}
