// RUN: cinn-opt %s --split-input-file -p sched-apply | filecheck %s

// The last tile is shorter.
// CHECK-LABEL: sched.kernel @split(
// CHECK-NEXT:  sched.for io < (n + 3) floordiv 4 {
// CHECK-NEXT:    sched.for ii < min(4, n - io * 4) {
// CHECK:             sched.load %x[io * 4 + ii]
// CHECK-NOT:   sched.script
sched.kernel @split(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @split {
  %i = sched.get_loop i
  %io, %ii = sched.split %i by (4)
}

// -----

// CHECK-LABEL: sched.kernel @split_evenly(
// CHECK-NEXT:  sched.for io < 3 {
// CHECK-NEXT:    sched.for ii < 4 {
sched.kernel @split_evenly(%x: !loop.buffer<f32[12]>) -> (%y: !loop.buffer<f32[12]>) {
  sched.for i < 12 {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @split_evenly {
  %i = sched.get_loop i
  %io, %ii = sched.split %i by (4)
}

// -----

// CHECK-LABEL: sched.kernel @fuse(
// CHECK-NEXT:  sched.for [[F:\w+]] < n * 8 {
// CHECK-NEXT:    sched.block copy
// CHECK-NEXT:      sched.load %x[[[F]] floordiv 8, [[F]] mod 8]
sched.kernel @fuse(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[n, 8]>) {
  sched.for i < n {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @fuse {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %ij = sched.fuse %i, %j
}

// -----

// CHECK-LABEL: sched.kernel @reorder(
// CHECK-NEXT:  sched.for j < 8 {
// CHECK-NEXT:    sched.for i < n {
// CHECK:             sched.load %x[i, j]
sched.kernel @reorder(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[n, 8]>) {
  sched.for i < n {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @reorder {
  %i = sched.get_loop i
  %j = sched.get_loop j
  sched.reorder %j, %i
}

// -----

// The accumulator gets an axis for the loop that leaves it.
// CHECK-LABEL: sched.kernel @sink(
// CHECK-NEXT:  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[8]>
// CHECK-NEXT:  sched.for r < n {
// CHECK-NEXT:    sched.for [[I:\w+]] < 8 {
// CHECK:             sched.reduce add %v into %s[[[I]]]
// CHECK:       sched.for [[J:\w+]] < 8 {
// CHECK-NEXT:    sched.block result
// CHECK-NEXT:      sched.load %s[[[J]]]
sched.kernel @sink(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[8]>) {
  sched.for i < 8 {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < n {
      sched.block sum {
        %v = sched.load %x[r, i] : f32
        sched.reduce add %v into %s[]
      }
    }
    sched.block result {
      %w = sched.load %s[] : f32
      sched.store %w, %y[i]
    }
  }
}
sched.script @sink {
  %i = sched.get_loop i
  sched.sink %i
}

// -----

// CHECK-LABEL: sched.kernel @marks(
// CHECK-NEXT:  sched.for i < n parallel {
// CHECK-NEXT:    sched.for jo < 2 unrolled {
// CHECK-NEXT:      sched.for ji < 4 vector 4 {
sched.kernel @marks(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[n, 8]>) {
  sched.for i < n {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @marks {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %jo, %ji = sched.split %j by (4)
  sched.parallel %i
  sched.unroll %jo
  sched.vectorize %ji lanes 4
}

// -----

// Each `b` gets an accumulator, and they are folded after the whole reduction.
// CHECK-LABEL: sched.kernel @rfactor(
// CHECK-NEXT:  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
// CHECK-NEXT:  %[[T:.*]] = sched.alloc init f32[0.0] : !loop.buffer<f32[8]>
// CHECK-NEXT:  sched.for a < n {
// CHECK:             sched.reduce add %v into %[[T]][b]
// CHECK:       sched.for [[B:\w+]] < 8 {
// CHECK-NEXT:    sched.block sum.fold
// CHECK-NEXT:      %[[P:.*]] = sched.load %[[T]][[[B]]]
// CHECK-NEXT:      sched.reduce add %[[P]] into %s[]
sched.kernel @rfactor(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for a < n {
    sched.for b < 8 {
      sched.block sum {
        %v = sched.load %x[a, b] : f32
        sched.reduce add %v into %s[]
      }
    }
  }
  sched.block result {
    %w = sched.load %s[] : f32
    sched.store %w, %y[]
  }
}
sched.script @rfactor {
  %b = sched.get_loop b
  sched.rfactor %b
}

// -----

// Each `a` starts a new accumulator, and folds it in at its end.
// CHECK-LABEL: sched.kernel @cascade(
// CHECK:       sched.for a < n {
// CHECK-NEXT:    %[[T:.*]] = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
// CHECK-NEXT:    sched.for b < 8 {
// CHECK:             sched.reduce add %v into %[[T]][]
// CHECK:         sched.block sum.fold
// CHECK-NEXT:      %[[P:.*]] = sched.load %[[T]][]
// CHECK-NEXT:      sched.reduce add %[[P]] into %s[]
// CHECK-NEXT:    }
// CHECK-NEXT:  }
// CHECK-NEXT:  sched.block result
sched.kernel @cascade(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[]>) {
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for a < n {
    sched.for b < 8 {
      sched.block sum {
        %v = sched.load %x[a, b] : f32
        sched.reduce add %v into %s[]
      }
    }
  }
  sched.block result {
    %w = sched.load %s[] : f32
    sched.store %w, %y[]
  }
}
sched.script @cascade {
  %a = sched.get_loop a
  sched.cascade %a
}

// -----

// One loop sums the samples, and a second their squared distances from the mean.
// CHECK-LABEL: sched.kernel @two_pass(
// CHECK-NOT:   sched.reduce variance
// CHECK:       sched.for r < 64 {
// CHECK:           sched.reduce add %v into %[[SUM:.*]][]
// CHECK:       sched.block var.mean
// CHECK:         sched.load %[[SUM]][]
// CHECK-NEXT:    arith.divf
// CHECK-NEXT:    sched.store %{{.*}}, %mean[]
// CHECK:       sched.for {{.*}} < 64 {
// CHECK-NEXT:    sched.block var.squares
// CHECK:           %[[D:.*]] = arith.subf
// CHECK-NEXT:      %[[SQUARE:.*]] = arith.mulf %[[D]], %[[D]]
// CHECK-NEXT:      sched.reduce add %[[SQUARE]] into %squares[]
sched.kernel @two_pass(%x: !loop.buffer<f32[64]>) -> (%y: !loop.buffer<f32[]>) {
  %count = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  %mean = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  %squares = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for r < 64 {
    sched.block var {
      %v = sched.load %x[r] : f32
      sched.reduce variance %v into %count, %mean, %squares[]
    }
  }
  sched.block result {
    %w = sched.load %squares[] : f32
    sched.store %w, %y[]
  }
}
sched.script @two_pass {
  %var = sched.get_block var
  sched.two_pass %var
}

// -----

// The buffer and its loop go, and the producer takes the reader's index.
// CHECK-LABEL: sched.kernel @compute_inline(
// CHECK-NEXT:  sched.for j < 8 {
// CHECK-NEXT:    sched.block reverse
// CHECK-NEXT:      %[[V:.*]] = sched.load %x[7 - j]
// CHECK-NEXT:      %[[E:.*]] = math.exp %[[V]]
// CHECK-NEXT:      sched.store %[[E]], %y[j]
sched.kernel @compute_inline(%x: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[8]>) {
  %t = sched.alloc : !loop.buffer<f32[8]>
  sched.for i < 8 {
    sched.block exp {
      %v = sched.load %x[i] : f32
      %e = math.exp %v : f32
      sched.store %e, %t[i]
    }
  }
  sched.for j < 8 {
    sched.block reverse {
      %w = sched.load %t[7 - j] : f32
      sched.store %w, %y[j]
    }
  }
}
sched.script @compute_inline {
  %exp = sched.get_block exp
  sched.compute_inline %exp
}

// -----

// The layout gives the axes of the copy, so this one transposes.
// CHECK-LABEL: sched.kernel @cache_read(
// CHECK-NEXT:  %[[CACHE:.*]] = sched.alloc : !loop.buffer<f32[8, 4]>
// CHECK-NEXT:  sched.for [[J:\w+]] < 8 {
// CHECK-NEXT:    sched.for [[I:\w+]] < 4 {
// CHECK-NEXT:      sched.block copy.cache
// CHECK-NEXT:        %[[V:.*]] = sched.load %x[[[I]], [[J]]]
// CHECK-NEXT:        sched.store %[[V]], %[[CACHE]][[[J]], [[I]]]
// CHECK:       sched.block copy {
// CHECK-NEXT:    sched.load %[[CACHE]][j, i]
sched.kernel @cache_read(%x: !loop.buffer<f32[4, 8]>) -> (%y: !loop.buffer<f32[4, 8]>) {
  sched.for i < 4 {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @cache_read {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %copy = sched.get_block copy
  %cache = sched.cache_read %copy load 0 layout [%j, %i]
}

// -----

// A second load of the same elements shares the copy, and a load of others gets its own.
// CHECK-LABEL: sched.kernel @shared_cache(
// CHECK-NEXT:  %[[CACHE:.*]] = sched.alloc : !loop.buffer<f32[8]>
// CHECK:       sched.block first {
// CHECK-NEXT:    sched.load %[[CACHE]][i]
// CHECK:       %[[OTHER:.*]] = sched.alloc : !loop.buffer<f32[8]>
// CHECK:       sched.block second {
// CHECK-NEXT:    sched.load %[[CACHE]][j]
// CHECK-NEXT:    sched.load %[[OTHER]][j]
sched.kernel @shared_cache(%x: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[8]>, %z: !loop.buffer<f32[8]>) {
  sched.for i < 8 {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
  sched.for j < 8 {
    sched.block second {
      %a = sched.load %x[j] : f32
      %b = sched.load %x[7 - j] : f32
      %c = arith.addf %a, %b : f32
      sched.store %c, %z[j]
    }
  }
}
sched.script @shared_cache {
  %i = sched.get_loop i
  %j = sched.get_loop j
  %first = sched.get_block first
  %second = sched.get_block second
  %0 = sched.cache_read %first load 0 layout [%i]
  %1 = sched.cache_read %second load 1 layout [%j]
  %2 = sched.cache_read %second load 0 layout [%j]
}

// -----

// The block stores to a temporary, which is copied out after the loops of the layout.
// CHECK-LABEL: sched.kernel @cache_write(
// CHECK-NEXT:  sched.for i < 4 {
// CHECK-NEXT:    %[[CACHE:.*]] = sched.alloc : !loop.buffer<f32[8]>
// CHECK:             sched.store %v, %[[CACHE]][j]
// CHECK:         sched.for [[J:\w+]] < 8 {
// CHECK-NEXT:      sched.block copy.cache
// CHECK-NEXT:        %[[V:.*]] = sched.load %[[CACHE]][[[J]]]
// CHECK-NEXT:        sched.store %[[V]], %y[i, [[J]]]
sched.kernel @cache_write(%x: !loop.buffer<f32[4, 8]>) -> (%y: !loop.buffer<f32[4, 8]>) {
  sched.for i < 4 {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @cache_write {
  %j = sched.get_loop j
  %copy = sched.get_block copy
  %cache = sched.cache_write %copy layout [%j]
}

// -----

// CHECK-LABEL: sched.kernel @prefetch_and_stream(
// CHECK-NEXT:  sched.for i < n {
// CHECK-NEXT:    sched.touch %x[i + 1, 0]
// CHECK-NEXT:    sched.for j < 8 {
// CHECK:             sched.store streaming %v, %y[i, j]
sched.kernel @prefetch_and_stream(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[n, 8]>) {
  sched.for i < n {
    sched.for j < 8 {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
sched.script @prefetch_and_stream {
  %i = sched.get_loop i
  sched.prefetch %i input 0 [i + 1, 0]
  %copy = sched.get_block copy
  sched.stream_store %copy
}

// -----

// Each script makes a copy of the kernel, which may assume its `when` and that the earlier ones failed.
// CHECK-LABEL: sched.kernel @buckets(
// CHECK-SAME:  when [n < 9]
// CHECK-NEXT:  sched.for i < n vector 8 {
// CHECK:       sched.kernel @[[REST:.*]]({{.*}}) -> ({{.*}}) when [n >= 9]
// CHECK-NEXT:  sched.for i < n parallel {
// CHECK:       sched.call [@buckets, @[[REST]]](%x)
sched.kernel @buckets(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
sched.script @buckets when [n <= 8] {
  %i = sched.get_loop i
  sched.vectorize %i lanes 8
}
sched.script @buckets {
  %i = sched.get_loop i
  sched.parallel %i
}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@buckets](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// A statement beside a parallel loop may store to a part of the output that the loop leaves alone.
// CHECK-LABEL: sched.kernel @apart(
// CHECK:       sched.for i < 7 parallel {
sched.kernel @apart(%x: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[8]>) {
  sched.block first {
    %v = sched.load %x[0] : f32
    sched.store %v, %y[0]
  }
  sched.for i < 7 {
    sched.block rest {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i + 1]
    }
  }
}
sched.script @apart {
  %i = sched.get_loop i
  sched.parallel %i
}
