// RUN: not cinn-opt %s 2>&1 | filecheck %s --strict-whitespace
// RUN: not cinn-run %s 2>&1 | filecheck %s --strict-whitespace

func.func @f(%x: tensor<4xi32>) {
  %y = hlir.exp %x : tensor<4xi32>
  func.return
}

// An error is its place and cause, the line, and a caret, with nothing before or after.
// CHECK-NOT: Traceback
// CHECK: error_format.mlir:5:3: error: hlir.exp takes f16, bf16, f32, f64, but its operand is i32[4]
// CHECK-NEXT: {{^ +}}%y = hlir.exp %x : tensor<4xi32>
// CHECK-NEXT: {{^  \^$}}
// CHECK-NOT: func.func
