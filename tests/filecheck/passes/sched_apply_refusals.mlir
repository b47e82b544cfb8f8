// RUN: cinn-opt %s -p sched-apply --split-input-file --verify-diagnostics | filecheck %s

// A step that is not legal names its cause. Where only the loops matter, they are empty.

// CHECK: error: there is no kernel @k to schedule
sched.script @k {}

// -----

// CHECK: error: the last script of @k has a `when`, so some calls would have no bucket
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k when [n < 8] {}

// -----

// CHECK: error: @k has no loop `j`
// CHECK: it has i
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %j = sched.get_loop j
}

// -----

// CHECK: error: @k has no block `other`
// CHECK: it has copy
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %other = sched.get_block other
}

// -----

// CHECK: error: an earlier step replaced what %i stood for
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  %io, %ii = sched.split %i by (4)
  sched.parallel %i
}

// -----

// CHECK: error: cannot split loop `i` by 0: a factor is at least 1, and uses only the kernel's symbols
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  %io, %ii = sched.split %i by (0)
}

// -----

// CHECK: error: cannot split loop `i` by 9223372036854775807: no array is that long, and its offsets would overflow
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  %io, %ii = sched.split %i by (9223372036854775807)
}

// -----

// CHECK: error: cannot split loop `i` by 4: loop `i` is already parallel
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.parallel %i
  %io, %ii = sched.split %i by (4)
}

// -----

// CHECK: error: cannot fuse loops `i` and `j`: `j` is not the whole body of `i`
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {
    sched.for j < 4 {}
    sched.for k < 4 {}
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %ij = sched.fuse %i, %j
}

// -----

// CHECK: error: cannot fuse loops `i` and `r`: a block reduces over one of them and not the other
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[4]>
  sched.for i < 4 {
    sched.for r < n {
      sched.block sum {
        %v = sched.load %x[r] : f32
        sched.reduce add %v into %s[i]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %r = sched.get_loop r
  %ir = sched.fuse %i, %r
}

// -----

// CHECK: error: cannot sink loop `i`: iteration i=0 of block `carry` writes y[0], and then iteration i=1 of block `carry` reads it, where n=2
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block carry {
      %v = sched.load %y[i - 1] where [i > 0] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.sink %i
}

// -----

// CHECK: error: cannot run loop `r` in parallel: iterations r=0 and r=1 of block `sum` both write s, where n=2
// CHECK: factorise the reduction first, with cascade and rfactor
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for r < n {
    sched.block sum {
      %v = sched.load %x[r] : f32
      sched.reduce add %v into %s[]
    }
  }
}
sched.script @k {
  %r = sched.get_loop r
  sched.parallel %r
}

// -----

// CHECK: error: cannot unroll loop `i`: its extent n may be more than 256
// CHECK: split it first
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.unroll %i
}

// -----

// CHECK: error: cannot vectorize loop `i` with 8 lanes: its extent n may be more than 8
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.vectorize %i lanes 8
}

// -----

// CHECK: error: cannot vectorize loop `r` with 6 lanes: there are 2 to 512 lanes, and a power of two in a reduction
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for r < n {
    sched.block sum {
      %v = sched.load %x[r] : f32
      sched.reduce add %v into %s[]
    }
  }
}
sched.script @k {
  %r = sched.get_loop r
  sched.vectorize %r lanes 6
}

// -----

// CHECK: error: cannot vectorize loop `i` with 4 lanes: loop `j` in the same nest is a vector already
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < 4 {
    sched.for j < 4 vector 4 {}
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.vectorize %i lanes 4
}

// -----

// CHECK: error: cannot rfactor loop `i`: no block reduces over it
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.rfactor %i
}

// -----

// CHECK: error: cannot cascade loop `i`: no block reduces over it
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.cascade %i
}

// -----

// CHECK: error: cannot take two passes for block `sum`: it is not a variance of samples
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for r < n {
    sched.block sum {
      %v = sched.load %x[r] : f32
      sched.reduce add %v into %s[]
    }
  }
}
sched.script @k {
  %sum = sched.get_block sum
  sched.two_pass %sum
}

// -----

// CHECK: error: cannot inline block `copy`: it does not store to a temporary buffer
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %copy = sched.get_block copy
  sched.compute_inline %copy
}

// -----

// CHECK: error: cannot inline block `copy`: its index [7 - i] is not just the variables of its loops
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  %t = sched.alloc : !loop.buffer<f32[8]>
  sched.for i < 8 {
    sched.block copy {
      %v = sched.load %x[0] : f32
      sched.store %v, %t[7 - i]
    }
  }
}
sched.script @k {
  %copy = sched.get_block copy
  sched.compute_inline %copy
}

// -----

// CHECK: error: cannot cache load 1 of block `copy`: it has 1 load
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %copy = sched.get_block copy
  %c = sched.cache_read %copy load 1 layout [%i]
}

// -----

// CHECK: error: cannot cache load 0 of block `copy`: what it reads changes with `j`, which is within `i` and not in the layout
sched.kernel @k(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[n, 8]>) {
  sched.for i < n {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %copy = sched.get_block copy
  %c = sched.cache_read %copy load 0 layout [%i]
}

// -----

// CHECK: error: cannot cache the result of block `copy`: the layout must be the innermost spatial loops around the block
sched.kernel @k(%x: !loop.buffer<f32[4, 8]>) -> (%y: !loop.buffer<f32[4, 8]>) {
  sched.for i < 4 {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %copy = sched.get_block copy
  %c = sched.cache_write %copy layout [%i]
}

// -----

// CHECK: error: cannot prefetch: the kernel has no input 0 of rank 2
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.prefetch %i input 0 [i, 0]
}

// -----

// CHECK: error: cannot prefetch [j] in loop `i`: j is not defined there
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {
    sched.for j < 4 {}
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.prefetch %i input 0 [j]
}

// -----

// CHECK: error: cannot prefetch [zz] in loop `i`: zz is not defined there
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n {}
}
sched.script @k {
  %i = sched.get_loop i
  sched.prefetch %i input 0 [zz]
}

// -----

// CHECK: error: cannot stream block `sum`: it does not store to an output
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for r < n {
    sched.block sum {
      %v = sched.load %x[r] : f32
      sched.reduce add %v into %s[]
    }
  }
}
sched.script @k {
  %sum = sched.get_block sum
  sched.stream_store %sum
}

// -----

// A running sum is read before the reduction ends, so its accumulator cannot be folded afterwards.
// CHECK: error: cannot rfactor loop `j`: something else in loop `i` uses the accumulator of block `sum`
sched.kernel @k(%x: !loop.buffer<f32[4, 8]>) -> (%y: !loop.buffer<f32[4]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for i < 4 {
    sched.for j < 8 {
      sched.block sum {
        %v = sched.load %x[i, j] : f32
        sched.reduce add %v into %s[]
      }
    }
    sched.block so_far {
      %w = sched.load %s[] : f32
      sched.store %w, %y[i]
    }
  }
}
sched.script @k {
  %j = sched.get_loop j
  sched.rfactor %j
}

// -----

// CHECK: error: cannot bound the extent n floordiv (i + 1) of loop `j`
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n * 2 {
    sched.for j < n floordiv (i + 1) {
      %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    }
  }
}
sched.script @k {
  %j = sched.get_loop j
  sched.sink %j
}
