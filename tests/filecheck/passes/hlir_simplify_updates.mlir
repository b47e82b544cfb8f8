// RUN: cinn-opt %s -p hlir-require-shapes,hlir-simplify | filecheck %s

!x = !hlir.tensor<f32[1000]>
!half = !hlir.tensor<f32[500]>
!few = !hlir.tensor<f32[4]>
!n = !hlir.tensor<f32[n]>

// CHECK-LABEL: @window_is_required
// CHECK-NEXT:  hlir.require [n >= 6] else ValueError "the slice leaves axis 0 of f32[n]"
// CHECK-NEXT:  hlir.update_slice %x, %u from [2] step [1]
func.func @window_is_required(%x: !n, %u: !few) -> !n {
  %y = hlir.update_slice %x, %u from [2] step [1] : !n, !few -> !n
  func.return %y : !n
}

// CHECK-LABEL: @whole_array
// CHECK:       %[[BACK:.*]] = hlir.slice %u from [n - 1] step [-1]
// CHECK-NEXT:  func.return %u, %[[BACK]]
func.func @whole_array(%x: !n, %u: !n) -> (!n, !n) {
  %y = hlir.update_slice %x, %u from [0] step [1] : !n, !n -> !n
  %z = hlir.update_slice %x, %u from [n - 1] step [-1] : !n, !n -> !n
  func.return %y, %z : !n, !n
}

// CHECK-LABEL: @what_was_there
// CHECK-NEXT:  func.return %x
func.func @what_was_there(%x: !x) -> !x {
  %u = hlir.slice %x from [3] step [2] : !x -> !few
  %y = hlir.update_slice %x, %u from [3] step [2] : !x, !few -> !x
  func.return %y : !x
}

// CHECK-LABEL: @covered
// CHECK-NEXT:  %[[ODD:.*]] = hlir.update_slice %x, %u from [1] step [2]
// CHECK-NEXT:  hlir.update_slice %[[ODD]], %v from [0] step [2]
func.func @covered(%x: !x, %u: !few, %v: !half) -> !x {
  %a = hlir.update_slice %x, %u from [20] step [-4] : !x, !few -> !x
  %b = hlir.update_slice %a, %u from [1] step [2] : !x, !few -> !x
  %c = hlir.update_slice %b, %v from [0] step [2] : !x, !half -> !x
  func.return %c : !x
}

// CHECK-LABEL: @tiles
// CHECK-NEXT:  hlir.concat %v, %u axis 0
// CHECK-NEXT:  func.return
func.func @tiles(%x: !x, %u: !half, %v: !half) -> !x {
  %a = hlir.update_slice %x, %u from [500] step [1] : !x, !half -> !x
  %b = hlir.update_slice %a, %v from [0] step [1] : !x, !half -> !x
  func.return %b : !x
}

// CHECK-LABEL: @inside_and_apart
// CHECK-NEXT:  %[[INSIDE:.*]] = hlir.slice %u from [5] step [2]
// CHECK-NEXT:  %[[APART:.*]] = hlir.slice %x from [11] step [2]
// CHECK-NEXT:  func.return %[[INSIDE]], %[[APART]]
func.func @inside_and_apart(%x: !x, %u: !half) -> (!few, !few) {
  %y = hlir.update_slice %x, %u from [0] step [2] : !x, !half -> !x
  %a = hlir.slice %y from [10] step [4] : !x -> !few
  %b = hlir.slice %y from [11] step [2] : !x -> !few
  func.return %a, %b : !few, !few
}

// Reading %x instead would keep it alive, and so force a copy.
// CHECK-LABEL: @latest_state
// CHECK-NEXT:  %[[Y:.*]] = hlir.update_slice
// CHECK-NEXT:  hlir.slice %[[Y]]
func.func @latest_state(%x: !x, %u: !few) -> (!x, !few) {
  %y = hlir.update_slice %x, %u from [0] step [1] : !x, !few -> !x
  %a = hlir.slice %y from [10] step [1] : !x -> !few
  func.return %y, %a : !x, !few
}

!wide = !hlir.tensor<f32[30, 40]>
!tall = !hlir.tensor<f32[40, 30]>

// CHECK-LABEL: @through_a_transposition
// CHECK-NEXT:  %[[COLUMN:.*]] = hlir.transpose %u
// CHECK-NEXT:  %[[Y:.*]] = hlir.update_slice %x, %[[COLUMN]] from [0, 7]
// CHECK-NEXT:  func.return %[[Y]]
func.func @through_a_transposition(%x: !wide, %u: !hlir.tensor<f32[1, 30]>) -> !wide {
  %t = hlir.transpose %x axes [1, 0] : !wide -> !tall
  %a = hlir.update_slice %t, %u from [7, 0] step [1, 1] : !tall, !hlir.tensor<f32[1, 30]> -> !tall
  %y = hlir.transpose %a axes [1, 0] : !tall -> !wide
  func.return %y : !wide
}
