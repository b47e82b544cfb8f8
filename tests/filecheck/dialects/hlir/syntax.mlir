// RUN: cinn-opt %s | filecheck %s
// RUN: cinn-opt %s | cinn-opt | filecheck %s
// RUN: cinn-opt %s --print-op-generic | cinn-opt | filecheck %s

!x = !hlir.tensor<f32[n, 8]>
!mask = !hlir.tensor<bool[n, 8]>
!indices = !hlir.tensor<i64[n, 8]>
!row = !hlir.tensor<f32[8]>
!column = !hlir.tensor<f32[n]>

// CHECK-LABEL: @elementwise
// CHECK-NEXT: hlir.exp %x : !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.add %x, %a : !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.less %x, %b : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<bool[n, 8]>
// CHECK-NEXT: hlir.select %c, %a, %b : !hlir.tensor<bool[n, 8]>, !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.cast %d : !hlir.tensor<f32[n, 8]> -> !hlir.tensor<i64[n, 8]>
// CHECK-NEXT: hlir.ldexp %x, %e : !hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n, 8]>
func.func @elementwise(%x: !x) {
  %a = hlir.exp %x : !x
  %b = hlir.add %x, %a : !x
  %c = hlir.less %x, %b : !x -> !mask
  %d = hlir.select %c, %a, %b : !mask, !x
  %e = hlir.cast %d : !x -> !indices
  %f = hlir.ldexp %x, %e : !x, !indices
  func.return
}

// Every bit survives, that of a NaN's payload too.
// CHECK-LABEL: @sources
// CHECK-NEXT: hlir.constant f32[0.0, -0.0, inf, -inf, nan, 1.0e-45, 0.1, 3.0]
// CHECK-NEXT: hlir.constant f32 "0x0100C07F" : !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.constant u64[18446744073709551615]
// CHECK-NEXT: hlir.constant bool[true, false]
// CHECK-NEXT: hlir.constant bf16[1.5]
// CHECK-NEXT: hlir.iota : !hlir.tensor<i64[n]>
// CHECK-NEXT: hlir.extent (n * 8 + 1) : !hlir.tensor<i64[]>
func.func @sources(%x: !x) {
  %a = hlir.constant f32[0.0, -0.0, inf, -inf, nan, 1.0e-45, 0.1, 3] : !row
  %b = hlir.constant f32 "0x0100C07F" : !x
  %c = hlir.constant u64[18446744073709551615] : !hlir.tensor<u64[]>
  %d = hlir.constant bool[true, false] : !hlir.tensor<bool[2]>
  %e = hlir.constant bf16[1.5] : !hlir.tensor<bf16[n]>
  %f = hlir.iota : !hlir.tensor<i64[n]>
  %g = hlir.extent (1 + 8 * n) : !hlir.tensor<i64[]>
  func.return
}

// CHECK-LABEL: @indexing
// CHECK-NEXT: hlir.broadcast %row : !hlir.tensor<f32[8]> -> !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.transpose %x axes [1, 0] : {{.*}} -> !hlir.tensor<f32[8, n]>
// CHECK-NEXT: hlir.reshape %x : {{.*}} -> !hlir.tensor<f32[n * 8]>
// CHECK-NEXT: hlir.slice %x from [n - 1, 1] step [-1, 2] : {{.*}} -> !hlir.tensor<f32[n, 4]>
// CHECK-NEXT: hlir.concat %x, %a axis 0 : {{.*}} -> !hlir.tensor<f32[n * 2, 8]>
// CHECK-NEXT: hlir.pad %row, %fill low [1] high [n] : {{.*}} -> !hlir.tensor<f32[n + 9]>
// CHECK-NEXT: hlir.gather %x, %i axis 1 : {{.*}} -> !hlir.tensor<f32[n, 8]>
func.func @indexing(%x: !x, %row: !row, %fill: !hlir.tensor<f32[]>, %i: !indices) {
  %a = hlir.broadcast %row : !row -> !x
  %b = hlir.transpose %x axes [1, 0] : !x -> !hlir.tensor<f32[8, n]>
  %c = hlir.reshape %x : !x -> !hlir.tensor<f32[8 * n]>
  %d = hlir.slice %x from [n - 1, 1] step [-1, 2] : !x -> !hlir.tensor<f32[n, 4]>
  %e = hlir.concat %x, %a axis 0 : !x, !x -> !hlir.tensor<f32[n + n, 8]>
  %f = hlir.pad %row, %fill low [1] high [n] : !row, !hlir.tensor<f32[]> -> !hlir.tensor<f32[n + 9]>
  %g = hlir.gather %x, %i axis 1 : !x, !indices -> !x
  func.return
}

// CHECK-LABEL: @reductions
// CHECK-NEXT: hlir.reduce_sum %x over [0, 1] : {{.*}} -> !hlir.tensor<f32[]>
// CHECK-NEXT: hlir.argmax %x over [1] : {{.*}} -> !hlir.tensor<i64[n]>
// CHECK-NEXT: hlir.variance %x over [1] :
// CHECK-NEXT: hlir.variance %x over [1] ddof 1 :
func.func @reductions(%x: !x) {
  %a = hlir.reduce_sum %x over [0, 1] : !x -> !hlir.tensor<f32[]>
  %b = hlir.argmax %x over [1] : !x -> !hlir.tensor<i64[n]>
  %c = hlir.variance %x over [1] : !x -> !column
  %d = hlir.variance %x over [1] ddof 1 : !x -> !column
  func.return
}

// CHECK-LABEL: @composites
// CHECK-NEXT: hlir.gelu_tanh %x : !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.softmax %x over [1] : !hlir.tensor<f32[n, 8]>
// CHECK-NEXT: hlir.mean %x over [0] : {{.*}} -> !hlir.tensor<f32[8]>
// CHECK-NEXT: hlir.layer_norm %x, %w, %w over [1] epsilon 1.000000e-05 : !hlir.tensor<f32[n, 8]>, !hlir.tensor<f32[8]>
// CHECK-NEXT: hlir.rms_norm %x, %w over [1] epsilon 0.123456789012 :
// CHECK-NEXT: hlir.batch_norm %x, %w, %w, %c, %w axis 1 epsilon 1.000000e-03 :
// CHECK-NEXT: hlir.batch_norm_training %x, %w, %w axis 1 epsilon 0.000000e+00 :
func.func @composites(%x: !x, %w: !row) {
  %a = hlir.gelu_tanh %x : !x
  %b = hlir.softmax %x over [1] : !x
  %c = hlir.mean %x over [0] : !x -> !row
  %d = hlir.layer_norm %x, %w, %w over [1] epsilon 1.0e-05 : !x, !row
  %e = hlir.rms_norm %x, %w over [1] epsilon 0.123456789012 : !x, !row
  %f = hlir.batch_norm %x, %w, %w, %c, %w axis 1 epsilon 0.001 : !x, !row
  %g = hlir.batch_norm_training %x, %w, %w axis 1 epsilon 0.0 : !x, !row
  func.return
}

// CHECK-LABEL: @structure
// CHECK-NEXT: hlir.require [n >= 2, n < 100] else ValueError "n is out of range"
// CHECK-NEXT: %y = hlir.fusion(%a = %x : !hlir.tensor<f32[n, 8]>) attributes {boundaries = ["why"]} {
// CHECK-NEXT:   %b = hlir.neg %a
// CHECK-NEXT:   hlir.yield %b
func.func @structure(%x: !x) -> !x {
  hlir.require [n > 1, n <= 99] else ValueError "n is out of range"
  %y = hlir.fusion(%a = %x : !x) attributes {boundaries = ["why"]} {
    %b = hlir.neg %a : !x
    hlir.yield %b : !x
  }
  func.return %y : !x
}

// CHECK-LABEL: @builtin_types(%x: !hlir.tensor<u8[4, 8]>, %y: !hlir.tensor<bool[]>) -> !hlir.tensor<u8[4, 8]>
// CHECK-NEXT: hlir.not %x : !hlir.tensor<u8[4, 8]>
func.func @builtin_types(%x: tensor<4x8xui8>, %y: tensor<i1>) -> tensor<4x8xui8> {
  %a = hlir.not %x : tensor<4x8xui8>
  func.return %a : tensor<4x8xui8>
}
