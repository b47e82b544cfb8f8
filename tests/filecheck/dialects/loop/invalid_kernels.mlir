// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The names, ops, stack and code of a whole kernel.

// CHECK: error: the symbol i is not defined here
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  loop.for i in 0 to 4 {}
  loop.prefetch %x[i]
}

// -----

// CHECK: error: loop.for defines t, but that name is already in use
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [t < 2] {
  loop.for t in 0 to 4 {}
}

// -----

// CHECK: error: lane.id differs from lane to lane, but loop.load needs one value here
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[lane.id] : f32
}

// -----

// CHECK: error: i has 2 lanes, but this loop.load has 4
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %i = loop.index (lane.id) : vector<2xi64>
  loop.let i = %i
  %v = loop.load %x[i] : vector<4xf32>
}

// -----

// CHECK: error: 18446744073709551616 does not fit in the 64 bits of an index
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  loop.prefetch %x[4294967296 * 4294967296]
}

// -----

// CHECK: error: cannot compile loop.launch in a kernel
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  loop.launch @k(%x)
}

// -----

// CHECK: error: cannot compile arith.divsi in a kernel
// CHECK: loop.apply has every NumPy function
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %i = loop.index (1) : i64
  %q = arith.divsi %i, %i : i64
}

// -----

// CHECK: error: a kernel can allocate only local and shared buffers, which have no offset
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %t = loop.alloc scratch : !loop.buffer<f32[4]>
}

// -----

// CHECK: error: the local buffers take 3145728 bytes, and the most is 2097152
// CHECK: make the large ones scratch
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  loop.for i in 0 to 3 unrolled {
    %t = loop.alloc local : !loop.buffer<u8[1024, 1024]>
  }
}

// -----

// CHECK: error: unrolling makes 10000 copies of this body, and the most is 4096
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  loop.for i in 0 to 100 unrolled {
    loop.for j in 0 to 100 unrolled {}
  }
}

// -----

// CHECK: error: cinn.stage is loop, but no loop.update_semaphore guards this loop.grid_reduce
builtin.module attributes {cinn.stage = "loop"} {
  loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [c < 4] {
    %s = loop.grid_reduce add %x[k] over [k < 4] : f32
  }
}

// -----

// CHECK: error: this sched.kernel is at the sched stage, in a module with ops of loop
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {}
sched.kernel @other() -> () {}

// -----

// CHECK: error: the symbol io is not defined here
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [io < n] attributes {bytes = #hlir<expr (io * 4)>} {}
