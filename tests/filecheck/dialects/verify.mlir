// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// What holds for a whole function or module, which no op's own verifier checks.

// CHECK: error: hlir.neg uses %b, which is not defined before it in this scope
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %a = hlir.neg %b : !hlir.tensor<f32[4]>
  %b = hlir.neg %x : !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: hlir.neg uses %a, which is not defined before it in this scope
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %a = hlir.neg %a : !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: %typo is not defined
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %a = hlir.neg %typo : !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: the symbol m is not an extent of any input
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %a = hlir.iota : !hlir.tensor<i64[m]>
  func.return
}

// -----

// CHECK: error: the symbol n is not an extent of any input
func.func @f(%x: !hlir.tensor<f32[n * 2]>) {
  func.return
}

// -----

// CHECK: error: func.func defines lane.id, but names that end in .id are reserved
func.func @f(%x: !hlir.tensor<f32[lane.id]>) {
  func.return
}

// -----

// CHECK: error: func.func defines lane.id, but names that end in .id are reserved
builtin.module attributes {cinn.stage = "loop"} {
  func.func @f(%x: !loop.buffer<f32[lane.id]>) {
    %y = loop.alloc scratch : !loop.buffer<f32[0]>
    func.return
  }
}

// -----

// CHECK: error: hlir.for defines lane.id, but names that end in .id are reserved
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.for lane.id < 3 carrying(%a = %x : !hlir.tensor<f32[4]>) {
    hlir.yield %a : !hlir.tensor<f32[4]>
  }
  func.return
}

// -----

// CHECK: error: this op cannot take !hlir.tensor<f32[4]>
// CHECK-NEXT: %a = arith.addf
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %a = arith.addf %x, %x : !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: cannot compile arith.constant: an hlir function holds only ops of hlir
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %a = arith.constant 1.0 : f32
  func.return
}

// -----

// CHECK: error: argument 1 is f32, but an hlir function takes only tensors
func.func @f(%x: !hlir.tensor<f32[4]>, %s: f32) {
  func.return
}

// -----

// CHECK: error: there is no op hlir.expp
// CHECK: did you mean hlir.exp?
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %a = hlir.expp %x : !hlir.tensor<f32[4]>
  func.return
}

// -----

// CHECK: error: func.return gives (f32[4]), but its function is declared to give (f32[5])
func.func @f(%x: !hlir.tensor<f32[4]>) -> !hlir.tensor<f32[5]> {
  func.return %x : !hlir.tensor<f32[4]>
}

// -----

// CHECK: error: the body of func.func must end with func.return, but ends with hlir.neg
func.func @f(%x: !hlir.tensor<f32[4]>) {
  %y = hlir.neg %x : !hlir.tensor<f32[4]>
}

// -----

// CHECK: error: a module has one block, not 2
"builtin.module"() ({
^bb0:
^bb1:
}) : () -> ()

// -----

// CHECK: error: a module has one block, not 0
"builtin.module"() ({}) : () -> ()

// -----

// CHECK: error: cinn.stage is "done", not one of hlir, fused, sched, loop
builtin.module attributes {cinn.stage = "done"} {}

// -----

// CHECK: error: cinn.options cannot hold fast = true
builtin.module attributes {cinn.options = {fast = true}} {}
