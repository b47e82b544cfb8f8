// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: hlir.for carries (f32[n]), but its body yields ()
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for t < 3 carrying(%a = %x : !hlir.tensor<f32[n]>) {
    hlir.yield
  }
  func.return
}

// -----

// CHECK: error: the body of hlir.for must end with hlir.yield, but ends with hlir.neg
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for t < 3 carrying(%a = %x : !hlir.tensor<f32[n]>) {
    %b = hlir.neg %a : !hlir.tensor<f32[n]>
  }
  func.return
}

// -----

// CHECK: error: hlir.yield uses %x, which is not defined before it in this scope
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for t < 3 carrying(%a = %x : !hlir.tensor<f32[n]>) {
    hlir.yield %x : !hlir.tensor<f32[n]>
  }
  func.return
}

// -----

// CHECK: error: the symbol n is already defined
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for n < 3 carrying(%a = %x : !hlir.tensor<f32[n]>) {
    hlir.yield %a : !hlir.tensor<f32[n]>
  }
  func.return
}

// -----

// CHECK: error: the symbol t is not an extent of any input
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for t < t carrying(%a = %x : !hlir.tensor<f32[n]>) {
    hlir.yield %a : !hlir.tensor<f32[n]>
  }
  func.return
}

// -----

// CHECK: error: the symbol t is not an extent of any input
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for t < 3 carrying(%a = %x : !hlir.tensor<f32[n]>) {
    hlir.yield %a : !hlir.tensor<f32[n]>
  }
  %t = hlir.extent (t) : !hlir.tensor<i64[]>
  func.return
}

// -----

// CHECK: error: the type i64[t] depends on t, the variable of a loop
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for t < 3 carrying(%a = %x : !hlir.tensor<f32[n]>) {
    %i = hlir.iota : !hlir.tensor<i64[t]>
    hlir.yield %a : !hlir.tensor<f32[n]>
  }
  func.return
}

// -----

// CHECK: error: hlir.require cannot be in the body of hlir.for
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.for t < 3 carrying(%a = %x : !hlir.tensor<f32[n]>) {
    hlir.require [n > t] else ValueError "short"
    hlir.yield %a : !hlir.tensor<f32[n]>
  }
  func.return
}

// -----

// CHECK: error: the first carried value of hlir.while must be a bool[], but it is f32[n]
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.while carrying(%a = %x : !hlir.tensor<f32[n]>) {
    hlir.yield %a : !hlir.tensor<f32[n]>
  }
  func.return
}

// -----

// CHECK: as in hlir.while ... carrying(%a = %x : TYPE)
func.func @f(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.while (%a = %x : !hlir.tensor<f32[n]>) {
    hlir.yield %a : !hlir.tensor<f32[n]>
  }
  func.return
}
