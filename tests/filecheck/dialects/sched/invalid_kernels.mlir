// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// What a kernel may hold, whoever calls it.

// CHECK: error: @k writes to its input 0
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    %v = sched.load %x[0] : f32
    sched.store %v, %x[1]
  }
}

// -----

// CHECK: error: sched.load must be inside a sched.block, not directly in sched.kernel
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  %v = sched.load %x[0] : f32
}

// -----

// CHECK: error: block b must have one sched.store or sched.reduce, as its last op
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    %v = sched.load %x[0] : f32
  }
}

// -----

// CHECK: error: the vector loop i cannot have 1 lane
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.for i < 4 vector 1 {}
}

// -----

// CHECK: error: f32[4] is filled with one f32, not
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  %t = sched.alloc init i32[0] : !loop.buffer<f32[4]>
}

// -----

// CHECK: error: [0, 0] is not an index of f32[4]
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.touch %x[0, 0]
}

// -----

// CHECK: error: the result must be f32, but is f64
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    %v = sched.load %x[0] : f64
    sched.store %v, %y[0]
  }
}

// -----

// CHECK: error: the stored value must be f32, but is i64
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    %v = loop.index (0) : i64
    sched.store %v, %y[0]
  }
}

// -----

// CHECK: error: accumulators have one shape, and each is a sched.alloc with an init
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    %v = sched.load %x[0] : f32
    sched.reduce add %v into %y[0]
  }
}

// -----

// CHECK: error: unknown reducer `sum`: use add, mul, min, max, argmin, argmax, variance
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.block b {
    %v = sched.load %x[0] : f32
    sched.reduce sum %v into %s[]
  }
}

// -----

// CHECK: error: (f32) cannot be the state of `argmax`
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.block b {
    %v = sched.load %x[0] : f32
    sched.reduce argmax %v into %s[]
  }
}

// -----

// CHECK: error: `add` takes 1 value, not 2
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.block b {
    %v = sched.load %x[0] : f32
    sched.reduce add %v, %v into %s[]
  }
}

// -----

// CHECK: error: the symbol j is not defined here
// CHECK: sched.touch can use i here
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.for i < 4 {
    sched.touch %x[j]
  }
}

// -----

// CHECK: error: the symbol i is not defined here
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.for i < 4 {
    %t = sched.alloc : !loop.buffer<f32[i]>
  }
}

// -----

// CHECK: error: sched.for defines i, but that name is already in use
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.for i < 4 {}
  sched.for i < 4 {}
}

// -----

// CHECK: error: sched.for defines lane.id, but names that end in .id are reserved
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.for lane.id < 4 {}
}

// -----

// CHECK: error: sched.block defines b, but that name is already in use
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    %v = sched.load %x[0] : f32
    sched.store %v, %y[0]
  }
  sched.block b {
    %v = sched.load %x[0] : f32
    sched.store %v, %y[0]
  }
}

// -----

// CHECK: error: cannot compile sched.touch in a block
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    sched.touch %x[1]
    %v = sched.load %x[0] : f32
    sched.store %v, %y[0]
  }
}

// -----

// CHECK: error: loop.index makes a vector in a block
// CHECK: vectorize a loop around it instead
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  sched.block b {
    %i = loop.index (0) : vector<4xi64>
    %v = sched.load %x[0] : f32
    sched.store %v, %y[0]
  }
}

// -----

// CHECK: error: arith.constant is not a schedule primitive
sched.script @k {
  %one = arith.constant 1 : i64
}

// -----

// CHECK: error: the extent -1 of loop `i` is negative
sched.kernel @k() -> () {
  sched.for i < -1 {}
}

// -----

// CHECK: error: the accumulators of one reduction must be allocated in the same body
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> () {
  %best = sched.alloc init f32[inf] : !loop.buffer<f32[]>
  sched.for i < 4 {
    %at = sched.alloc init i32[0] : !loop.buffer<i32[]>
    sched.block argmin {
      %v = sched.load %x[i] : f32
      %p = loop.index (i) : i32
      sched.reduce argmin %v, %p into %best, %at[]
    }
  }
}

// -----

// CHECK: error: the threadIdx.x loop i cannot have 2000 threads
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> () {
  sched.for i < 4 threadIdx.x 2000 {}
}
