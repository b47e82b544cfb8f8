// RUN: cinn-opt %s -p loop-plan-buffers --split-input-file | filecheck %s

!row = !loop.buffer<f32[n]>

loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}

// %a and %b are live together, and %c takes the place of %a. An output is not in the arena.
// CHECK-LABEL: func.func @chain
// CHECK:         %a = loop.alloc scratch at (0) :
// CHECK:         %b = loop.alloc scratch at (((n * 4 + 63) floordiv 64) * 64) :
// CHECK:         %c = loop.alloc scratch at (0) :
// CHECK:         %y = loop.alloc output :
func.func @chain(%x: !row) -> !row {
  %a = loop.alloc scratch : !row
  loop.launch @copy(%x, %a)
  %b = loop.alloc scratch : !row
  loop.launch @copy(%a, %b)
  %c = loop.alloc scratch : !row
  loop.launch @copy(%b, %c)
  %y = loop.alloc output : !row
  loop.launch @copy(%c, %y)
  func.return %y : !row
}

// -----

!small = !loop.buffer<i32[1]>
!large = !loop.buffer<f32[100]>

loop.kernel @use(%counter: !small, %data: !large) blocks [] {}

// Offsets are multiples of 64 bytes, and the arena is no larger than what is live at once.
// CHECK-LABEL: func.func @sizes
// CHECK:         %a = loop.alloc semaphore at (0) :
// CHECK:         %b = loop.alloc scratch at (64) :
// CHECK:         %c = loop.alloc scratch at (0) :
// CHECK:         %d = loop.alloc semaphore at (448) :
func.func @sizes() {
  %a = loop.alloc semaphore : !small
  %b = loop.alloc scratch : !large
  loop.launch @use(%a, %b)
  %c = loop.alloc scratch : !large
  %d = loop.alloc semaphore : !small
  loop.launch @use(%d, %c)
  func.return
}

// -----

!small = !loop.buffer<i32[1]>

// On a GPU, semaphores have an arena of their own, which stays zero. No scratch takes the place of one.
// CHECK-LABEL: func.func @gpu
// CHECK:         %a = loop.alloc semaphore at (0) :
// CHECK:         %b = loop.alloc scratch at (0) :
// CHECK:         %c = loop.alloc scratch at (0) :
// CHECK:         %d = loop.alloc scratch at (64) :
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  loop.kernel @use(%first: !small, %second: !small) blocks [] {}
  func.func @gpu() {
    %a = loop.alloc semaphore : !small
    %b = loop.alloc scratch : !small
    loop.launch @use(%a, %b)
    %c = loop.alloc scratch : !small
    %d = loop.alloc scratch : !small
    loop.launch @use(%c, %d)
    func.return
  }
}

// -----

!row = !loop.buffer<f32[16]>

loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}

// A buffer that a loop uses is live throughout it, and free after it.
// CHECK-LABEL: func.func @repeated
// CHECK:         %a = loop.alloc scratch at (0) :
// CHECK:         %b = loop.alloc scratch at (64) :
// CHECK:         loop.for t in 0 to 16 {
// CHECK:         %c = loop.alloc scratch at (0) :
func.func @repeated(%x: !row) {
  %a = loop.alloc scratch : !row
  %b = loop.alloc scratch : !row
  loop.for t in 0 to 16 {
    loop.launch @step(%x, %a)
    loop.launch @step(%x, %b)
  }
  %c = loop.alloc scratch : !row
  loop.for t in 0 to 16 {
    loop.launch @step(%b, %c)
  }
  func.return
}

// -----

!narrow = !loop.buffer<f32[n, 16]>
!wide = !loop.buffer<f32[n, 32]>
!square = !loop.buffer<f32[n, n, 16]>
!other = !loop.buffer<f32[m, 16]>

loop.kernel @two(%a: !narrow, %b: !narrow, %s: !square) blocks [] {}
loop.kernel @one(%c: !wide, %t: !other) blocks [] {}

// Sizes that are multiples of one unit pack as static ones do. Others share a slot that fits the largest.
// CHECK-LABEL: func.func @symbolic
// CHECK:         %a = loop.alloc scratch at (0) :
// CHECK:         %b = loop.alloc scratch at (n * 64) :
// CHECK:         %s = loop.alloc scratch at (n * 128) :
// CHECK:         %c = loop.alloc scratch at (0) :
// CHECK:         %t = loop.alloc scratch at (n * 128) :
func.func @symbolic(%x: !narrow, %y: !other) {
  %a = loop.alloc scratch : !narrow
  %b = loop.alloc scratch : !narrow
  %s = loop.alloc scratch : !square
  loop.launch @two(%a, %b, %s)
  %c = loop.alloc scratch : !wide
  %t = loop.alloc scratch : !other
  loop.launch @one(%c, %t)
  func.return
}

// -----

!row = !loop.buffer<f32[16]>

loop.kernel @copy(%x: !row, %y: !row) blocks [i < 16] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}

// %c takes the place of %a only once wave 1 has ended. So step 4 waits for the step that read
// %a, as well as for its own input.
// CHECK-LABEL: func.func @waves
// CHECK:         %a = loop.alloc scratch at (0) :
// CHECK:         %b = loop.alloc scratch at (64) :
// CHECK:         %c = loop.alloc scratch at (0) :
// CHECK:         loop.launch @copy(%q, %c) {step = #loop.step<4 wave 2 after [2, 3]>}
// CHECK:         loop.launch @copy(%c, %r) {step = #loop.step<5 wave 3 after [4]>}
func.func @waves(%x: !row) -> (!row, !row, !row) {
  %a = loop.alloc scratch : !row
  %b = loop.alloc scratch : !row
  loop.launch @copy(%x, %a) {step = #loop.step<0 wave 0>}
  loop.launch @copy(%x, %b) {step = #loop.step<1 wave 0>}
  %p = loop.alloc output : !row
  %q = loop.alloc output : !row
  loop.launch @copy(%a, %p) {step = #loop.step<2 wave 1 after [0]>}
  loop.launch @copy(%b, %q) {step = #loop.step<3 wave 1 after [1]>}
  %c = loop.alloc scratch : !row
  loop.launch @copy(%q, %c) {step = #loop.step<4 wave 2 after [3]>}
  %r = loop.alloc output : !row
  loop.launch @copy(%c, %r) {step = #loop.step<5 wave 3 after [4]>}
  func.return %p, %q, %r : !row, !row, !row
}
