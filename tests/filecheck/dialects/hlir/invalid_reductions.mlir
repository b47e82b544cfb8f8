// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// Reductions, and the composites that are made of them.

// CHECK: error: hlir.reduce_sum needs distinct axes of f32[4], but got [1]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.reduce_sum %x over [1] : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[]>
  func.return
}

// -----

// CHECK: error: the axes [1, 0] of hlir.reduce_sum must be in ascending order
func.func @f(%x: !hlir.tensor<f32[2, 3]>) {
  %y = hlir.reduce_sum %x over [1, 0] : !hlir.tensor<f32[2, 3]> -> !hlir.tensor<f32[]>
  func.return
}

// -----

// CHECK: error: hlir.reduce_any cannot reduce f32[4]: cast it first
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.reduce_any %x over [0] : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[]>
  func.return
}

// -----

// CHECK: error: hlir.reduce_max has no value over the empty axes [0] of f32[0]
func.func @f(%x: !hlir.tensor<f32[0]>) {
  %y = hlir.reduce_max %x over [0] : !hlir.tensor<f32[0]> -> !hlir.tensor<f32[]>
  func.return
}

// -----

// CHECK: error: hlir.argmin gives i64[] here, not f32[]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.argmin %x over [0] : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[]>
  func.return
}

// -----

// CHECK: error: hlir.sigmoid cannot take i32[4]: cast it first
func.func @f(%x: !hlir.tensor<i32[4]>) {
  %y = hlir.sigmoid %x : !hlir.tensor<i32[4]>
  func.return
}

// -----

// CHECK: error: hlir.softmax needs distinct axes of f32[4], but got [-1]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.softmax %x over [-1] : !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: the axes [1, 0] of hlir.log_softmax must be in ascending order
func.func @f(%x: !hlir.tensor<f32[2, 3]>) {
  %y = hlir.log_softmax %x over [1, 0] : !hlir.tensor<f32[2, 3]>
  func.return
}

// -----

// CHECK: error: hlir.softmax has no value over the empty axes [1] of f32[2, 0]
func.func @f(%x: !hlir.tensor<f32[2, 0]>) {
  %y = hlir.softmax %x over [1] : !hlir.tensor<f32[2, 0]>
  func.return
}

// -----

// CHECK: error: hlir.mean gives f32[2] here, not f32[2, 1]
func.func @f(%x: !hlir.tensor<f32[2, 3]>) {
  %y = hlir.mean %x over [1] : !hlir.tensor<f32[2, 3]> -> !hlir.tensor<f32[2, 1]>
  func.return
}

// -----

// CHECK: error: the scale of hlir.layer_norm is f32[3], but must be f32[2] for the axes [0] of f32[2, 3]
func.func @f(%x: !hlir.tensor<f32[2, 3]>, %w: !hlir.tensor<f32[3]>) {
  %y = hlir.layer_norm %x, %w, %w over [0] epsilon 0.0 : !hlir.tensor<f32[2, 3]>, !hlir.tensor<f32[3]>
  func.return
}

// -----

// CHECK: error: the epsilon of hlir.rms_norm must be finite and at least 0, but is -1.0
func.func @f(%x: !hlir.tensor<f32[2, 3]>, %w: !hlir.tensor<f32[3]>) {
  %y = hlir.rms_norm %x, %w over [1] epsilon -1.0 : !hlir.tensor<f32[2, 3]>, !hlir.tensor<f32[3]>
  func.return
}

// -----

// CHECK: error: hlir.batch_norm_training needs distinct axes of f32[2, 3], but got [2]
func.func @f(%x: !hlir.tensor<f32[2, 3]>, %w: !hlir.tensor<f32[3]>) {
  %y = hlir.batch_norm_training %x, %w, %w axis 2 epsilon 0.0 : !hlir.tensor<f32[2, 3]>, !hlir.tensor<f32[3]>
  func.return
}
