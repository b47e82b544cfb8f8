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

// Offsets are multiples of 64 bytes, and a buffer reuses the free slot that is nearest its size.
// CHECK-LABEL: func.func @sizes
// CHECK:         %a = loop.alloc semaphore at (0) :
// CHECK:         %b = loop.alloc scratch at (64) :
// CHECK:         %c = loop.alloc scratch at (64) :
// CHECK:         %d = loop.alloc semaphore at (0) :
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
