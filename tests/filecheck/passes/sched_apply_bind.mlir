// RUN: cinn-opt %s -p sched-apply --split-input-file --verify-diagnostics | filecheck %s

// `sched.bind`, and each of its refusals. Where only the loops matter, they are empty.

// A loop may have fewer iterations than threads, and may be a reduce loop.
// CHECK-LABEL: sched.kernel @k(
// CHECK-NEXT:    sched.for i < 3 threadIdx.y 4 {
// CHECK:           sched.for r < 8 threadIdx.x 48 {
sched.kernel @k(%x: !loop.buffer<f32[3, 8]>) -> () {
  sched.for i < 3 {
    %sum = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < 8 {
      sched.block add {
        %v = sched.load %x[i, r] : f32
        sched.reduce add %v into %sum[]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to threadIdx.y of 4
  %r = sched.get_loop r
  sched.bind %r to threadIdx.x of 48
}

// -----

// The fold that `rfactor` adds is bound as its loop is.
// CHECK-LABEL: sched.kernel @k(
// CHECK:         sched.for ii < {{.*}} threadIdx.x 32 {
// CHECK:         sched.for {{\w+}} < 32 threadIdx.x 32 {
// CHECK-NEXT:      sched.block add.fold {
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  %sum = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for i < n {
    sched.block add {
      %v = sched.load %x[i] : f32
      sched.reduce add %v into %sum[]
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %io, %ii = sched.split %i by (32)
  sched.bind %ii to threadIdx.x of 32
  sched.rfactor %ii
}

// -----

// CHECK: error: cannot bind loop `i` to blockIdx.x of 8: there is a block for each iteration
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < 8 {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to blockIdx.x of 8
}

// -----

// CHECK: error: cannot bind loop `i` to threadIdx.x of 2048 threads: a block has 1 to 1024 threads
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < 8 {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to threadIdx.x of 2048
}

// -----

// CHECK: error: cannot bind loop `i` to threadIdx.x of 32 threads: its extent n may be more than 32
// CHECK: split it first
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to threadIdx.x of 32
}

// -----

// CHECK: error: cannot bind loop `i` to threadIdx.x of 32 threads: loop `i` is already unrolled
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < 8 unrolled {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to threadIdx.x of 32
}

// -----

// CHECK: error: cannot bind loop `i` to threadIdx.x of 32 threads: loop `j` in the same nest is bound to it already
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < 8 {
    sched.for j < 8 threadIdx.x 32 {}
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to threadIdx.x of 32
}

// -----

// CHECK: error: cannot bind loop `i` to threadIdx.x of 32 threads: iterations i=0 and i=1 of block `last` both write y[0]
sched.kernel @k(%x: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[8]>) {
  sched.for i < 8 {
    sched.block last {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[0]
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to threadIdx.x of 32
}

// -----

// CHECK: error: cannot bind loop `i` to threadIdx.x of 32 threads: iteration i=0 of block `shift` writes y[1], and then iteration i=1 of block `shift` reads it
sched.kernel @k(%x: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[8]>) {
  sched.for i < 7 {
    sched.block shift {
      %v = sched.load %y[i] : f32
      sched.store %v, %y[i + 1]
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.bind %i to threadIdx.x of 32
}
