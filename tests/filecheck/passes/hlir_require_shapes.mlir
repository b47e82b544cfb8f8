// RUN: cinn-opt %s -p hlir-require-shapes | filecheck %s
// RUN: cinn-opt %s -p hlir-require-shapes,hlir-require-shapes | filecheck %s

!n = !hlir.tensor<f32[n]>

// CHECK-LABEL: @slice
// CHECK-NEXT:  hlir.require [n >= 8] else ValueError "the slice leaves axis 0 of f32[n]"
// CHECK-NEXT:  hlir.slice
func.func @slice(%x: !n) {
  %y = hlir.slice %x from [0] step [1] : !n -> !hlir.tensor<f32[8]>
  func.return
}

// CHECK-LABEL: @negative_extent
// CHECK-NEXT:  hlir.require [n >= 2] else ValueError "an extent of f32[n - 2] is negative"
// CHECK-NEXT:  hlir.slice
func.func @negative_extent(%x: !n) {
  %y = hlir.slice %x from [1] step [1] : !n -> !hlir.tensor<f32[n - 2]>
  func.return
}

// CHECK-LABEL: @reshape
// CHECK-NEXT:  hlir.require [n >= 6, n < 7] else ValueError "cannot reshape f32[n] to f32[2, 3]"
// CHECK-NEXT:  hlir.reshape
func.func @reshape(%x: !n) {
  %y = hlir.reshape %x : !n -> !hlir.tensor<f32[2, 3]>
  func.return
}

// CHECK-LABEL: @pad
// CHECK-NEXT:  hlir.require [n < 9] else ValueError
// CHECK-NEXT:  hlir.pad
func.func @pad(%x: !n, %fill: !hlir.tensor<f32[]>) {
  %y = hlir.pad %x, %fill low [0] high [8 - n] : !n, !hlir.tensor<f32[]> -> !hlir.tensor<f32[8]>
  func.return
}

// One requirement serves both ops.
// CHECK-LABEL: @needs_elements
// CHECK-NEXT:  hlir.require [n >= 1]
// CHECK-NEXT:  hlir.softmax
// CHECK-NEXT:  hlir.argmax
func.func @needs_elements(%x: !n) {
  %y = hlir.softmax %x over [0] : !n
  %z = hlir.argmax %x over [0] : !n -> !hlir.tensor<i64[]>
  func.return
}

// A reversal holds for every n, and the user's own requirement covers the maximum.
// CHECK-LABEL: @nothing_to_add
// CHECK-NEXT:  hlir.slice
// CHECK-NEXT:  hlir.reduce_max
// CHECK-NEXT:  hlir.require [n >= 4]
func.func @nothing_to_add(%x: !n) {
  %y = hlir.slice %x from [n - 1] step [-1] : !n -> !n
  %z = hlir.reduce_max %x over [0] : !n -> !hlir.tensor<f32[]>
  hlir.require [n >= 4] else ValueError "too short"
  func.return
}
