// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// Elementwise ops, constants and types.

// CHECK: error: hlir.exp takes f16, bf16, f32, f64, but its operand is i32[4]
func.func @f(%x: !hlir.tensor<i32[4]>) {
  %y = hlir.exp %x : !hlir.tensor<i32[4]>
  func.return
}

// -----

// CHECK: error: operand 0 of hlir.select is bool[3], but must be bool[4]
func.func @f(%x: !hlir.tensor<f32[4]>, %c: !hlir.tensor<bool[3]>) {
  %y = hlir.select %c, %x, %x : !hlir.tensor<bool[3]>, !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: hlir.less gives bool[4] here, not f32[4]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.less %x, %x : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: hlir.cast gives i8[4] here, not i8[5]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.cast %x : !hlir.tensor<f32[4]> -> !hlir.tensor<i8[5]>
  func.return
}

// -----

// CHECK: error: %z is f32[5], but is used as f32[4]
func.func @f(%x: !hlir.tensor<f32[4]>, %z: !hlir.tensor<f32[5]>) {
  %y = hlir.add %x, %z : !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: {{.*}}f32[4]{{.*}}f32[5]
func.func @f(%x: !hlir.tensor<f32[4]>, %z: !hlir.tensor<f32[5]>) {
  %y = "hlir.add"(%x, %z) : (!hlir.tensor<f32[4]>, !hlir.tensor<f32[5]>) -> !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: 2 elements of f32 cannot fill f32[3]
func.func @f() {
  %y = hlir.constant f32[1.0, 2.0] : !hlir.tensor<f32[3]>
  func.return
}

// -----

// CHECK: error: 1 element of i32 cannot fill f32[3]
func.func @f() {
  %y = hlir.constant i32[1] : !hlir.tensor<f32[3]>
  func.return
}

// -----

// CHECK: error: these are not u8 elements
func.func @f() {
  %y = hlir.constant u8[256] : !hlir.tensor<u8[]>
  func.return
}

// -----

// CHECK: error: hlir.iota gives i64[4] here, not i32[4]
func.func @f() {
  %y = hlir.iota : !hlir.tensor<i32[4]>
  func.return
}

// -----

// CHECK: error: hlir.extent gives i64[] here, not i64[1]
func.func @f() {
  %y = hlir.extent (4) : !hlir.tensor<i64[1]>
  func.return
}

// -----

// CHECK: error: the extent -1 of f32[-1] is negative
func.func @f(%x: !hlir.tensor<f32[-1]>) {
  func.return
}

// -----

// CHECK: error: unknown element type `f128`
func.func @f(%x: !hlir.tensor<f128[4]>) {
  func.return
}

// -----

// CHECK: error: a divisor must be positive, but this one is 0
func.func @f(%x: !hlir.tensor<f32[n floordiv 0]>) {
  func.return
}

// -----

// CHECK: error: 18446744073709551614 does not fit in the 64 bits of an index
func.func @f(%x: !hlir.tensor<f32[n floordiv (2 * m) floordiv (m + 9223372036854775807)]>) {
  func.return
}

// -----

// CHECK: error: 9223372036854775808 does not fit in the 64 bits of an index
func.func @f(%x: !hlir.tensor<f32[9223372036854775808]>) {
  func.return
}

// -----

// CHECK: error: tensor<?xf32> has an extent with no name
func.func @f(%x: tensor<?xf32>) {
  func.return
}

// -----

// CHECK: error: the element type of tensor<4xindex> is not supported
func.func @f(%x: tensor<4xindex>) {
  func.return
}
