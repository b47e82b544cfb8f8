// RUN: cinn-opt %s -p hlir-simplify | filecheck %s

!v = !hlir.tensor<f32[n]>
!m = !hlir.tensor<f32[n, 8]>
!row = !hlir.tensor<f32[8]>
!pair = !hlir.tensor<i64[2]>

// CHECK-LABEL: @splats_stay_splats
// CHECK-NEXT:  %[[C:.*]] = hlir.constant f32[3.0] : !hlir.tensor<f32[n, 8]>
// CHECK-NEXT:  func.return %[[C]]
func.func @splats_stay_splats(%x: !v) -> !m {
  %nine = hlir.constant f32[9.0] : !row
  %three = hlir.sqrt %nine : !row
  %y = hlir.broadcast %three : !row -> !m
  func.return %y : !m
}

// CHECK-LABEL: @small_constants
// CHECK-NEXT:  hlir.constant i64[9, 4]
// CHECK-NEXT:  func.return
func.func @small_constants() -> !pair {
  %a = hlir.constant i64[2, 3] : !pair
  %b = hlir.mul %a, %a : !pair
  %y = hlir.slice %b from [1] step [-1] : !pair -> !pair
  func.return %y : !pair
}

// CHECK-LABEL: @no_large_constant
// CHECK:       hlir.pad
func.func @no_large_constant() -> !hlir.tensor<i64[5002]> {
  %a = hlir.constant i64[2, 3] : !pair
  %fill = hlir.constant i64[0] : !hlir.tensor<i64[]>
  %y = hlir.pad %a, %fill low [0] high [5000] : !pair, !hlir.tensor<i64[]> -> !hlir.tensor<i64[5002]>
  func.return %y : !hlir.tensor<i64[5002]>
}

// The kernel's exp may differ from NumPy's in the last bit, so it stays, but runs once.
// CHECK-LABEL: @transcendental
// CHECK:       %[[E:.*]] = hlir.exp {{.*}} : !hlir.tensor<f32[]>
// CHECK-NEXT:  hlir.broadcast %[[E]]
func.func @transcendental(%x: !v) -> !v {
  %one = hlir.constant f32[1.0] : !v
  %y = hlir.exp %one : !v
  func.return %y : !v
}

// CHECK-LABEL: @index_out_of_range
// CHECK:       hlir.gather
func.func @index_out_of_range() -> !pair {
  %a = hlir.constant i64[0, 2] : !pair
  %y = hlir.gather %a, %a axis 0 : !pair, !pair -> !pair
  func.return %y : !pair
}

// CHECK-LABEL: @views_that_undo_each_other
// CHECK-NEXT:  func.return %x
func.func @views_that_undo_each_other(%x: !m, %fill: !hlir.tensor<f32[]>) -> !m {
  %a = hlir.transpose %x axes [1, 0] : !m -> !hlir.tensor<f32[8, n]>
  %b = hlir.transpose %a axes [1, 0] : !hlir.tensor<f32[8, n]> -> !m
  %c = hlir.reshape %b : !m -> !hlir.tensor<f32[n * 8]>
  %d = hlir.reshape %c : !hlir.tensor<f32[n * 8]> -> !m
  %e = hlir.slice %d from [n - 1, 0] step [-1, 1] : !m -> !m
  %f = hlir.slice %e from [n - 1, 0] step [-1, 1] : !m -> !m
  %g = hlir.concat %f axis 0 : !m -> !m
  %y = hlir.pad %g, %fill low [0, 0] high [0, 0] : !m, !hlir.tensor<f32[]> -> !m
  func.return %y : !m
}

// CHECK-LABEL: @slice_of_slice
// CHECK-NEXT:  hlir.slice %x from [5] step [-2] : !hlir.tensor<f32[8]> -> !hlir.tensor<f32[2]>
func.func @slice_of_slice(%x: !row) -> !hlir.tensor<f32[2]> {
  %a = hlir.slice %x from [1] step [2] : !row -> !hlir.tensor<f32[4]>
  %y = hlir.slice %a from [2] step [-1] : !hlir.tensor<f32[4]> -> !hlir.tensor<f32[2]>
  func.return %y : !hlir.tensor<f32[2]>
}

// Only a cast that loses nothing can be skipped.
// CHECK-LABEL: @casts
// CHECK-NEXT:  %narrow = hlir.cast %x
// CHECK-NEXT:  %rounded = hlir.cast %narrow
// CHECK-NEXT:  func.return %x, %rounded
func.func @casts(%x: !v) -> (!v, !v) {
  %wide = hlir.cast %x : !v -> !hlir.tensor<f64[n]>
  %same = hlir.cast %wide : !hlir.tensor<f64[n]> -> !v
  %narrow = hlir.cast %x : !v -> !hlir.tensor<f16[n]>
  %rounded = hlir.cast %narrow : !hlir.tensor<f16[n]> -> !v
  func.return %same, %rounded : !v, !v
}

// CHECK-LABEL: @neutral_operands
// CHECK-NEXT:  func.return %x
func.func @neutral_operands(%x: !v) -> !v {
  %one = hlir.constant f32[1.0] : !v
  %zero = hlir.constant f32[0.0] : !v
  %true = hlir.constant bool[true] : !hlir.tensor<bool[n]>
  %a = hlir.mul %one, %x : !v
  %b = hlir.div %a, %one : !v
  %c = hlir.sub %b, %zero : !v
  %d = hlir.neg %c : !v
  %e = hlir.neg %d : !v
  %y = hlir.select %true, %e, %zero : !hlir.tensor<bool[n]>, !v
  func.return %y : !v
}

// Each of these would change -0.0, an infinity or NaN.
// CHECK-LABEL: @inexact
// CHECK:       hlir.add %x, %zero
// CHECK-NEXT:  hlir.mul %x, %zero
// CHECK-NEXT:  hlir.sub %x, %x
// CHECK-NEXT:  hlir.exp
// CHECK-NEXT:  hlir.log
func.func @inexact(%x: !v) -> (!v, !v, !v, !v) {
  %zero = hlir.constant f32[0.0] : !v
  %a = hlir.add %x, %zero : !v
  %b = hlir.mul %x, %zero : !v
  %c = hlir.sub %x, %x : !v
  %e = hlir.exp %x : !v
  %d = hlir.log %e : !v
  func.return %a, %b, %c, %d : !v, !v, !v, !v
}

// Only a power of two has an exact reciprocal.
// CHECK-LABEL: @division
// CHECK:       %[[EIGHTH:.*]] = hlir.constant f32[0.125]
// CHECK-NEXT:  hlir.mul %x, %[[EIGHTH]]
// CHECK-NEXT:  hlir.div %x, %three
func.func @division(%x: !v) -> (!v, !v) {
  %eight = hlir.constant f32[8.0] : !v
  %three = hlir.constant f32[3.0] : !v
  %a = hlir.div %x, %eight : !v
  %b = hlir.div %x, %three : !v
  func.return %a, %b : !v, !v
}

// CHECK-LABEL: @powers
// CHECK:       hlir.sqrt %x
// CHECK-NEXT:  %[[SQUARE:.*]] = hlir.mul %x, %x
// CHECK-NEXT:  hlir.mul %[[SQUARE]], %x
// CHECK-NEXT:  hlir.pow %x, %five
func.func @powers(%x: !v) -> (!v, !v, !v) {
  %half = hlir.constant f32[0.5] : !v
  %three = hlir.constant f32[3.0] : !v
  %five = hlir.constant f32[5.0] : !v
  %a = hlir.pow %x, %half : !v
  %b = hlir.pow %x, %three : !v
  %c = hlir.pow %x, %five : !v
  func.return %a, %b, %c : !v, !v, !v
}

// CHECK-LABEL: @compute_before_broadcast
// CHECK:       %[[SUM:.*]] = hlir.add %row, {{.*}} : !hlir.tensor<f32[8]>
// CHECK-NEXT:  %[[ROOT:.*]] = hlir.sqrt %[[SUM]] : !hlir.tensor<f32[8]>
// CHECK-NEXT:  %y = hlir.broadcast %[[ROOT]]
func.func @compute_before_broadcast(%x: !v, %row: !row) -> !m {
  %rows = hlir.broadcast %row : !row -> !m
  %epsilon = hlir.constant f32[1.0e-05] : !m
  %sum = hlir.add %rows, %epsilon : !m
  %y = hlir.sqrt %sum : !m
  func.return %y : !m
}

// CHECK-LABEL: @reductions_of_one
// CHECK-NEXT:  %max = hlir.reshape %x
// CHECK-NEXT:  %where = hlir.constant i64[0]
func.func @reductions_of_one(%x: !hlir.tensor<f32[n, 1]>) -> (!v, !hlir.tensor<i64[n]>) {
  %max = hlir.reduce_max %x over [1] : !hlir.tensor<f32[n, 1]> -> !v
  %where = hlir.argmax %x over [1] : !hlir.tensor<f32[n, 1]> -> !hlir.tensor<i64[n]>
  func.return %max, %where : !v, !hlir.tensor<i64[n]>
}
