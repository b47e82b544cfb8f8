// RUN: cinn-opt %s -p cinn-cpu --print-ir-diff -o %t 2>&1 | filecheck %s
// RUN: cinn-opt %s -t cuda --print-ir-diff --print-ir-after hlir-fuse -o %t 2>&1 | filecheck %s --check-prefix=ONE

// CHECK:      // hlir-require-shapes: no change
// CHECK-NEXT: // hlir-fold-batch-norms: no change
// CHECK-NEXT: --- before hlir-decompose
// CHECK-NEXT: +++ after hlir-decompose
// CHECK:      - %y = hlir.relu %x
// CHECK:      + %y = hlir.max %x
// CHECK:      +++ after convert-sched-to-loop

// ONE-NOT: hlir-decompose
// ONE:     +++ after hlir-fuse
// ONE-NOT: after
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = hlir.relu %x : tensor<8xf32>
  func.return %y : tensor<8xf32>
}
