// RUN: cinn-opt %s -p sched-auto | filecheck %s
// The scripts replay, and what they make is valid to the end of the pipeline.
// RUN: cinn-opt %s -p sched-auto | cinn-opt -p sched-apply,convert-sched-to-loop

// These check the shape of each script. Factors and lanes are tuned, so any will do.

builtin.module attributes {cinn.target = {vector_bytes = 32}} {
  // S: contiguous axes merge, and are then cut into tasks and vectors.
  // CHECK-LABEL: sched.script @s {
  // CHECK:       %[[ALL:\w+]] = sched.fuse %i, %j
  // CHECK:       %[[TASK:\w+]], %[[TILE:\w+]] = sched.split %[[ALL]] by
  // CHECK:       sched.parallel %[[TASK]]
  // CHECK:       %[[LANE:\w+]] = sched.split %[[TILE]] by
  // CHECK:       sched.vectorize %[[LANE]] lanes
  sched.kernel @s(%x: !loop.buffer<f32[1000, 300]>) -> (%y: !loop.buffer<f32[1000, 300]>) {
    sched.for i < 1000 {
      sched.for j < 300 {
        sched.block copy {
          %v = sched.load %x[i, j] : f32
          sched.store %v, %y[i, j]
        }
      }
    }
  }

  // Too little work to wake a thread, or to leave the cache.
  // CHECK-LABEL: sched.script @tiny {
  // CHECK-NOT:   sched.{{parallel|stream_store}}
  // CHECK:       sched.vectorize
  // CHECK-NOT:   sched.{{parallel|stream_store}}
  sched.kernel @tiny(%x: !loop.buffer<f32[64]>) -> (%y: !loop.buffer<f32[64]>) {
    sched.for i < 64 {
      sched.block copy {
        %v = sched.load %x[i] : f32
        sched.store %v, %y[i]
      }
    }
  }

  // Two tiny loops become one row, and several rows share a vector.
  // CHECK-LABEL: sched.script @doubled {
  // CHECK:       %[[ROW:\w+]] = sched.fuse %copies, %c
  // CHECK:       %[[GROUP:\w+]] = sched.fuse %{{\w+}}, %[[ROW]]
  // CHECK:       sched.vectorize %[[GROUP]] lanes
  sched.kernel @doubled(%x: !loop.buffer<u8[1000, 3]>) -> (%y: !loop.buffer<u8[1000, 2, 3]>) {
    sched.for i < 1000 {
      sched.for copies < 2 {
        sched.for c < 3 {
          sched.block copy {
            %v = sched.load %x[i, 2 - c] : i8
            sched.store %v, %y[i, copies, c]
          }
        }
      }
    }
  }

  // An output that cannot stay in the cache is streamed.
  // CHECK-LABEL: sched.script @large {
  // CHECK:       sched.stream_store %copy
  sched.kernel @large(%x: !loop.buffer<f32[100000000]>) -> (%y: !loop.buffer<f32[100000000]>) {
    sched.for i < 100000000 {
      sched.block copy {
        %v = sched.load %x[i] : f32
        sched.store %v, %y[i]
      }
    }
  }

  // SR: rows go to tasks, and each lane has its own accumulator.
  // CHECK-LABEL: sched.script @sr {
  // CHECK:       %[[TASK:\w+]], %{{\w+}} = sched.split %i by
  // CHECK:       sched.parallel %[[TASK]]
  // CHECK:       %[[LANE:\w+]] = sched.split %r by
  // CHECK:       sched.rfactor %[[LANE]]
  // CHECK:       sched.vectorize %[[LANE]] lanes
  sched.kernel @sr(%x: !loop.buffer<f32[4096, 512]>) -> (%y: !loop.buffer<f32[4096]>) {
    sched.for i < 4096 {
      %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r < 512 {
        sched.block sum {
          %v = sched.load %x[i, r] : f32
          sched.reduce add %v into %s[]
        }
      }
      sched.block result {
        %w = sched.load %s[] : f32
        sched.store %w, %y[i]
      }
    }
  }

  // RS, with few columns: vectors run across them, and the rows are reduced across tasks.
  // CHECK-LABEL: sched.script @rs {
  // CHECK:       sched.sink %i
  // CHECK:       %[[CHUNK:\w+]], %{{\w+}} = sched.split %r by
  // CHECK:       sched.cascade %[[CHUNK]]
  // CHECK:       sched.rfactor %[[CHUNK]]
  // CHECK:       sched.parallel %[[CHUNK]]
  // CHECK:       sched.vectorize %i{{\w*}} lanes
  sched.kernel @rs(%x: !loop.buffer<f32[100000, 64]>) -> (%y: !loop.buffer<f32[64]>) {
    sched.for i < 64 {
      %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r < 100000 {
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

  // SRS: the outer S gives the tasks and the inner S the lanes, so the reduction stays whole.
  // CHECK-LABEL: sched.script @srs {
  // CHECK:       sched.sink %j
  // CHECK:       sched.parallel %i
  // CHECK-NOT:   sched.rfactor
  // CHECK:       sched.vectorize %j{{\w*}} lanes
  sched.kernel @srs(%x: !loop.buffer<f32[256, 100, 128]>) -> (%y: !loop.buffer<f32[256, 128]>) {
    sched.for i < 256 {
      sched.for j < 128 {
        %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
        sched.for r < 100 {
          sched.block sum {
            %v = sched.load %x[i, r, j] : f32
            sched.reduce add %v into %s[]
          }
        }
        sched.block result {
          %w = sched.load %s[] : f32
          sched.store %w, %y[i, j]
        }
      }
    }
  }

  // R: partial sums for each task, a cascade to bound the rounding error, and then for each lane.
  // CHECK-LABEL: sched.script @r {
  // CHECK:       %[[CHUNK:\w+]], %{{\w+}} = sched.split %r by
  // CHECK:       sched.rfactor %[[CHUNK]]
  // CHECK:       sched.parallel %[[CHUNK]]
  // CHECK:       sched.cascade
  // CHECK:       sched.rfactor %[[LANE:\w+]]
  // CHECK:       sched.vectorize %[[LANE]] lanes
  sched.kernel @r(%x: !loop.buffer<f32[10000000]>) -> (%y: !loop.buffer<f32[]>) {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < 10000000 {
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

  // A transpose is tiled, and each tile of the input is packed in the order of the output.
  // CHECK-LABEL: sched.script @transpose {
  // CHECK:       %[[IO:\w+]], %[[II:\w+]] = sched.split %i by
  // CHECK:       %[[JO:\w+]], %[[JI:\w+]] = sched.split %j by
  // CHECK:       sched.reorder %[[IO]], %[[JO]], %[[II]], %[[JI]]
  // CHECK:       sched.cache_read %copy load 0 layout{{ ?}}[%[[II]], %[[JI]]]
  // CHECK:       sched.parallel
  // CHECK:       sched.vectorize %j{{\w*}} lanes
  sched.kernel @transpose(%x: !loop.buffer<f32[512, 512]>) -> (%y: !loop.buffer<f32[512, 512]>) {
    sched.for i < 512 {
      sched.for j < 512 {
        sched.block copy {
          %v = sched.load %x[j, i] : f32
          sched.store %v, %y[i, j]
        }
      }
    }
  }

  // A symbolic row length has buckets. Short rows are vectorised across, and middling ones along.
  // Long ones are also split among tasks.
  // CHECK:       sched.script @buckets when [m < {{[0-9]+}}] {
  // CHECK-NOT:     sched.rfactor
  // CHECK:         sched.vectorize %i{{\w*}} lanes
  // CHECK:       sched.script @buckets when [m < {{[0-9]+}}] {
  // CHECK:         sched.parallel %i
  // CHECK:         sched.vectorize %r{{\w*}} lanes
  // CHECK:       sched.script @buckets {
  // CHECK:         sched.parallel %r
  sched.kernel @buckets(%x: !loop.buffer<f32[n, m]>) -> (%y: !loop.buffer<f32[n]>) {
    sched.for i < n {
      %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r < m {
        sched.block sum {
          %v = sched.load %x[i, r] : f32
          sched.reduce add %v into %s[]
        }
      }
      sched.block result {
        %w = sched.load %s[] : f32
        sched.store %w, %y[i]
      }
    }
  }

  // SR with short rows: each lane is a row, so a tile of them is transposed on the way in.
  // CHECK-LABEL: sched.script @short_rows {
  // CHECK:       sched.sink
  // CHECK:       sched.cache_read %sum load 0 layout [%r, %{{\w+}}]
  // CHECK:       sched.unroll
  // CHECK-NOT:   sched.rfactor
  sched.kernel @short_rows(%x: !loop.buffer<f32[4096, 7]>) -> (%y: !loop.buffer<f32[4096]>) {
    sched.for i < 4096 {
      %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r < 7 {
        sched.block sum {
          %v = sched.load %x[i, r] : f32
          sched.reduce max %v into %s[]
        }
      }
      sched.block result {
        %w = sched.load %s[] : f32
        sched.store %w, %y[i]
      }
    }
  }

  // Short rows that nothing reduces along share a vector. The input is large, so it is prefetched.
  // CHECK-LABEL: sched.script @pixels {
  // CHECK:       sched.prefetch %j input 0 [i, j + {{[0-9]+}}]
  // CHECK:       %[[GROUP:\w+]] = sched.fuse %{{\w+}}, %j
  // CHECK:       sched.vectorize %[[GROUP]] lanes
  sched.kernel @pixels(%x: !loop.buffer<f32[400000, 3]>, %k: !loop.buffer<f32[3]>) -> (%y: !loop.buffer<f32[400000, 3]>) {
    sched.for i < 400000 {
      sched.for j < 3 {
        sched.block scale {
          %v = sched.load %x[i, j] : f32
          %w = sched.load %k[j] : f32
          %p = arith.mulf %v, %w : f32
          sched.store %p, %y[i, j]
        }
      }
    }
  }

  // Several long rows are folded in each pass over the sums, and the hardware prefetches them.
  // CHECK-LABEL: sched.script @long_rows {
  // CHECK-NOT:   sched.prefetch
  // CHECK:       sched.reorder %{{\w+}}, %[[GROUP:\w+]]
  // CHECK-NEXT:  sched.unroll %[[GROUP]]
  sched.kernel @long_rows(%x: !loop.buffer<f32[4096, 4096]>) -> (%y: !loop.buffer<f32[4096]>) {
    sched.for i < 4096 {
      %sum = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r < 4096 {
        sched.block sum {
          %v = sched.load %x[r, i] : f32
          sched.reduce add %v into %sum[]
        }
      }
      sched.block output {
        %v = sched.load %sum[] : f32
        sched.store %v, %y[i]
      }
    }
  }

  // A kernel that has a script keeps it, and one that has marks gets none.
  // CHECK-LABEL: sched.kernel @scripted(
  // CHECK:       sched.script @scripted {
  // CHECK-NEXT:  }
  // CHECK-NOT:   sched.script
  sched.kernel @scripted(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
    sched.for i < n {
      sched.block copy {
        %v = sched.load %x[i] : f32
        sched.store %v, %y[i]
      }
    }
  }
  sched.script @scripted {}
  sched.kernel @marked(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
    sched.for i < n parallel {
      sched.block copy {
        %v = sched.load %x[i] : f32
        sched.store %v, %y[i]
      }
    }
  }
}
