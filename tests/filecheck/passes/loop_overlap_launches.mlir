// RUN: cinn-opt %s -p loop-overlap-launches --split-input-file | filecheck %s

!row = !loop.buffer<f32[16]>

loop.kernel @add(%x: !row, %y: !row, %z: !row) blocks [i < 16] {
  %a = loop.load %x[i] : f32
  %b = loop.load %y[i] : f32
  %c = arith.addf %a, %b : f32
  loop.store %c, %z[i]
}

// %v moves up beside %q and %k, with its buffer. Step 4 reads %q too, but the edge to step 3 implies that.
// CHECK-LABEL: func.func @attention
// CHECK-NEXT:    %q = loop.alloc
// CHECK-NEXT:    %k = loop.alloc
// CHECK-NEXT:    %v = loop.alloc
// CHECK-NEXT:    loop.launch @add(%x, %x, %q) {step = #loop.step<0 wave 0>}
// CHECK-NEXT:    loop.launch @add(%x, %x, %k) {step = #loop.step<1 wave 0>}
// CHECK-NEXT:    loop.launch @add(%x, %x, %v) {step = #loop.step<2 wave 0>}
// CHECK-NEXT:    %s = loop.alloc
// CHECK-NEXT:    loop.launch @add(%q, %k, %s) {step = #loop.step<3 wave 1 after [0, 1]>}
// CHECK:         loop.launch @add(%s, %q, %t) {step = #loop.step<4 wave 2 after [3]>}
// CHECK:         loop.launch @add(%t, %v, %y) {step = #loop.step<5 wave 3 after [2, 4]>}
func.func @attention(%x: !row) -> !row {
  %q = loop.alloc scratch : !row
  loop.launch @add(%x, %x, %q)
  %k = loop.alloc scratch : !row
  loop.launch @add(%x, %x, %k)
  %s = loop.alloc scratch : !row
  loop.launch @add(%q, %k, %s)
  %t = loop.alloc scratch : !row
  loop.launch @add(%s, %q, %t)
  %v = loop.alloc scratch : !row
  loop.launch @add(%x, %x, %v)
  %y = loop.alloc output : !row
  loop.launch @add(%t, %v, %y)
  func.return %y : !row
}

// Writing %a again waits for its reader, and then for its writer. A loop is one step, in a wave of its own.
// CHECK-LABEL: func.func @rewritten
// CHECK:         loop.launch @add(%x, %x, %a) {step = #loop.step<0 wave 0>}
// CHECK:         loop.launch @add(%a, %a, %y) {step = #loop.step<1 wave 1 after [0]>}
// CHECK:         loop.launch @add(%x, %x, %a) {step = #loop.step<2 wave 2 after [1]>}
// CHECK:         loop.launch @add(%x, %x, %a) {step = #loop.step<3 wave 3 after [2]>}
// CHECK:         loop.for t in 0 to 2 attributes {step = #loop.step<4 wave 4>} {
// CHECK-NEXT:      loop.launch @add(%x, %x, %z){{$}}
func.func @rewritten(%x: !row) -> (!row, !row) {
  %a = loop.alloc scratch : !row
  %y = loop.alloc output : !row
  %z = loop.alloc output : !row
  loop.launch @add(%x, %x, %a)
  loop.launch @add(%a, %a, %y)
  loop.launch @add(%x, %x, %a)
  loop.launch @add(%x, %x, %a)
  loop.for t in 0 to 2 {
    loop.launch @add(%x, %x, %z)
  }
  func.return %y, %z : !row, !row
}

// -----

!large = !loop.buffer<f32[16777216]>
!one = !loop.buffer<f32[1]>

loop.kernel @spread(%x: !one, %y: !large) blocks [i < 16777216] {
  %v = loop.load %x[0] : f32
  loop.store %v, %y[i]
}
loop.kernel @first(%x: !large, %y: !one) blocks [] {
  %v = loop.load %x[0] : f32
  loop.store %v, %y[0]
}

// Running the two chains side by side would double the scratch, so they take turns.
// CHECK-LABEL: func.func @large
// CHECK:         loop.launch @spread(%x, %a) {step = #loop.step<0 wave 0>}
// CHECK:         loop.launch @first(%a, %y) {step = #loop.step<1 wave 1 after [0]>}
// CHECK:         loop.launch @spread(%x, %b) {step = #loop.step<2 wave 2>}
func.func @large(%x: !one) -> (!one, !one) {
  %a = loop.alloc scratch : !large
  loop.launch @spread(%x, %a)
  %y = loop.alloc output : !one
  loop.launch @first(%a, %y)
  %b = loop.alloc scratch : !large
  loop.launch @spread(%x, %b)
  %z = loop.alloc output : !one
  loop.launch @first(%b, %z)
  func.return %y, %z : !one, !one
}
