// RUN: cinn-opt %s -p cse,dce,hlir-fuse --split-input-file | filecheck %s
// RUN: cinn-opt %s --split-input-file -t dot | filecheck %s --check-prefix DOT

// DOT: label="custom_call k

!x = !hlir.tensor<f32[n]>

// Nothing fuses across a call, and an op that is only needed after it joins the kernel there.
// CHECK-LABEL: @around
// CHECK:         %[[BEFORE:.*]] = hlir.fusion
// CHECK-NEXT:      hlir.exp
// CHECK-NEXT:      hlir.yield
// CHECK:         hlir.custom_call "k"(%[[BEFORE]]) layout "NHWC" {alpha = 2 : i64}
// CHECK-NEXT:    hlir.fusion{{.*}}reads the result of the custom call `k`, which never fuses
// CHECK-NEXT:      hlir.neg
// CHECK-NEXT:      hlir.add
// CHECK-NEXT:      hlir.mul
func.func @around(%x: !x) -> !x {
  %late = hlir.neg %x : !x
  %e = hlir.exp %x : !x
  %c = hlir.custom_call "k"(%e) layout "NHWC" {alpha = 2} : !x
  %s = hlir.add %c, %e : !x
  %y = hlir.mul %s, %late : !x
  func.return %y : !x
}

// -----

!x = !hlir.tensor<f32[n]>

// Equal calls merge and an unused one goes, but one without results stays. A second use of a result is a copy.
// CHECK-LABEL: @repeated
// CHECK-NEXT:    %a = hlir.custom_call "k"(%x) :
// CHECK-NEXT:    %c = hlir.custom_call "k"(%x) {alpha = 1 : i64} :
// CHECK-NEXT:    hlir.custom_call "check"(%x)
// CHECK-NEXT:    %[[COPY:.*]] = hlir.fusion
// CHECK:         func.return %a, %[[COPY]], %c
func.func @repeated(%x: !x) -> (!x, !x, !x) {
  %a = hlir.custom_call "k"(%x) : !x
  %b = hlir.custom_call "k"(%x) : !x
  %c = hlir.custom_call "k"(%x) {alpha = 1} : !x
  %d, %e = hlir.custom_call "unused"(%x) : !x, !x
  hlir.custom_call "check"(%x)
  func.return %a, %b, %c : !x, !x, !x
}
