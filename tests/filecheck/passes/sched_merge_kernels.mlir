// RUN: cinn-opt %s -p sched-merge-kernels --split-input-file | filecheck %s
// RUN: cinn-opt %s -p sched-merge-kernels,sched-apply,convert-sched-to-loop --split-input-file | filecheck %s --check-prefix LOOP

!square = !loop.buffer<f32[n, n]>
!tensor = !hlir.tensor<f32[n, n]>

// The names of values, loops and blocks do not count, but which loop indexes which axis does.
// CHECK:       sched.kernel @first
// CHECK-NOT:   sched.kernel @renamed
// CHECK:       sched.kernel @transposed
// CHECK-LABEL: func.func @names
// CHECK-NEXT:    sched.call [@first](%x) :
// CHECK-NEXT:    sched.call [@first](%a) {title = "renamed"} :
// CHECK-NEXT:    sched.call [@transposed](%b) :
// LOOP-LABEL:  func.func @names
// LOOP:          loop.launch @first(%a, %b) {title = "renamed"}
sched.kernel @first(%x: !square) -> (%y: !square) {
  sched.for i < n { sched.for j < n { sched.block copy {
    %v = sched.load %x[i, j] : f32
    sched.store %v, %y[i, j]
  } } }
}
sched.kernel @renamed(%from: !square) -> (%to: !square) {
  sched.for j < n { sched.for i < n { sched.block other {
    %w = sched.load %from[j, i] : f32
    sched.store %w, %to[j, i]
  } } }
}
sched.kernel @transposed(%x: !square) -> (%y: !square) {
  sched.for i < n { sched.for j < n { sched.block copy {
    %v = sched.load %x[j, i] : f32
    sched.store %v, %y[i, j]
  } } }
}
func.func @names(%x: !tensor) -> !tensor {
  %a = sched.call [@first](%x) : !tensor
  %b = sched.call [@renamed](%a) : !tensor
  %c = sched.call [@transposed](%b) : !tensor
  func.return %c : !tensor
}

// -----

!row = !loop.buffer<f32[8]>
!tensor = !hlir.tensor<f32[8]>

// Constants count by their bits, and scripts count too.
// CHECK:       sched.script @scripted
// CHECK-NOT:   @scripted_again
// CHECK-LABEL: func.func @differences
// CHECK-NEXT:    sched.call [@zero]() :
// CHECK-NEXT:    sched.call [@negative_zero]() :
// CHECK-NEXT:    sched.call [@scripted]() :
// CHECK-NEXT:    sched.call [@scripted]() {title = "scripted_again"} :
sched.kernel @zero() -> (%y: !row) {
  sched.for i < 8 { sched.block fill {
    %v = arith.constant 0.0 : f32
    sched.store %v, %y[i]
  } }
}
sched.kernel @negative_zero() -> (%y: !row) {
  sched.for i < 8 { sched.block fill {
    %v = arith.constant -0.0 : f32
    sched.store %v, %y[i]
  } }
}
sched.kernel @scripted() -> (%y: !row) {
  sched.for i < 8 { sched.block fill {
    %v = arith.constant 0.0 : f32
    sched.store %v, %y[i]
  } }
}
sched.script @scripted {}
sched.kernel @scripted_again() -> (%y: !row) {
  sched.for i < 8 { sched.block fill {
    %v = arith.constant 0.0 : f32
    sched.store %v, %y[i]
  } }
}
sched.script @scripted_again {}
func.func @differences() -> (!tensor, !tensor, !tensor, !tensor) {
  %a = sched.call [@zero]() : !tensor
  %b = sched.call [@negative_zero]() : !tensor
  %c = sched.call [@scripted]() : !tensor
  %d = sched.call [@scripted_again]() : !tensor
  func.return %a, %b, %c, %d : !tensor, !tensor, !tensor, !tensor
}
