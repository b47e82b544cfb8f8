// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: hlir.scan combines with add, mul, min, max, not argmax
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.scan argmax %x axis 0 : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: hlir.scan needs distinct axes of f32[4], but got [1]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.scan add %x axis 1 : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: hlir.scan gives i8[4] here, not i64[4]
func.func @f(%x: !hlir.tensor<i8[4]>) {
  %y = hlir.scan add %x axis 0 : !hlir.tensor<i8[4]> -> !hlir.tensor<i64[4]>
  func.return
}

// -----

// CHECK: error: hlir.sort cannot give 5 elements of axis 0 of f32[4]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.sort %x axis 0 : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[5]>
  func.return
}

// -----

// CHECK: error: hlir.argsort gives i64[2, 3] here, not i64[1, 3]
func.func @f(%x: !hlir.tensor<f32[2, 4]>) {
  %y = hlir.argsort %x axis 1 : !hlir.tensor<f32[2, 4]> -> !hlir.tensor<i64[1, 3]>
  func.return
}

// -----

// CHECK: error: hlir.argsort gives i64[4] here, not i64[]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.argsort %x axis 0 : !hlir.tensor<f32[4]> -> !hlir.tensor<i64[]>
  func.return
}

// -----

// CHECK: error: cannot scatter f32[2] at i32[2] along axis 0 of f32[4]
func.func @f(%x: !hlir.tensor<f32[4]>, %i: !hlir.tensor<i32[2]>, %u: !hlir.tensor<f32[2]>) {
  %y = hlir.scatter %x, %i, %u axis 0 : !hlir.tensor<f32[4]>, !hlir.tensor<i32[2]>, !hlir.tensor<f32[2]> -> !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: cannot scatter f32[2, 2] at i64[2, 2] along axis 0 of f32[4, 3]
func.func @f(%x: !hlir.tensor<f32[4, 3]>, %i: !hlir.tensor<i64[2, 2]>, %u: !hlir.tensor<f32[2, 2]>) {
  %y = hlir.scatter %x, %i, %u axis 0 : !hlir.tensor<f32[4, 3]>, !hlir.tensor<i64[2, 2]>, !hlir.tensor<f32[2, 2]> -> !hlir.tensor<f32[4, 3]>
  func.return
}

// -----

// CHECK: error: hlir.scatter combines with add, mul, min, max, not mean
func.func @f(%x: !hlir.tensor<f32[4]>, %i: !hlir.tensor<i64[2]>, %u: !hlir.tensor<f32[2]>) {
  %y = hlir.scatter %x, %i, %u axis 0 combine mean : !hlir.tensor<f32[4]>, !hlir.tensor<i64[2]>, !hlir.tensor<f32[2]> -> !hlir.tensor<f32[4]>
  func.return
}
