// RUN: cinn-opt %s | filecheck %s
// RUN: cinn-opt %s | cinn-opt | filecheck %s
// RUN: cinn-opt %s --print-op-generic | cinn-opt | filecheck %s

!x = !hlir.tensor<f32[n, 8]>
!top = !hlir.tensor<i64[n, 3]>
!rows = !hlir.tensor<i64[n, 1]>

// CHECK-LABEL: @ordering
// CHECK-NEXT: hlir.scan add %x axis 0 : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.scan max %a axis 1 reverse exclusive :
// CHECK-NEXT: hlir.sort %b axis 0 : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.argsort %c axis 1 descending : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<i64[n, 3]>
// CHECK-NEXT: hlir.scatter %x, %i, %c axis 0 : !hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n, 1]>, !hlir.tensor<f32[n, 8]> -> !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.scatter %e, %i, %c axis 0 combine min :
func.func @ordering(%x: !x, %i: !rows) -> (!top, !x) {
  %a = hlir.scan add %x axis 0 : !x -> !x
  %b = hlir.scan max %a axis 1 reverse exclusive : !x -> !x
  %c = hlir.sort %b axis 0 : !x -> !x
  %d = hlir.argsort %c axis 1 descending : !x -> !top
  %e = hlir.scatter %x, %i, %c axis 0 : !x, !rows, !x -> !x
  %f = hlir.scatter %e, %i, %c axis 0 combine min : !x, !rows, !x -> !x
  func.return %d, %f : !top, !x
}
