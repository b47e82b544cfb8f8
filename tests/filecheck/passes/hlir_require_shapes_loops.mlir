// RUN: cinn-opt %s -p hlir-require-shapes,hlir-require-shapes | filecheck %s

!x = !hlir.tensor<f32[n]>
!steps = !hlir.tensor<f32[m]>
!one = !hlir.tensor<f32[1]>

// CHECK-LABEL: @proved
// CHECK-NOT:   hlir.require
func.func @proved(%x: !x, %y: !one) -> !one {
  %last = hlir.for t < n carrying(%old = %y : !one) reading(%all = %x : !x) {
    %new = hlir.slice %all from [n - 1 - t] step [1] : !x -> !one
    hlir.yield %new : !one
  }
  func.return %last : !one
}

// A loop of no iterations needs nothing.
// CHECK-LABEL: @required
// CHECK-NEXT:  hlir.require [max(n + 1 - m * 2, -m) >= 0] else IndexError "the slice leaves axis 0 of f32[n], for t < m"
// CHECK-NEXT:  hlir.for
func.func @required(%x: !x, %y: !one, %steps: !steps) -> !one {
  %last = hlir.for t < m carrying(%old = %y : !one) reading(%all = %x : !x) {
    %new = hlir.slice %all from [t * 2] step [1] : !x -> !one
    hlir.yield %new : !one
  }
  func.return %last : !one
}

// CHECK-LABEL: @cyclic
// CHECK-NEXT:  hlir.require [n >= 1] else ValueError "n is not a positive divisor"
// CHECK-NEXT:  hlir.for
func.func @cyclic(%x: !x, %y: !one) -> !one {
  %last = hlir.for t < 100 carrying(%old = %y : !one) reading(%all = %x : !x) {
    %new = hlir.slice %all from [t mod n] step [1] : !x -> !one
    hlir.yield %new : !one
  }
  func.return %last : !one
}
