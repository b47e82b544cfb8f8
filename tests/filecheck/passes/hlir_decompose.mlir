// RUN: cinn-opt %s -p hlir-decompose,cse | filecheck %s
// RUN: cinn-opt %s -p hlir-decompose --print-debuginfo | filecheck %s --check-prefix=PLACE

!x = !hlir.tensor<f32[n, 8]>
!row = !hlir.tensor<f32[8]>

// Each new op has the location of the composite.
// PLACE: hlir.reduce_max {{.*}}hlir_decompose.mlir":11:3)
// PLACE: hlir.div {{.*}}hlir_decompose.mlir":11:3)
func.func @located(%x: !x) -> !x {
  %y = hlir.softmax %x over [1] : !x
  func.return %y : !x
}

// The maximum is subtracted first, so that exp cannot overflow.
// CHECK-LABEL: @log_softmax
// CHECK:       hlir.reduce_max %x over [1]
// CHECK:       %[[SHIFTED:.*]] = hlir.sub %x,
// CHECK:       hlir.exp %[[SHIFTED]]
// CHECK:       hlir.log {{.*}} : !hlir.tensor<f32[n, 1]>
// CHECK:       %y = hlir.sub %[[SHIFTED]],
func.func @log_softmax(%x: !x) -> !x {
  %y = hlir.log_softmax %x over [1] : !x
  func.return %y : !x
}

// A symbolic count is a value.
// CHECK-LABEL: @mean
// CHECK:       hlir.reduce_sum %x over [0]
// CHECK:       hlir.extent (n)
// CHECK:       %y = hlir.div
func.func @mean(%x: !x) -> !row {
  %y = hlir.mean %x over [0] : !x -> !row
  func.return %y : !row
}

// The statistics that a user asks for beside a batch norm are the ones that it uses.
// CHECK-LABEL: @shared_statistics
// CHECK:       hlir.reduce_sum
// CHECK:       %[[MEAN:.*]] = hlir.div
// CHECK:       %[[VARIANCE:.*]] = hlir.variance %x over [0]
// CHECK-NOT:   {{hlir.reduce_sum|hlir.variance}}
// CHECK:       func.return %y, %[[MEAN]], %[[VARIANCE]]
func.func @shared_statistics(%x: !x, %scale: !row, %bias: !row) -> (!x, !row, !row) {
  %y = hlir.batch_norm_training %x, %scale, %bias axis 1 epsilon 1.0e-05 : !x, !row
  %mean = hlir.mean %x over [0] : !x -> !row
  %variance = hlir.variance %x over [0] : !x -> !row
  func.return %y, %mean, %variance : !x, !row, !row
}

// Halves are computed in f32, and rounded once.
// CHECK-LABEL: @half
// CHECK-NEXT:  hlir.cast %x : !hlir.tensor<f16[8]> -> !hlir.tensor<f32[8]>
// CHECK:       hlir.exp {{.*}} : !hlir.tensor<f32[8]>
// CHECK:       hlir.div {{.*}} : !hlir.tensor<f32[8]>
// CHECK-NEXT:  %y = hlir.cast {{.*}} : !hlir.tensor<f32[8]> -> !hlir.tensor<f16[8]>
func.func @half(%x: tensor<8xf16>) -> tensor<8xf16> {
  %y = hlir.silu %x : tensor<8xf16>
  func.return %y : tensor<8xf16>
}
