// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The host function, and what its launches would do in the kernels.

// CHECK: error: there is no kernel @k
// CHECK: the module has none
func.func @main(%x: !loop.buffer<f32[n]>) {
  loop.launch @k(%x)
  func.return
}

// -----

// CHECK: error: @k takes (f32[4]), but this loop.launch has (f32[n])
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {}
func.func @main(%x: !loop.buffer<f32[n]>) {
  loop.launch @k(%x)
  func.return
}

// -----

// CHECK: error: @k writes to %x, which is an input
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [i < n] {
  %zero = arith.constant 0.0 : f32
  loop.store %zero, %x[i]
}
func.func @main(%x: !loop.buffer<f32[n]>) {
  loop.launch @k(%x)
  func.return
}

// -----

// CHECK: error: @k counts in %t, which is scratch, not semaphore
loop.kernel @k(%x: !loop.buffer<i32[1]>) blocks [c < 4] {
  %last = loop.update_semaphore %x[0] of (4)
}
func.func @main(%x: !loop.buffer<f32[n]>) {
  %t = loop.alloc scratch : !loop.buffer<i32[1]>
  loop.launch @k(%t)
  func.return
}

// -----

// CHECK: error: cannot compile loop.load in a host function
func.func @main(%x: !loop.buffer<f32[n]>) {
  %s = loop.load %x[0] : f32
  func.return
}

// -----

// CHECK: error: only a kernel can allocate a local buffer
func.func @main(%x: !loop.buffer<f32[n]>) {
  %t = loop.alloc local : !loop.buffer<f32[4]>
  func.return
}

// -----

// CHECK: error: an output has no offset, and the function returns it
// CHECK: any other buffer is scratch
func.func @main(%x: !loop.buffer<f32[n]>) {
  %y = loop.alloc output : !loop.buffer<f32[n]>
  func.return
}

// -----

// CHECK: error: result 0 is %t, not an output of its own
func.func @main(%x: !loop.buffer<f32[n]>) -> !loop.buffer<f32[n]> {
  %t = loop.alloc scratch : !loop.buffer<f32[n]>
  func.return %t : !loop.buffer<f32[n]>
}

// -----

// CHECK: error: nothing writes the output %y
func.func @main(%x: !loop.buffer<f32[n]>) -> !loop.buffer<f32[n]> {
  %y = loop.alloc output : !loop.buffer<f32[n]>
  func.return %y : !loop.buffer<f32[n]>
}

// -----

// CHECK: error: loop.load reads %x before anything writes it
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [i < n] {
  %s = loop.load %x[i] : f32
}
func.func @main(%x: !loop.buffer<f32[n]>) {
  %t = loop.alloc scratch : !loop.buffer<f32[n]>
  loop.launch @k(%t)
  func.return
}

// -----

// CHECK: error: loop.load is out of bounds when n = 1, t = 0, lane.id = 1: it reaches [1] in %x, which is f32[n]
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [t < (n + 3) floordiv 4] {
  %v = loop.load %x[t * 4 + lane.id] : vector<4xf32>
}
func.func @main(%x: !loop.buffer<f32[n]>) {
  loop.launch @k(%x)
  func.return
}

// -----

// CHECK: error: loop.load is out of bounds
// CHECK: j comes from data, so bound it on both sides with `where`
loop.kernel @k(%x: !loop.buffer<i64[4]>) blocks [] {
  %j = loop.load %x[0] : i64
  loop.let j = %j
  %s = loop.load %x[j] : i64
}
func.func @main(%x: !loop.buffer<i64[4]>) {
  loop.launch @k(%x)
  func.return
}

// -----

// CHECK: error: the offset 2 is not aligned for f32{{$}}
func.func @main(%x: !loop.buffer<f32[n]>) {
  %t = loop.alloc scratch at (2) : !loop.buffer<f32[n]>
  func.return
}

// -----

// CHECK: error: this buffer overlaps %a, which is still needed when n = {{[0-9]+}}
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [i < n] {
  %zero = arith.constant 0.0 : f32
  loop.store %zero, %x[i]
}
func.func @main(%x: !loop.buffer<f32[n]>) {
  %a = loop.alloc scratch at (0) : !loop.buffer<f32[n]>
  %b = loop.alloc scratch at (64) : !loop.buffer<f32[n]>
  loop.launch @k(%a)
  loop.launch @k(%b)
  func.return
}

// -----

// CHECK: error: only a kernel can allocate a shared buffer
func.func @main() {
  %t = loop.alloc shared : !loop.buffer<f32[4]>
  func.return
}
