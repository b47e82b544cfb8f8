// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// Views, joins, padding and gathers.

// CHECK: error: cannot broadcast f32[4] to f32[4, 2]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.broadcast %x : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[4, 2]>
  func.return
}

// -----

// CHECK: error: hlir.broadcast gives f32[2, 4] here, not f64[2, 4]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.broadcast %x : !hlir.tensor<f32[4]> -> !hlir.tensor<f64[2, 4]>
  func.return
}

// -----

// CHECK: error: [1, 1] is not a permutation of the axes of f32[2, 3]
func.func @f(%x: !hlir.tensor<f32[2, 3]>) {
  %y = hlir.transpose %x axes [1, 1] : !hlir.tensor<f32[2, 3]> -> !hlir.tensor<f32[3, 3]>
  func.return
}

// -----

// CHECK: error: hlir.transpose gives f32[3, 2] here, not f32[2, 3]
func.func @f(%x: !hlir.tensor<f32[2, 3]>) {
  %y = hlir.transpose %x axes [1, 0] : !hlir.tensor<f32[2, 3]> -> !hlir.tensor<f32[2, 3]>
  func.return
}

// -----

// CHECK: error: cannot reshape f32[2, 3], of 6 elements, to f32[7], of 7
func.func @f(%x: !hlir.tensor<f32[2, 3]>) {
  %y = hlir.reshape %x : !hlir.tensor<f32[2, 3]> -> !hlir.tensor<f32[7]>
  func.return
}

// -----

// CHECK: error: a slice of f32[4] needs 1 starts, nonzero steps and extents, but has [0], [0] and [2]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.slice %x from [0] step [0] : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[2]>
  func.return
}

// -----

// CHECK: error: the slice reads index 5 of axis 0 of f32[4]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.slice %x from [1] step [2] : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[3]>
  func.return
}

// -----

// CHECK: error: hlir.concat needs at least one operand
func.func @f() {
  %y = "hlir.concat"() <{axis = #hlir<count 0>}> : () -> !hlir.tensor<f32[0]>
  func.return
}

// -----

// CHECK: error: hlir.concat needs distinct axes of f32[4], but got [1]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.concat %x axis 1 : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: cannot join f32[2, 3] and f32[2, 4] along axis 0
func.func @f(%x: !hlir.tensor<f32[2, 3]>, %z: !hlir.tensor<f32[2, 4]>) {
  %y = hlir.concat %x, %z axis 0 : !hlir.tensor<f32[2, 3]>, !hlir.tensor<f32[2, 4]> -> !hlir.tensor<f32[4, 3]>
  func.return
}

// -----

// CHECK: error: padding f32[4] takes 1 widths of 0 or more on each side, but got [-1] and [0]
func.func @f(%x: !hlir.tensor<f32[4]>, %s: !hlir.tensor<f32[]>) {
  %y = hlir.pad %x, %s low [-1] high [0] : !hlir.tensor<f32[4]>, !hlir.tensor<f32[]> -> !hlir.tensor<f32[3]>
  func.return
}

// -----

// CHECK: error: cannot pad f32[4] with f32[4]
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.pad %x, %x low [1] high [0] : !hlir.tensor<f32[4]>, !hlir.tensor<f32[4]> -> !hlir.tensor<f32[5]>
  func.return
}

// -----

// CHECK: error: cannot gather along axis 0 of f32[4] with i32[2]
func.func @f(%x: !hlir.tensor<f32[4]>, %i: !hlir.tensor<i32[2]>) {
  %y = hlir.gather %x, %i axis 0 : !hlir.tensor<f32[4]>, !hlir.tensor<i32[2]> -> !hlir.tensor<f32[2]>
  func.return
}
