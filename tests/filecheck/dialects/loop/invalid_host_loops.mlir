// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: loop.load is out of bounds when n = 0, t = 0: it reaches [0] in %x
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in 0 to n + 1 {
    loop.launch @step(%x, %y)
  }
  func.return %y : !row
}

// -----

// CHECK: error: the symbol t is not defined here
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in 0 to n {
    loop.launch @step(%x, %y)
  }
  loop.launch @step(%x, %y)
  func.return %y : !row
}

// -----

// CHECK: error: the symbol u is not defined here
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in 0 to n {
    loop.launch @step(%x, %y) when [u < 3]
  }
  func.return %y : !row
}

// -----

// CHECK: error: loop.for defines n, but that name is already in use
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for n in 0 to 4 {
    loop.launch @step(%x, %y)
  }
  func.return %y : !row
}

// -----

// CHECK: error: loop.kernel defines t, but that name is already in use
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [t < n] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in 0 to n {
    loop.launch @step(%x, %y)
  }
  func.return %y : !row
}

// -----

// CHECK: error: loop `t` starts at n - 2, which may be negative
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in n - 2 to n {
    loop.launch @step(%x, %y)
  }
  func.return %y : !row
}

// -----

// CHECK: error: a loop of the host function cannot be unrolled
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in 0 to 2 unrolled {
    loop.launch @step(%x, %y)
  }
  func.return %y : !row
}

// -----

// CHECK: error: loop.alloc cannot be in a loop of the host function
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in 0 to n {
    %z = loop.alloc scratch : !row
  }
  func.return %y : !row
}

// -----

// CHECK: error: loop.load reads %x before anything writes it
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %z = loop.alloc scratch : !row
  loop.for t in 0 to n {
    loop.launch @step(%z, %y)
    loop.launch @step(%x, %z)
  }
  func.return %y : !row
}

// -----

// CHECK: error: this buffer overlaps %a, which is still needed
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %a = loop.alloc scratch at (0) : !row
  %b = loop.alloc scratch at (0) : !row
  loop.for t in 0 to n {
    loop.launch @step(%x, %a)
    loop.launch @step(%b, %y) when [t >= 1]
    loop.launch @step(%a, %b)
  }
  func.return %y : !row
}
