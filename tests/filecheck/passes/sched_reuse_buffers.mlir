// RUN: cinn-opt %s --split-input-file -p sched-reuse-buffers | filecheck %s
// RUN: cinn-opt %s --split-input-file -p sched-reuse-buffers,convert-sched-to-loop | filecheck %s --check-prefix LOOP

!b = !loop.buffer<f32[n]>
!t = !hlir.tensor<f32[n]>

// Each element is read before it is written, once the first store has moved to the end.
// CHECK:       sched.kernel @k(%old: {{.*}}) -> (%y: {{.*}}, %z: {{.*}}) updating [0]
// CHECK:       sched.load %y[i]
// CHECK:       sched.store %{{.*}}, %new[]
// CHECK:       sched.load %y[i]
// CHECK:       sched.store %{{.*}}, %z[i]
// CHECK:       sched.store %{{.*}}, %y[i]
sched.kernel @k(%x: !b) -> (%y: !b, %z: !b) {
  sched.for i < n {
    sched.block negate {
      %v = sched.load %x[i] : f32
      %w = arith.negf %v : f32
      sched.store %w, %y[i]
    }
    sched.block keep {
      %v = sched.load %x[i] : f32
      sched.store %v, %z[i]
    }
  }
}
// LOOP-LABEL: func.func @in_place
// LOOP-NEXT:  %z = loop.alloc output
// LOOP-NEXT:  loop.launch @k(%x, %z)
// LOOP-NEXT:  func.return %x, %z
func.func @in_place(%x: !t) -> (!t, !t) attributes {cinn.write_back = [[0, 0]]} {
  %y, %z = sched.call [@k](%x) : !t, !t
  func.return %y, %z : !t, !t
}

// -----

!b = !loop.buffer<f32[n]>
!t = !hlir.tensor<f32[n]>

// One iteration reads what another writes, so the result is copied back.
// CHECK:       sched.kernel @reverse(%x: {{.*}}) -> (%y: !loop.buffer<f32[n]>) {
sched.kernel @reverse(%x: !b) -> (%y: !b) {
  sched.for i < n {
    sched.block move {
      %v = sched.load %x[n - 1 - i] : f32
      sched.store %v, %y[i]
    }
  }
}
// LOOP-LABEL: func.func @through_scratch
// LOOP-NEXT:  %y = loop.alloc scratch
// LOOP-NEXT:  loop.launch @reverse(%x, %y)
// LOOP-NEXT:  loop.launch @copy(%y, %x)
// LOOP-NEXT:  func.return %x
func.func @through_scratch(%x: !t) -> !t attributes {cinn.write_back = [[0, 0]]} {
  %y = sched.call [@reverse](%x) : !t
  func.return %y : !t
}

// -----

!b = !loop.buffer<f32[8]>
!t = !hlir.tensor<f32[8]>

// The first patch copies an input that it may not write. The second reads other elements of its own array.
// CHECK:       sched.kernel @patch(%x: {{.*}}, %old: {{.*}}) -> (%y: {{.*}}) updating [0]
// CHECK:       sched.kernel @patch.in_place(%old: {{.*}}) -> (%y: {{.*}}) updating [0]
// CHECK:       sched.load %y[i + 4]
sched.kernel @patch(%x: !b, %old: !b) -> (%y: !b) updating [0] {
  sched.for i < 4 {
    sched.block move {
      %v = sched.load %x[i + 4] : f32
      sched.store %v, %y[3 - i]
    }
  }
}
sched.kernel @first(%x: !b) -> (%y: !loop.buffer<f32[]>) {
  sched.block pick {
    %v = sched.load %x[0] : f32
    sched.store %v, %y[]
  }
}
// The reader of %a goes before the update of it.
// LOOP-LABEL: func.func @chain
// LOOP-NEXT:  %a = loop.alloc output
// LOOP-NEXT:  loop.launch @copy(%x, %a)
// LOOP-NEXT:  loop.launch @patch(%w, %a)
// LOOP-NEXT:  %c = loop.alloc output
// LOOP-NEXT:  loop.launch @first(%a, %c)
// LOOP-NEXT:  loop.launch @patch.in_place(%a) {title = "patch"}
// LOOP-NEXT:  func.return %a, %c
func.func @chain(%x: !t, %w: !t) -> (!t, !hlir.tensor<f32[]>) {
  %a = sched.call [@patch](%w, %x) : !t
  %b = sched.call [@patch](%a, %a) : !t
  %c = sched.call [@first](%a) : !hlir.tensor<f32[]>
  func.return %b, %c : !t, !hlir.tensor<f32[]>
}
