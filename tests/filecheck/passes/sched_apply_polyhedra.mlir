// RUN: cinn-opt %s -p sched-apply --split-input-file --verify-diagnostics | filecheck %s

// A loop that moves out past a statement leaves it a copy of the loop, and the accumulator gets an axis.
// CHECK: %s = sched.alloc init f32[0.0] : !loop.buffer<f32[8]>
// CHECK-NEXT: sched.for r < 5 {
// CHECK-NEXT: sched.for i < 8 {
// CHECK: sched.reduce add %v into %s[i]
// CHECK: sched.for i1 < 8 {
// CHECK: sched.load %s[i1]
sched.kernel @k(%x: !loop.buffer<f32[8, 5]>) -> (%y: !loop.buffer<f32[8]>) {
  sched.for i < 8 {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < 5 {
      sched.block sum {
        %v = sched.load %x[i, r] : f32
        sched.reduce add %v into %s[]
      }
    }
    sched.block result {
      %v = sched.load %s[] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %r = sched.get_loop r
  %i = sched.get_loop i
  sched.reorder %r, %i
}

// -----

// Tiles, with ragged edges.
// CHECK: sched.for io < (n + 3) floordiv 4 {
// CHECK-NEXT: sched.for jo < (n + 7) floordiv 8 {
// CHECK-NEXT: sched.for ii < min(4, n - io * 4) {
// CHECK-NEXT: sched.for ji < min(8, n - jo * 8) {
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < n {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %io, %jo, %ii, %ji = sched.tile %i, %j by [4, 8]
}

// -----

// A lower triangle by columns starts at the diagonal.
// CHECK: sched.for j < n {
// CHECK-NEXT: sched.for i < n - j from (j) {
// CHECK: sched.load %x[i + j, j]
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < i + 1 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %j = sched.get_loop j
  %i = sched.get_loop i
  sched.reorder %j, %i
}

// -----

// Skewing alone changes only where a loop is said to start.
// CHECK: sched.for j < n from (i * 2) {
// CHECK: sched.load %x[i, j]
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < n {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  sched.skew %i, %j by (2)
}

// -----

// Skewed and reordered, the outer loop runs over diagonals.
// CHECK: sched.for j < n * 2 - 1 {
// CHECK-NEXT: sched.for i < min({{.*}}) from (max(0, j + 1 - n)) {
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < n {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  sched.skew %i, %j by (1)
  sched.reorder %j, %i
}

// -----

// The tiles of a skewed loop start at multiples of the factor.
// CHECK: sched.for jo < {{.*}} from (i floordiv 4) {
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < n {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  sched.skew %i, %j by (1)
  %jo, %ji = sched.split %j by (4)
}

// -----

// The ranges of these indices overlap, but one is even and the other odd.
// CHECK: sched.for i < n parallel {
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n * 4]>) {
  sched.for e < n {
    sched.block clear {
      %v = sched.load %x[e] : f32
      sched.store %v, %y[e]
    }
  }
  sched.for i < n {
    sched.block odd {
      %v = sched.load %y[i * 2] : f32
      sched.store %v, %y[i * 4 + 1]
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  sched.parallel %i
}

// -----

// The accumulators are set by a block, and no longer by their allocation.
// CHECK: %s = sched.alloc : !loop.buffer<f32[8]>
// CHECK-NEXT: sched.for i1 < 8 {
// CHECK-NEXT: sched.block sum.init {
// CHECK: sched.store %{{.*}}, %s[i1]
// CHECK: sched.for i < 8 {
sched.kernel @k(%x: !loop.buffer<f32[8, 5]>) -> (%y: !loop.buffer<f32[8]>) {
  sched.for i < 8 {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < 5 {
      sched.block sum {
        %v = sched.load %x[i, r] : f32
        sched.reduce add %v into %s[]
      }
    }
    sched.block result {
      %v = sched.load %s[] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %sum = sched.get_block sum
  %i = sched.get_loop i
  %init = sched.decompose_reduction %sum at %i
}

// -----

// CHECK: error: cannot skew loop `j` by n times `i`: the factor must be a number
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < n {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  sched.skew %i, %j by (n)
}

// -----

// CHECK: error: cannot tile loops `i` and `j`: the first must be around the second, and each needs a factor
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < n {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %io, %jo, %ii, %ji = sched.tile %i, %j by [4]
}

// -----

// A mark that is written in the IR is checked too.
// CHECK: error: cannot run loop `j` in parallel: iterations j=0 and j=1 of block `last` both write y[0], where n=2
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[1]>) {
  sched.for j < n parallel {
    sched.block last {
      %v = sched.load %x[j] : f32
      sched.store %v, %y[0]
    }
  }
}

// -----

// CHECK: error: cannot vectorize loop `i` with 8 lanes: the extent i + 1 of loop `j` depends on i
sched.kernel @k(%x: !loop.buffer<f32[8, 8]>) -> (%y: !loop.buffer<f32[8, 8]>) {
  sched.for i < 8 vector 8 {
    sched.for j < i + 1 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}

// -----

// At n = 1 both extents are negative, and their product is not.
// CHECK: sched.for i1 < {{.*}}max(0, n - 2)
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n - 2 {
    sched.for j < n - 2 {}
  }
}
sched.script @k {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %ij = sched.fuse %i, %j
}

// -----

// A temporary for a loop whose extent may be negative is empty then.
// CHECK: %s = sched.alloc init f32[0.0] : !loop.buffer<f32[max(0, n - 2)]>
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> () {
  sched.for i < n - 2 {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < 3 {
      sched.block sum {
        %v = sched.load %x[i + r] : f32
        sched.reduce add %v into %s[]
      }
    }
  }
}
sched.script @k {
  %i = sched.get_loop i
  %r = sched.get_loop r
  sched.reorder %r, %i
}
