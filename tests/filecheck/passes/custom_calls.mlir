// RUN: cinn-opt %s --load %S/custom_kernels.py -p convert-hlir-to-sched | filecheck %s

// A DSL kernel is copied in with the caller's extents and its requirement. Its loop gives way to the size i.
// CHECK-LABEL: sched.kernel @shift(%x: !loop.buffer<f32[i * 2]>) -> (%shifted: !loop.buffer<f32[i * 2 - 3]>)
// CHECK:         sched.for [[VARIABLE:i.+]] < i * 2 - 3
// CHECK:           sched.load %x[[[VARIABLE]] + 3]

// A native one gets its attributes as constants.
// CHECK-LABEL: func.func @main
// CHECK:         hlir.require [i * 2 >= 3]
// CHECK:         %[[SHIFTED:.*]] = sched.call [@shift](%x)
// CHECK-NEXT:    %[[RATE:.*]] = hlir.constant f32[0.5] : !hlir.tensor<f32[]>
// CHECK-NEXT:    hlir.native_call "smooth" @smooth_f32(%[[SHIFTED]], %[[RATE]])
!short = !hlir.tensor<f32[i * 2 - 3]>
func.func @main(%x: !hlir.tensor<f32[i * 2]>, %size: !hlir.tensor<f32[i]>) -> !short {
  %y = hlir.custom_call "shift"(%x) {by = 3} : !short
  %z = hlir.custom_call "smooth"(%y) {rate = 0.5} : !short
  func.return %z : !short
}
