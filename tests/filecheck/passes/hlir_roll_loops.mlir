// RUN: cinn-opt %s -p hlir-roll-loops | filecheck %s

!u = !hlir.tensor<f32[4]>
!x = !hlir.tensor<f32[n]>
!all = !hlir.tensor<f32[64]>

// CHECK-LABEL: @carried
// CHECK-NEXT:  %[[LAST:.*]] = hlir.for t < 16 carrying(%[[U:.*]] = %u0 :
// CHECK-NEXT:    %[[NEXT:.*]] = hlir.scan add %[[U]]
// CHECK-NEXT:    hlir.yield %[[NEXT]]
// CHECK-NEXT:  }
// CHECK-NEXT:  func.return %[[LAST]]
func.func @carried(%u0: !u) -> !u {
  %u1 = hlir.scan add %u0 axis 0 : !u -> !u
  %u2 = hlir.scan add %u1 axis 0 : !u -> !u
  %u3 = hlir.scan add %u2 axis 0 : !u -> !u
  %u4 = hlir.scan add %u3 axis 0 : !u -> !u
  %u5 = hlir.scan add %u4 axis 0 : !u -> !u
  %u6 = hlir.scan add %u5 axis 0 : !u -> !u
  %u7 = hlir.scan add %u6 axis 0 : !u -> !u
  %u8 = hlir.scan add %u7 axis 0 : !u -> !u
  %u9 = hlir.scan add %u8 axis 0 : !u -> !u
  %u10 = hlir.scan add %u9 axis 0 : !u -> !u
  %u11 = hlir.scan add %u10 axis 0 : !u -> !u
  %u12 = hlir.scan add %u11 axis 0 : !u -> !u
  %u13 = hlir.scan add %u12 axis 0 : !u -> !u
  %u14 = hlir.scan add %u13 axis 0 : !u -> !u
  %u15 = hlir.scan add %u14 axis 0 : !u -> !u
  %u16 = hlir.scan add %u15 axis 0 : !u -> !u
  func.return %u16 : !u
}

// A start that moves uses the variable, and a constant that changes is read from a table.
// CHECK-LABEL: @moving
// CHECK:       hlir.for t < 16
// CHECK-NEXT:    %[[TABLE:.*]] = hlir.constant f32[0.0, 0.5, 1.0, 1.5,
// CHECK-NEXT:    hlir.slice %[[TABLE]] from [t, 0]
// CHECK:         hlir.update_slice {{.*}} from [t * 4]
// CHECK-NEXT:    hlir.yield
func.func @moving(%x0: !x) -> !x {
  %c0 = hlir.constant f32[0.0] : !u
  %x1 = hlir.update_slice %x0, %c0 from [0] step [1] : !x, !u -> !x
  %c1 = hlir.constant f32[0.5] : !u
  %x2 = hlir.update_slice %x1, %c1 from [4] step [1] : !x, !u -> !x
  %c2 = hlir.constant f32[1.0] : !u
  %x3 = hlir.update_slice %x2, %c2 from [8] step [1] : !x, !u -> !x
  %c3 = hlir.constant f32[1.5] : !u
  %x4 = hlir.update_slice %x3, %c3 from [12] step [1] : !x, !u -> !x
  %c4 = hlir.constant f32[2.0] : !u
  %x5 = hlir.update_slice %x4, %c4 from [16] step [1] : !x, !u -> !x
  %c5 = hlir.constant f32[2.5] : !u
  %x6 = hlir.update_slice %x5, %c5 from [20] step [1] : !x, !u -> !x
  %c6 = hlir.constant f32[3.0] : !u
  %x7 = hlir.update_slice %x6, %c6 from [24] step [1] : !x, !u -> !x
  %c7 = hlir.constant f32[3.5] : !u
  %x8 = hlir.update_slice %x7, %c7 from [28] step [1] : !x, !u -> !x
  %c8 = hlir.constant f32[4.0] : !u
  %x9 = hlir.update_slice %x8, %c8 from [32] step [1] : !x, !u -> !x
  %c9 = hlir.constant f32[4.5] : !u
  %x10 = hlir.update_slice %x9, %c9 from [36] step [1] : !x, !u -> !x
  %c10 = hlir.constant f32[5.0] : !u
  %x11 = hlir.update_slice %x10, %c10 from [40] step [1] : !x, !u -> !x
  %c11 = hlir.constant f32[5.5] : !u
  %x12 = hlir.update_slice %x11, %c11 from [44] step [1] : !x, !u -> !x
  %c12 = hlir.constant f32[6.0] : !u
  %x13 = hlir.update_slice %x12, %c12 from [48] step [1] : !x, !u -> !x
  %c13 = hlir.constant f32[6.5] : !u
  %x14 = hlir.update_slice %x13, %c13 from [52] step [1] : !x, !u -> !x
  %c14 = hlir.constant f32[7.0] : !u
  %x15 = hlir.update_slice %x14, %c14 from [56] step [1] : !x, !u -> !x
  %c15 = hlir.constant f32[7.5] : !u
  %x16 = hlir.update_slice %x15, %c15 from [60] step [1] : !x, !u -> !x
  func.return %x16 : !x
}

// The iterations fill the rows of one buffer, which the concatenation reads at once.
// CHECK-LABEL: @collected
// CHECK:       %{{.*}}, %[[ROWS:.*]] = hlir.for t < 16
// CHECK:         hlir.update_slice {{.*}} from [t, 0]
// CHECK:       %[[ALL:.*]] = hlir.slice %[[ROWS]] from [0, 0] step [1, 1]
// CHECK-NEXT:  hlir.reshape %[[ALL]] : !hlir.tensor<f32[16, 4]> -> !hlir.tensor<f32[64]>
func.func @collected(%u0: !u) -> !all {
  %u1 = hlir.scan add %u0 axis 0 : !u -> !u
  %u2 = hlir.scan add %u1 axis 0 : !u -> !u
  %u3 = hlir.scan add %u2 axis 0 : !u -> !u
  %u4 = hlir.scan add %u3 axis 0 : !u -> !u
  %u5 = hlir.scan add %u4 axis 0 : !u -> !u
  %u6 = hlir.scan add %u5 axis 0 : !u -> !u
  %u7 = hlir.scan add %u6 axis 0 : !u -> !u
  %u8 = hlir.scan add %u7 axis 0 : !u -> !u
  %u9 = hlir.scan add %u8 axis 0 : !u -> !u
  %u10 = hlir.scan add %u9 axis 0 : !u -> !u
  %u11 = hlir.scan add %u10 axis 0 : !u -> !u
  %u12 = hlir.scan add %u11 axis 0 : !u -> !u
  %u13 = hlir.scan add %u12 axis 0 : !u -> !u
  %u14 = hlir.scan add %u13 axis 0 : !u -> !u
  %u15 = hlir.scan add %u14 axis 0 : !u -> !u
  %u16 = hlir.scan add %u15 axis 0 : !u -> !u
  %all = hlir.concat %u1, %u2, %u3, %u4, %u5, %u6, %u7, %u8, %u9, %u10, %u11, %u12, %u13, %u14, %u15, %u16 axis 0
    : !u, !u, !u, !u, !u, !u, !u, !u, !u, !u, !u, !u, !u, !u, !u, !u -> !all
  func.return %all : !all
}

// These make one kernel as they are.
// CHECK-LABEL: @fusing
// CHECK-NOT:   hlir.for
func.func @fusing(%u0: !u) -> !u {
  %u1 = hlir.tanh %u0 : !u
  %u2 = hlir.tanh %u1 : !u
  %u3 = hlir.tanh %u2 : !u
  %u4 = hlir.tanh %u3 : !u
  %u5 = hlir.tanh %u4 : !u
  %u6 = hlir.tanh %u5 : !u
  %u7 = hlir.tanh %u6 : !u
  %u8 = hlir.tanh %u7 : !u
  %u9 = hlir.tanh %u8 : !u
  %u10 = hlir.tanh %u9 : !u
  %u11 = hlir.tanh %u10 : !u
  %u12 = hlir.tanh %u11 : !u
  %u13 = hlir.tanh %u12 : !u
  %u14 = hlir.tanh %u13 : !u
  %u15 = hlir.tanh %u14 : !u
  %u16 = hlir.tanh %u15 : !u
  func.return %u16 : !u
}

// CHECK-LABEL: @short
// CHECK-NOT:   hlir.for
func.func @short(%u0: !u) -> !u {
  %u1 = hlir.scan add %u0 axis 0 : !u -> !u
  %u2 = hlir.scan add %u1 axis 0 : !u -> !u
  %u3 = hlir.scan add %u2 axis 0 : !u -> !u
  %u4 = hlir.scan add %u3 axis 0 : !u -> !u
  func.return %u4 : !u
}
