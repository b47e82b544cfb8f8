// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// Fusions and requirements.

// CHECK: error: hlir.require can raise ValueError or IndexError or OverflowError or ZeroDivisionError, not KeyError
func.func @f(%x: !hlir.tensor<f32[n]>) {
  hlir.require [n > 0] else KeyError "no"
  func.return
}

// -----

// CHECK: error: hlir.fusion holds only tensor ops of hlir, and ends with hlir.yield
func.func @f(%x: !hlir.tensor<f32[4]>) {
  hlir.fusion(%a = %x : !hlir.tensor<f32[4]>) {
    hlir.require [] else ValueError "no"
    hlir.yield
  }
  func.return
}

// -----

// CHECK: error: the body of hlir.fusion yields ['f32[4]'], but the op has ['f32[5]']
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = "hlir.fusion"(%x) ({
  ^bb0(%a: !hlir.tensor<f32[4]>):
    hlir.yield %a : !hlir.tensor<f32[4]>
  }) : (!hlir.tensor<f32[4]>) -> !hlir.tensor<f32[5]>
  func.return
}

// -----

// CHECK: error: hlir.yield uses %x, which is not defined before it in this scope
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.fusion() {
    hlir.yield %x : !hlir.tensor<f32[4]>
  }
  func.return
}
