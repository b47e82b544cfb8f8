// RUN: cinn-opt %s --split-input-file -p hlir-fuse,convert-hlir-to-sched | filecheck %s

!x = !hlir.tensor<f32[1000]>
!most = !hlir.tensor<f32[998]>
!one = !hlir.tensor<f32[1]>

// An update of nearly everything is a select, and a small one rides on that pass.
// CHECK-LABEL: sched.kernel @kernel0
// CHECK-NOT:   updating
// CHECK:       sched.for i < 1000
// CHECK-COUNT-2: loop.apply where
// CHECK-NOT:   sched.kernel
// CHECK-LABEL: func.func @selects
func.func @selects(%x: !x, %u: !most, %v: !one) -> !x {
  %a = hlir.update_slice %x, %u from [1] step [1] : !x, !most -> !x
  %b = hlir.update_slice %a, %v from [0] step [1] : !x, !one -> !x
  func.return %b : !x
}

// -----

!x = !hlir.tensor<f32[1000]>
!few = !hlir.tensor<f32[4]>

// A patch runs over its window alone, with its producers.
// CHECK:       sched.kernel @kernel0(%u: {{.*}}, %old: {{.*}}) -> (%out: {{.*}}) updating [0]
// CHECK-NEXT:  sched.for i < 4
// CHECK:       math.exp
// CHECK-NEXT:  sched.store %{{.*}}, %out[i * 3 + 7]
// CHECK-LABEL: func.func @patch
// CHECK-NEXT:  sched.call [@kernel0](%u, %x)
func.func @patch(%x: !x, %u: !few) -> !x attributes {cinn.write_back = [[0, 0]]} {
  %e = hlir.exp %u : !few
  %y = hlir.update_slice %x, %e from [7] step [3] : !x, !few -> !x
  func.return %y : !x
}

// -----

!x = !hlir.tensor<f32[1000]>
!few = !hlir.tensor<f32[4]>

// A read that overlaps the window is stored first.
// CHECK-LABEL: func.func @shift
// CHECK-NEXT:  %[[U:.*]] = sched.call [@kernel0](%x) : !hlir.tensor<f32[4]>
// CHECK-NEXT:  sched.call [@kernel1](%[[U]], %x)
func.func @shift(%x: !x) -> !x attributes {cinn.write_back = [[0, 0]]} {
  %u = hlir.slice %x from [0] step [1] : !x -> !few
  %y = hlir.update_slice %x, %u from [1] step [1] : !x, !few -> !x
  func.return %y : !x
}

// -----

!x = !hlir.tensor<f32[30, 40]>
!flat = !hlir.tensor<f32[1200]>

// The reshapes around a scatter are empty, and its indices are checked before it writes an argument.
// CHECK:       sched.kernel @kernel0(%old: !loop.buffer<f32[30, 40]>) -> (%out: !loop.buffer<f32[1200]>) updating [0] {
// CHECK-NEXT:  }
// CHECK:       sched.kernel @scatter.check(%i: {{.*}}) -> () {
// CHECK:       loop.check
// CHECK:       sched.kernel @scatter(
// CHECK-NOT:   loop.check
// CHECK-LABEL: func.func @scatter_into
func.func @scatter_into(%x: !x, %i: !hlir.tensor<i64[9]>, %u: !hlir.tensor<f32[9]>) -> !x
    attributes {cinn.write_back = [[0, 0]]} {
  %a = hlir.reshape %x : !x -> !flat
  %b = hlir.scatter %a, %i, %u axis 0 : !flat, !hlir.tensor<i64[9]>, !hlir.tensor<f32[9]> -> !flat
  %y = hlir.reshape %b : !flat -> !x
  func.return %y : !x
}
