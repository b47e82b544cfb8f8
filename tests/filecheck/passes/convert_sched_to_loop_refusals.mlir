// RUN: cinn-opt %s -p convert-sched-to-loop --split-input-file --verify-diagnostics | filecheck %s

// Marks that cannot be lowered. Where only the loops matter, they are empty.

// CHECK: error: this script has not been applied
// CHECK: run sched-apply first
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {}

// -----

// CHECK: error: cannot run loop `j` in parallel: a kernel has one nest of parallel loops, and they are outermost
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {
    sched.for j < 4 parallel {
      sched.touch %x[j]
    }
  }
}

// -----

// CHECK: error: cannot run loop `j` in parallel: its extent i depends on another parallel loop
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n parallel {
    sched.for j < i parallel {}
  }
}

// -----

// CHECK: error: cannot run loop `r` in parallel: block `sum` accumulates in memory that tasks share
// CHECK: cascade the loop first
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

// CHECK: error: cannot run loop `c` in parallel: tasks share %t, and its initial value would still matter
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> () {
  %t = sched.alloc init f32[5.0] : !loop.buffer<f32[4]>
  sched.for c < 4 parallel {
    sched.block sum {
      %v = sched.load %x[c] : f32
      sched.reduce add %v into %t[c]
    }
  }
}

// -----

// CHECK: error: cannot run loop `c` in parallel: tasks share %t, and its initial value would still matter
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> () {
  %t = sched.alloc init f32[0.0] : !loop.buffer<f32[4]>
  sched.for c < 2 parallel {
    sched.block sum {
      %v = sched.load %x[c] : f32
      sched.reduce add %v into %t[c]
    }
  }
}

// -----

// CHECK: error: cannot run loop `c` in parallel: tasks share %t, and two blocks write it
sched.kernel @k(%x: !loop.buffer<f32[8]>) -> () {
  %t = sched.alloc : !loop.buffer<f32[8]>
  sched.block before {
    %v = sched.load %x[0] : f32
    sched.store %v, %t[0]
  }
  sched.for c < 8 parallel {
    sched.block within {
      %v = sched.load %x[c] : f32
      sched.store %v, %t[c]
    }
  }
}

// -----

// CHECK: error: loop `i` is bound to threadIdx.x, but the target is a CPU
// CHECK: compile it for cuda
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < 8 threadIdx.x 32 {}
}

// -----

// CHECK: error: cannot run loop `j` on threads: loop `i` has given threadIdx.x 32 threads, not 8
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
    sched.for i < 8 threadIdx.x 32 {}
    sched.for j < 8 threadIdx.x 8 {}
  }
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

// CHECK: error: cannot run loop `j` in parallel: a kernel has one nest of parallel loops, and they are outermost
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
    %t = sched.alloc : !loop.buffer<f32[8]>
    sched.for i < n {
      sched.for j < 8 parallel {
        sched.block copy {
          %v = sched.load %x[i] : f32
          sched.store %v, %t[j]
        }
      }
    }
  }
}
