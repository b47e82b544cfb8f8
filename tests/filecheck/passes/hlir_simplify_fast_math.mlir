// RUN: cinn-opt %s -p hlir-simplify | filecheck %s

!v = !hlir.tensor<f32[n]>

builtin.module attributes {cinn.options = {fast_math = true}} {
  // CHECK-LABEL: @special_values
  // CHECK:       %c = hlir.constant f32[0.0]
  // CHECK-NEXT:  func.return %x, %zero, %c
  func.func @special_values(%x: !v) -> (!v, !v, !v) {
    %zero = hlir.constant f32[0.0] : !v
    %a = hlir.add %x, %zero : !v
    %b = hlir.mul %zero, %x : !v
    %c = hlir.sub %x, %x : !v
    func.return %a, %b, %c : !v, !v, !v
  }

  // CHECK-LABEL: @round_trips
  // CHECK-NEXT:  func.return %x
  func.func @round_trips(%x: !v) -> !v {
    %a = hlir.exp %x : !v
    %b = hlir.log %a : !v
    %c = hlir.cast %b : !v -> !hlir.tensor<f16[n]>
    %y = hlir.cast %c : !hlir.tensor<f16[n]> -> !v
    func.return %y : !v
  }

  // CHECK-LABEL: @constants
  // CHECK-NEXT:  %[[FACTOR:.*]] = hlir.constant f32[2.0]
  // CHECK-NEXT:  %y = hlir.mul %x, %[[FACTOR]]
  func.func @constants(%x: !v) -> !v {
    %ten = hlir.constant f32[10.0] : !v
    %five = hlir.constant f32[5.0] : !v
    %a = hlir.mul %ten, %x : !v
    %y = hlir.div %a, %five : !v
    func.return %y : !v
  }

  // CHECK-LABEL: @one_reciprocal
  // CHECK:       %[[RECIPROCAL:.*]] = hlir.div {{.*}}, %s : !hlir.tensor<f32[]>
  // CHECK-NEXT:  %[[SPREAD:.*]] = hlir.broadcast %[[RECIPROCAL]]
  // CHECK-NEXT:  hlir.mul %x, %[[SPREAD]]
  func.func @one_reciprocal(%x: !v, %s: !hlir.tensor<f32[]>) -> !v {
    %spread = hlir.broadcast %s : !hlir.tensor<f32[]> -> !v
    %y = hlir.div %x, %spread : !v
    func.return %y : !v
  }
}
