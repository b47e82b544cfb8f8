// RUN: cinn-opt %s -p sched-apply --split-input-file --verify-diagnostics | filecheck %s

// Each tile computes the elements that it reads, with one more than it writes.
// CHECK: sched.for jo <
// CHECK-NEXT: %t = sched.alloc : !loop.buffer<f32[9]>
// CHECK-NEXT: sched.for i < min(9, n + 1 - jo * 8) {
// CHECK: sched.load %x[jo * 8 + i]
// CHECK-NEXT: sched.store %v, %t[i]
// CHECK: sched.load %t[ji]
// CHECK-NEXT: sched.load %t[ji + 1]
sched.kernel @k(%x: !loop.buffer<f32[n + 1]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n + 1]>
  sched.for i < n + 1 {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %a = sched.load %t[j] : f32
      %b = sched.load %t[j + 1] : f32
      %v = arith.addf %a, %b : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %j = sched.get_loop j
  %jo, %ji = sched.split %j by (8)
  %first = sched.get_block first
  sched.compute_at %first at %jo
}

// -----

// A reader follows the loop that feeds it, backwards here, and the temporary becomes a scalar.
// CHECK: sched.for i < n {
// CHECK-NEXT: %t = sched.alloc : !loop.buffer<f32[]>
// CHECK: sched.block second
// CHECK: sched.store %{{.*}}, %y[n - i - 1]
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[n - 1 - j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %second = sched.get_block second
  %i = sched.get_loop i
  sched.reverse_compute_at %second at %i
}

// -----

// Inlined, it is a part of the first block.
// CHECK: sched.kernel @k
// CHECK-NEXT: sched.for i < n {
// CHECK-NEXT: sched.block first {
// CHECK-NEXT: %v = sched.load %x[i]
// CHECK-NEXT: sched.store %v, %y[i]
// CHECK-NOT: sched.block
// CHECK: // --{{-}}--
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %second = sched.get_block second
  sched.reverse_compute_inline %second
}

// -----

// A load that is inlined under a condition reads only where that holds.
// CHECK: sched.load %x[j - 1] where [j >= 1]
// CHECK: loop.holds [j >= 1]
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[j - 1] where [j >= 1] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  sched.compute_inline %first
}

// -----

// A copy of a whole buffer, cut down to one tile.
// CHECK: sched.for jo <
// CHECK-NEXT: %[[COPY:.*]] = sched.alloc in shared : !loop.buffer<f32[8]>
// CHECK: sched.load %[[COPY]][ji]
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for j < n {
    sched.block copy {
      %v = sched.load %x[j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %j = sched.get_loop j
  %jo, %ji = sched.split %j by (8)
  %copy = sched.get_block copy
  %cache = sched.cache_read %copy load 0 in shared
  sched.compute_at %cache at %jo
}

// -----

// A reduction accumulates in its cache, and the copy folds.
// CHECK: %[[CACHE:.*]] = sched.alloc in local init f32[0.0]
// CHECK: sched.reduce add %v into %[[CACHE]][]
// CHECK: sched.block sum.fold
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
  %cache = sched.cache_write %sum in local
}

// -----

// CHECK: error: cannot compute block `first` at loop `j`: that loop does not read t after it is complete
// CHECK: use reverse_compute_at
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %x[j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  %j = sched.get_loop j
  sched.compute_at %first at %j
}

// -----

// CHECK: error: cannot compute block `first` at loop `j`: nothing outside its own loops uses it
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    %t = sched.alloc : !loop.buffer<f32[]>
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %x[j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  %j = sched.get_loop j
  sched.compute_at %first at %j
}

// -----

// CHECK: error: cannot compute block `first` at loop `j`: t outlives the loop that holds both
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for k < 2 {
    sched.for i < n {
      sched.block first {
        %v = sched.load %x[i] : f32
        sched.store %v, %t[i]
      }
    }
    sched.for j < n {
      sched.block second {
        %v = sched.load %t[j] : f32
        sched.store %v, %y[j]
      }
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  %j = sched.get_loop j
  sched.compute_at %first at %j
}

// -----

// The reader overwrites what the first block has still to read.
// CHECK: error: cannot compute block `first` at loop `j`: iteration i=0 of block `first` reads y[0],
// CHECK-SAME: and then iteration j=0 of block `second` writes it
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for e < n {
    sched.block fill {
      %v = sched.load %x[e] : f32
      sched.store %v, %y[e]
    }
  }
  sched.for i < n {
    sched.block first {
      %v = sched.load %y[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[n - 1 - j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  %j = sched.get_loop j
  sched.compute_at %first at %j
}

// -----

// CHECK: error: cannot inline block `first`: iteration i=0 of block `first` reads y[0],
// CHECK-SAME: and then iteration j=0 of block `second` writes it
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %y[i] where [i < 1] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[n - 1 - j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  sched.compute_inline %first
}

// -----

// CHECK: error: cannot inline block `first`: it leaves the initial value in a part of its buffer
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc init f32[1.0] : !loop.buffer<f32[n + 1]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[j + 1] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  sched.compute_inline %first
}

// -----

// CHECK: error: cannot inline block `second` into the block that feeds it:
// CHECK-SAME: block `between` comes between them, and writes what `first` reads
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for e < n {
    sched.block fill {
      %v = sched.load %x[e] : f32
      sched.store %v, %y[e]
    }
  }
  sched.for i < n {
    %t = sched.alloc : !loop.buffer<f32[]>
    sched.block first {
      %v = sched.load %y[i] : f32
      sched.store %v, %t[]
    }
    sched.block between {
      %v = sched.load %x[0] : f32
      sched.store %v, %y[i]
    }
    sched.block second {
      %v = sched.load %t[] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %second = sched.get_block second
  sched.reverse_compute_inline %second
}

// -----

// CHECK: a temporary is in local, shared, scratch, not global
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc in global : !loop.buffer<f32[n]>
}

// -----

// The reader runs ahead of the writer, and sees the initial value.
// CHECK: error: cannot inline block `first`: iteration i=0 of block `second` reads t[1],
// CHECK-SAME: and then iteration i=1 of block `first` writes it
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc init f32[1.0] : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
    sched.block second {
      %v = sched.load %t[i + 1] where [i + 1 < n] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @k {
  %first = sched.get_block first
  sched.compute_inline %first
}

// -----

// A copy that leaves a loop which may be empty reads only what exists.
// CHECK: sched.block copy.cache {
// CHECK-NEXT: sched.load %x[j1, n - 1] where [n >= 1]
sched.kernel @k(%x: !loop.buffer<f32[3, n]>) -> (%y: !loop.buffer<f32[3, n]>) {
  sched.for j < 3 {
    sched.for i < n {
      sched.block copy {
        %v = sched.load %x[j, n - 1] : f32
        sched.store %v, %y[j, i]
      }
    }
  }
}
sched.script @k {
  %copy = sched.get_block copy
  %j = sched.get_loop j
  %cache = sched.cache_read %copy load 0 layout [%j]
}

// -----

// CHECK: error: cannot inline block `second` into the block that feeds it: both call a loaded index at
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {
  %t = sched.alloc : !loop.buffer<f32[]>
  sched.block first {
    %one = arith.constant 1 : i64
    loop.let at = %one
    %v = sched.load %x[at] : f32
    sched.store %v, %t[]
  }
  sched.block second {
    %two = arith.constant 2 : i64
    loop.let at = %two
    %v = sched.load %t[] : f32
    sched.store %v, %y[at]
  }
}
sched.script @k {
  %second = sched.get_block second
  sched.reverse_compute_inline %second
}
