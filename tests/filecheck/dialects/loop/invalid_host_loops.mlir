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

// CHECK: error: this loop.alloc cannot be in a loop of the host function
!row = !loop.buffer<f32[n]>
loop.kernel @step(%x: !row, %y: !row) blocks [] {
  %v = loop.load %x[t] : f32
  loop.store %v, %y[t]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.for t in 0 to n {
    %z = loop.alloc semaphore : !row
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

// -----

// CHECK: error: cannot swap %y
!row = !loop.buffer<f32[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %a = loop.alloc scratch : !row
  loop.for t in 0 to n {
    loop.swap %a, %y
  }
  func.return %y : !row
}

// -----

// CHECK: error: cannot swap %b
!row = !loop.buffer<f32[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %a = loop.alloc scratch : !row
  loop.for t in 0 to n {
    %b = loop.alloc scratch : !row
    loop.swap %a, %b
  }
  func.return %y : !row
}

// -----

// CHECK: error: loop.swap needs buffers of one type, not f32[n] and f32[2]
!row = !loop.buffer<f32[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %b = loop.alloc scratch : !loop.buffer<f32[2]>
  loop.swap %y, %b
  func.return %y : !row
}

// -----

// CHECK: error: the flag of loop.while must be a bool[], not f32[n]
!row = !loop.buffer<f32[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  loop.while %x {
  }
  func.return %y : !row
}

// -----

// CHECK: error: loop.while reads %flag before anything writes it
!row = !loop.buffer<f32[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %flag = loop.alloc scratch : !loop.buffer<bool[]>
  loop.while %flag {
    loop.launch @copy(%x, %y)
  }
  func.return %y : !row
}

// -----

// CHECK: error: this buffer overlaps %b, which is still needed
!row = !loop.buffer<f32[n]>
loop.kernel @copy(%x: !row, %y: !row) blocks [i < n] {
  %v = loop.load %x[i] : f32
  loop.store %v, %y[i]
}
func.func @main(%x: !row) -> !row {
  %y = loop.alloc output : !row
  %a = loop.alloc scratch at (0) : !row
  %b = loop.alloc scratch at (n * 4) : !row
  loop.launch @copy(%x, %a)
  loop.for t in 0 to n {
    loop.launch @copy(%a, %b)
    loop.swap %a, %b
  }
  // Here %a may be where %b began.
  %c = loop.alloc scratch at (n * 4) : !row
  loop.launch @copy(%a, %c)
  loop.launch @copy(%c, %y)
  func.return %y : !row
}
