// Kernels that tracing never makes. tests/random_scripts.py says what each computes.

!matrix = !loop.buffer<f64[n, m]>

// Each element of the temporary is read by another iteration than wrote it.
sched.kernel @reversed_temporary(%x: !matrix) -> (%y: !matrix) {
  sched.for i < n {
    %t = sched.alloc : !loop.buffer<f64[m]>
    sched.for j < m {
      sched.block a {
        %v = sched.load %x[i, j] : f64
        %w = arith.addf %v, %v : f64
        sched.store %w, %t[j]
      }
    }
    sched.for k < m {
      sched.block b {
        %v = sched.load %t[m - 1 - k] : f64
        %w = sched.load %x[i, k] : f64
        %p = arith.mulf %v, %w : f64
        sched.store %p, %y[i, k]
      }
    }
  }
}

// The output is written, read backwards, and written again.
sched.kernel @overwritten_output(%x: !matrix) -> (%y: !matrix) {
  sched.for i < n {
    sched.for j < m {
      sched.block a {
        %v = sched.load %x[i, j] : f64
        sched.store %v, %y[i, j]
      }
    }
    %top = sched.alloc init f64[-inf] : !loop.buffer<f64[]>
    sched.for r < m {
      sched.block b {
        %v = sched.load %y[i, m - 1 - r] : f64
        sched.reduce max %v into %top[]
      }
    }
    sched.for k < m {
      sched.block c {
        %v = sched.load %y[i, k] : f64
        %w = sched.load %top[] : f64
        %d = arith.subf %v, %w : f64
        sched.store %d, %y[i, k]
      }
    }
  }
}

// Each row needs the one before it, backwards.
sched.kernel @recurrence(%x: !matrix) -> (%y: !matrix) {
  %last = sched.alloc init f64[0.0] : !loop.buffer<f64[m]>
  sched.for i < n {
    sched.for j < m {
      sched.block a {
        %v = sched.load %last[m - 1 - j] : f64
        %w = sched.load %x[i, j] : f64
        %s = arith.addf %v, %w : f64
        sched.store %s, %y[i, j]
      }
    }
    sched.for k < m {
      sched.block b {
        %v = sched.load %y[i, k] : f64
        sched.store %v, %last[k]
      }
    }
  }
}

// An accumulator is read while it still grows.
sched.kernel @running_sums(%x: !matrix) -> (%y: !matrix) {
  %sums = sched.alloc init f64[0.0] : !loop.buffer<f64[m]>
  sched.for i < n {
    sched.for j < m {
      sched.block a {
        %v = sched.load %x[i, j] : f64
        sched.reduce add %v into %sums[j]
      }
    }
    sched.for k < m {
      sched.block b {
        %v = sched.load %sums[k] : f64
        sched.store %v, %y[i, k]
      }
    }
  }
}

// A scalar temporary needs no memory.
sched.kernel @first_column(%x: !matrix) -> (%y: !matrix) {
  sched.for i < n {
    %first = sched.alloc : !loop.buffer<f64[]>
    sched.block a {
      %v = sched.load %x[i, 0] : f64
      sched.store %v, %first[]
    }
    sched.for j < m {
      sched.block b {
        %v = sched.load %first[] : f64
        %w = sched.load %x[i, j] : f64
        %p = arith.mulf %v, %w : f64
        sched.store %p, %y[i, j]
      }
    }
  }
}

// The extent of a reduce loop grows with a spatial one.
sched.kernel @triangle(%x: !matrix) -> (%y: !matrix) {
  sched.for i < n {
    sched.for j < m {
      %top = sched.alloc init f64[-inf] : !loop.buffer<f64[]>
      sched.for r < j + 1 {
        sched.block a {
          %v = sched.load %x[i, r] : f64
          %c = arith.constant 9.0 : f64
          %d = arith.subf %v, %c : f64
          sched.reduce max %d into %top[]
        }
      }
      sched.block b {
        %v = sched.load %top[] : f64
        sched.store %v, %y[i, j]
      }
    }
  }
}

// The first row of the output is read by all the others.
sched.kernel @first_row(%x: !matrix) -> (%y: !matrix) {
  sched.for j < m {
    sched.block a {
      %v = sched.load %x[0, j] : f64
      sched.store %v, %y[0, j]
    }
  }
  sched.for i < n - 1 {
    sched.for k < m {
      sched.block b {
        %v = sched.load %y[0, k] : f64
        %w = sched.load %x[i + 1, k] : f64
        %s = arith.addf %v, %w : f64
        sched.store %s, %y[i + 1, k]
      }
    }
  }
}

// The data chooses the accumulator, so no loop is a reduce loop.
sched.kernel @histogram(%x: !matrix) -> (%y: !matrix) {
  sched.for i < n {
    %sums = sched.alloc init f64[0.0] : !loop.buffer<f64[2]>
    sched.for r < m {
      sched.block a {
        %v = sched.load %x[i, r] : f64
        %zero = arith.constant 0.0 : f64
        %positive = loop.apply greater f64 %v, %zero : i1
        %bin = loop.cast %positive from bool to i64 : i64
        loop.let at = %bin
        sched.reduce add %v into %sums[at mod 2]
      }
    }
    sched.for j < m {
      sched.block b {
        %w = sched.load %sums[j mod 2] : f64
        sched.store %w, %y[i, j]
      }
    }
  }
}

// Each point needs the new values above it and to its left, and the old one below.
sched.kernel @stencil_in_place(%x: !matrix) -> (%y: !matrix) {
  sched.for a < n {
    sched.for b < m {
      sched.block copy {
        %v = sched.load %x[a, b] : f64
        sched.store %v, %y[a, b]
      }
    }
  }
  sched.for t < 2 {
    sched.for i < n - 2 {
      sched.for j < m - 1 {
        sched.block relax {
          %up = sched.load %y[i, j + 1] : f64
          %left = sched.load %y[i + 1, j] : f64
          %down = sched.load %y[i + 2, j] : f64
          %sum = arith.addf %up, %left : f64
          %v = arith.subf %sum, %down : f64
          sched.store %v, %y[i + 1, j + 1]
        }
      }
    }
  }
}
