// RUN: cinn-opt %s | cinn-opt | filecheck %s
// RUN: cinn-opt %s --print-op-generic | cinn-opt | filecheck %s

!rows = !hlir.tensor<f32[n, 4]>
!row = !hlir.tensor<f32[1, 4]>
!flag = !hlir.tensor<bool[]>

// CHECK-LABEL: @nested
// CHECK:       hlir.for t < n - 1 carrying(%sum = %y : !hlir.tensor<f32[1, 4]>) reading(%all = %x : !hlir.tensor<f32[n, 4]>) {
// CHECK-NEXT:    %inner = hlir.for u < t carrying(
// CHECK-NEXT:      hlir.slice %rows from [t - u, 0]
// CHECK:         hlir.yield %inner : !hlir.tensor<f32[1, 4]>
func.func @nested(%x: !rows, %y: !row) -> !row {
  %last = hlir.for t < n - 1 carrying(%sum = %y : !row) reading(%all = %x : !rows) {
    %inner = hlir.for u < t carrying(%old = %sum : !row) reading(%rows = %all : !rows) {
      %row = hlir.slice %rows from [t - u, 0] step [1, 1] : !rows -> !row
      %new = hlir.add %old, %row : !row
      hlir.yield %new : !row
    }
    hlir.yield %inner : !row
  }
  func.return %last : !row
}

// CHECK-LABEL: @once
// CHECK:       %stopped, %last = hlir.while carrying(%go = %start : !hlir.tensor<bool[]>, %old = %y : !hlir.tensor<f32[1, 4]>) {
func.func @once(%start: !flag, %y: !row) -> !row {
  %stopped, %last = hlir.while carrying(%go = %start : !flag, %old = %y : !row) {
    %stop = hlir.not %go : !flag
    %new = hlir.neg %old : !row
    hlir.yield %stop, %new : !flag, !row
  }
  func.return %last : !row
}
