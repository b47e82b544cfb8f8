// RUN: cinn-opt %s -p convert-sched-to-loop --split-input-file --verify-diagnostics | filecheck %s

// Marks that cannot be lowered. Where only the loops matter, they are empty.

// CHECK: error: this script has not been applied
// CHECK: run sched-apply first
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {}

// -----

// CHECK: error: cannot run loop `r` in parallel: block `sum` reduces over it
// CHECK: factorise the reduction first
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for r < n parallel {
    sched.block sum {
      %v = sched.load %x[r] : f32
      sched.reduce add %v into %s[]
    }
  }
}

// -----

// CHECK: error: loop `i` of n iterations is within another vector, or does not fit 8 lanes
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n vector 8 {}
}

// -----

// CHECK: error: loop `i` is bound to threadIdx.x, but the target is a CPU
// CHECK: compile it for cuda
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < 8 threadIdx.x 32 {}
}

// -----

// CHECK: error: cannot run loop `j` on threads: a loop around it is bound to threadIdx.x too
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
    sched.for i < 8 threadIdx.x 8 {
      sched.for j < 8 threadIdx.x 8 {}
    }
  }
}

// -----

// CHECK: error: cannot run loop `j` on threads: its extent n may be more than 32
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
    sched.for j < n threadIdx.x 32 {}
  }
}

// -----

// CHECK: error: cannot run loop `j` on threads: a block has at most 1024 threads, not 2048
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
    sched.for j < 8 threadIdx.y 64 {
      sched.for i < 8 threadIdx.x 32 {}
    }
  }
}

// -----

// CHECK: error: the vector loop `i` cannot hold a parallel loop
sched.kernel @k(%x: !loop.buffer<f32[8, 8]>) -> (%y: !loop.buffer<f32[8, 8]>) {
  sched.for i < 8 vector 8 {
    sched.for j < 8 parallel {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}

// -----

// CHECK: error: the parallel loop `i` cannot make one grid with those in it: cannot reorder loops `k`, `i`
// CHECK: make just one of them parallel
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n parallel {
    sched.for k < i mod 3 {
      sched.for j < n parallel {}
    }
  }
}
