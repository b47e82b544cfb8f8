// RUN: cinn-opt %s -p convert-sched-to-loop | filecheck %s

builtin.module attributes {cinn.target = {vector_bytes = 32}} {
  // Full vectors run with no mask, and the tail is peeled.
  // CHECK-LABEL: loop.kernel @tail(
  // CHECK-NEXT:  loop.for io in 0 to 2 {
  // CHECK-NEXT:    %[[V:.*]] = loop.load %x[io * 4 + lane.id] : vector<4xf32>
  // CHECK-NEXT:    loop.store %[[V]], %y[io * 4 + lane.id]{{$}}
  // CHECK-NEXT:  }
  // CHECK-NEXT:  %[[TAIL:.*]] = loop.load %x[lane.id + 8] where [lane.id < 2] : vector<4xf32>
  // CHECK-NEXT:  loop.store %[[TAIL]], %y[lane.id + 8] where [lane.id < 2]
  sched.kernel @tail(%x: !loop.buffer<f32[10]>) -> (%y: !loop.buffer<f32[10]>) {
    sched.for io < 3 {
      sched.for ii < min(4, 10 - io * 4) vector 4 {
        sched.block copy {
          %v = sched.load %x[io * 4 + ii] : f32
          sched.store %v, %y[io * 4 + ii]
        }
      }
    }
  }

  // With a symbol, the tail is a loop of at most one iteration. Its masked store asks for a later line.
  // CHECK-LABEL: loop.kernel @symbolic_tail(
  // CHECK-NEXT:  loop.for io in 0 to n floordiv 4 {
  // CHECK-NOT:   where
  // CHECK:       loop.for io in n floordiv 4 to (n + 3) floordiv 4 {
  // CHECK-NEXT:    loop.load %x[io * 4 + lane.id] where [io * 4 + lane.id < n]
  // CHECK-NEXT:    loop.prefetch %y[io * 4 + 512]
  // CHECK-NEXT:    loop.store %{{.*}}, %y[io * 4 + lane.id] where [io * 4 + lane.id < n]
  sched.kernel @symbolic_tail(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
    sched.for io < (n + 3) floordiv 4 {
      sched.for ii < min(4, n - io * 4) vector 4 {
        sched.block copy {
          %v = sched.load %x[io * 4 + ii] : f32
          sched.store %v, %y[io * 4 + ii]
        }
      }
    }
  }

  // A streamed row that starts within a cache line has its first elements peeled, so that the rest is aligned.
  // CHECK-LABEL: loop.kernel @aligned(
  // CHECK:       loop.store %{{.*}}, %y[i * 101 + lane.id] where [lane.id < (-i * 101) mod 16]
  // CHECK:       loop.store streaming %{{.*}}, %y[{{.*}} mod 16){{.*}}]{{$}}
  sched.kernel @aligned(%x: !loop.buffer<f32[50, 101]>) -> (%y: !loop.buffer<f32[50, 101]>) {
    sched.for i < 50 {
      sched.for jo < 4 {
        sched.for ji < min(32, 101 - jo * 32) vector 32 {
          sched.block copy {
            %v = sched.load %x[i, jo * 32 + ji] : f32
            sched.store streaming %v, %y[i, jo * 32 + ji]
          }
        }
      }
    }
  }

  // Rows of a temporary are padded to whole vectors, and loaded as they were stored.
  // CHECK-LABEL: loop.kernel @interleaved(
  // CHECK:       loop.store %{{.*}}, %t[c * 4 + lane.id]{{$}}
  // CHECK:       %[[A:.*]] = loop.load %t[lane.id] : vector<4xf32>
  // CHECK-NEXT:  %[[B:.*]] = loop.load %t[lane.id + 4] : vector<4xf32>
  // CHECK-NEXT:  loop.shuffle %[[A]], %[[B]] lanes [0, 4, 1, 5, 2, 6,
  sched.kernel @interleaved(%x: !loop.buffer<f32[2, 3]>) -> (%y: !loop.buffer<f32[6]>) {
    %t = sched.alloc : !loop.buffer<f32[2, 3]>
    sched.for c < 2 unrolled {
      sched.for i < 3 vector 4 {
        sched.block plane {
          %v = sched.load %x[c, i] : f32
          sched.store %v, %t[c, i]
        }
      }
    }
    sched.for j < 6 vector 8 {
      sched.block pixels {
        %w = sched.load %t[j mod 2, j floordiv 2] : f32
        sched.store %w, %y[j]
      }
    }
  }

  // Parallel loops become the grid, and indices become row-major offsets.
  // CHECK-LABEL: loop.kernel @grid(
  // CHECK-SAME:  blocks [i < n, j < 4]
  // CHECK-NEXT:  loop.for k in 0 to 2 unrolled {
  // CHECK-NEXT:    loop.load %x[i * 8 + j * 2 + k] : f32
  sched.kernel @grid(%x: !loop.buffer<f32[n, 4, 2]>) -> (%y: !loop.buffer<f32[n, 4, 2]>) {
    sched.for i < n parallel {
      sched.for j < 4 parallel {
        sched.for k < 2 unrolled {
          sched.block copy {
            %v = sched.load %x[i, j, k] : f32
            sched.store %v, %y[i, j, k]
          }
        }
      }
    }
  }

  // A touch in a vector loop asks once for each cache line that the lanes cover.
  // CHECK-LABEL: loop.kernel @streams(
  // CHECK-NEXT:  loop.for i in 0 to n {
  // CHECK-NEXT:    loop.prefetch %x[i * 32 + 32]
  // CHECK-NEXT:    loop.prefetch %x[i * 32 + 48]
  // CHECK-NEXT:    %[[V:.*]] = loop.load %x[i * 32 + lane.id] : vector<32xf32>
  // CHECK-NEXT:    loop.store streaming %[[V]], %y[i * 32 + lane.id]
  sched.kernel @streams(%x: !loop.buffer<f32[n, 32]>) -> (%y: !loop.buffer<f32[n, 32]>) {
    sched.for i < n {
      sched.for j < 32 vector 32 {
        sched.touch %x[i + 1, j]
        sched.block copy {
          %v = sched.load %x[i, j] : f32
          sched.store streaming %v, %y[i, j]
        }
      }
    }
  }

  // A reduction over a vector loop folds the lanes, with the identity in the spare ones.
  // CHECK-LABEL: loop.kernel @lanes(
  // CHECK-NEXT:  %s = loop.alloc local
  // CHECK:       %[[V:.*]] = loop.load %x[lane.id] where [lane.id < 6] : vector<8xf32>
  // CHECK:       %[[USED:.*]] = loop.holds [lane.id < 6]
  // CHECK-NEXT:  %[[PADDED:.*]] = loop.apply where f32 %[[USED]], %[[V]],
  // CHECK-NEXT:  loop.reduce_lanes add f32 %[[PADDED]] : f32
  sched.kernel @lanes(%x: !loop.buffer<f32[6]>) -> (%y: !loop.buffer<f32[]>) {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < 6 vector 8 {
      sched.block sum {
        %v = sched.load %x[r] : f32
        sched.reduce add %v into %s[]
      }
    }
    sched.block result {
      %w = sched.load %s[] : f32
      sched.store %w, %y[]
    }
  }

  // What each task leaves in a shared temporary goes to scratch, and its fold becomes a grid reduce.
  // CHECK-LABEL: loop.kernel @cross_block(
  // CHECK-SAME:  %[[PARTIAL:\w+]]: !loop.buffer<f32[16]>) blocks [c < 16]
  // CHECK:       loop.for r in 0 to n {
  // CHECK:       loop.store %{{.*}}, %[[PARTIAL]][c]
  // CHECK-NEXT:  loop.grid_reduce add %[[PARTIAL]][k] over [k < 16] : f32
  // CHECK:       loop.store %{{.*}}, %y[0]
  sched.kernel @cross_block(%x: !loop.buffer<f32[16, n]>) -> (%y: !loop.buffer<f32[]>) {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    %t = sched.alloc init f32[0.0] : !loop.buffer<f32[16]>
    sched.for c < 16 parallel {
      %u = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r < n {
        sched.block sum {
          %v = sched.load %x[c, r] : f32
          sched.reduce add %v into %u[]
        }
      }
      sched.block leave {
        %a = sched.load %u[] : f32
        sched.reduce add %a into %t[c]
      }
    }
    sched.for k < 16 {
      sched.block fold {
        %b = sched.load %t[k] : f32
        sched.reduce add %b into %s[]
      }
    }
    sched.block result {
      %w = sched.load %s[] : f32
      sched.store %w, %y[]
    }
  }

  // A temporary that may not fit the stack is a slice of scratch for each task.
  // CHECK-LABEL: loop.kernel @large_temporary(
  // CHECK-SAME:  %[[ROWS:\w+]]: !loop.buffer<f32[n * 4]>) blocks [i < 4]
  // CHECK-NOT:   loop.alloc
  // CHECK:       loop.store %{{.*}}, %[[ROWS]][i * n + j]
  // CHECK:       loop.load %[[ROWS]][i * n + k]
  sched.kernel @large_temporary(%x: !loop.buffer<f32[4, n]>) -> (%y: !loop.buffer<f32[4, n]>) {
    sched.for i < 4 parallel {
      %row = sched.alloc : !loop.buffer<f32[n]>
      sched.for j < n {
        sched.block read {
          %v = sched.load %x[i, j] : f32
          sched.store %v, %row[j]
        }
      }
      sched.for k < n {
        sched.block write {
          %w = sched.load %row[k] : f32
          sched.store %w, %y[i, k]
        }
      }
    }
  }

  // Tensors become buffers: an output if it is returned, and else scratch. Several kernels become buckets.
  // CHECK-LABEL: func.func @main(%x: !loop.buffer<f32[n]>)
  // CHECK-NEXT:  hlir.require [n >= 1]
  // CHECK-NEXT:  %t = loop.alloc scratch : !loop.buffer<f32[n]>
  // CHECK-NEXT:  loop.launch @any(%x, %t)
  // CHECK-NEXT:  %y = loop.alloc output : !loop.buffer<f32[n]>
  // CHECK-NEXT:  loop.buckets {
  // CHECK-NEXT:    loop.launch @short(%t, %y) when [n < 9]
  // CHECK-NEXT:    loop.launch @any(%t, %y)
  // CHECK-NEXT:  }
  // CHECK-NEXT:  func.return %y
  sched.kernel @short(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) when [n < 9] {
    sched.for i < n {
      sched.block copy {
        %v = sched.load %x[i] : f32
        sched.store %v, %y[i]
      }
    }
  }
  sched.kernel @any(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
    sched.for i < n {
      sched.block copy {
        %v = sched.load %x[i] : f32
        sched.store %v, %y[i]
      }
    }
  }
  func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
    hlir.require [n > 0] else ValueError "empty"
    %t = sched.call [@any](%x) : !hlir.tensor<f32[n]>
    %y = sched.call [@short, @any](%t) : !hlir.tensor<f32[n]>
    func.return %y : !hlir.tensor<f32[n]>
  }
}
