// RUN: cinn-opt %s -p hlir-simplify-loops --split-input-file | filecheck %s

// %b never changes, and nothing needs %c.
// CHECK-LABEL: @unchanged_and_dead
// CHECK-NEXT:  %[[A:.*]] = hlir.for t < n carrying(%a = %x : !hlir.tensor<f32[n]>) reading(%[[B:.*]] = %y : !hlir.tensor<f32[n]>) {
// CHECK-NEXT:    %sum = hlir.add %a, %[[B]]
// CHECK-NEXT:    hlir.yield %sum :
// CHECK:       func.return %[[A]], %y
!x = !hlir.tensor<f32[n]>
func.func @unchanged_and_dead(%x: !x, %y: !x) -> (!x, !x) {
  %r0, %r1, %r2 = hlir.for t < n carrying(%a = %x : !x, %b = %y : !x, %c = %y : !x) {
    %sum = hlir.add %a, %b : !x
    %unused = hlir.mul %a, %c : !x
    hlir.yield %sum, %b, %unused : !x, !x, !x
  }
  func.return %r0, %r1 : !x, !x
}

// -----

// The flag needs %a, though no result does.
// CHECK-LABEL: @needed_by_the_flag
// CHECK-NEXT:  hlir.while carrying(%go = %x : {{.*}}, %a = %x : {{.*}}) {
!flag = !hlir.tensor<bool[]>
func.func @needed_by_the_flag(%x: !flag) -> !flag {
  %r0, %r1 = hlir.while carrying(%go = %x : !flag, %a = %x : !flag) {
    %b = hlir.not %a : !flag
    hlir.yield %a, %b : !flag, !flag
  }
  func.return %r0 : !flag
}

// -----

// CHECK-LABEL: @short
// CHECK-NEXT:  %[[NEW:.*]] = hlir.slice %x from [2]
// CHECK-NEXT:  func.return %y, %[[NEW]]
!x = !hlir.tensor<f32[3]>
!one = !hlir.tensor<f32[1]>
func.func @short(%x: !x, %y: !one) -> (!one, !one) {
  %never = hlir.for t < -2 carrying(%a = %y : !one) {
    %b = hlir.neg %a : !one
    hlir.yield %b : !one
  }
  %once = hlir.for t < 1 carrying(%a = %y : !one) reading(%all = %x : !x) {
    %b = hlir.slice %all from [2 - t] step [1] : !x -> !one
    hlir.yield %b : !one
  }
  func.return %never, %once : !one, !one
}

// -----

// After the first iteration, %a and %b are the same.
// CHECK-LABEL: @yielded_twice
// CHECK-NEXT:  %[[FIRST:.*]] = hlir.add %x, %y
// CHECK:       hlir.for t < 8 carrying(%[[A:[a-z_0-9]*]] = %[[FIRST]] : !hlir.tensor<f32[4096]>) {
// CHECK-NEXT:    hlir.add %[[A]], %[[A]]
!x = !hlir.tensor<f32[4096]>
func.func @yielded_twice(%x: !x, %y: !x) -> !x {
  %r0, %r1 = hlir.for t < 9 carrying(%a = %x : !x, %b = %y : !x) {
    %sum = hlir.add %a, %b : !x
    hlir.yield %sum, %sum : !x, !x
  }
  func.return %r0 : !x
}
