builtin.module attributes {cinn.target = {arch = "sm_90", multiprocessors = 132 : i64}, cinn.stage = "sched"} {
  sched.kernel @kernel0(%rows: !loop.buffer<f32[n, 8]>, %old: !loop.buffer<f32[1, 8]>) -> (%out: !loop.buffer<f32[1, 8]>) {
    sched.for i < 8 {
      sched.block output0 {
        %0 = sched.load %old[0, i] : f32
        %1 = sched.load %rows[n - t - 1, 7 - i] : f32
        %2 = loop.apply hypot f32 %0, %1 : f32
        sched.store %2, %out[0, i]
      }
    }
  }
  sched.script @kernel0 {
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (4)
    sched.vectorize %ii lanes 4
    sched.bind %io to threadIdx.x of 2
  }
  sched.kernel @kernel1(%x: !loop.buffer<f32[n, 8]>, %w: !loop.buffer<f32[8, 8]>) -> (%out: !loop.buffer<f32[n, 8]>) {
    sched.for i < n {
      sched.for i1 < 8 {
        %matmul = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
        sched.for r < 8 {
          sched.block matmul {
            %0 = sched.load %x[i, r] : f32
            %1 = sched.load %w[r, i1] : f32
            %2 = arith.mulf %0, %1 : f32
            sched.reduce add %2 into %matmul[]
          }
        }
        sched.block output0 {
          %3 = sched.load %matmul[] : f32
          sched.store %3, %out[i, i1]
        }
      }
    }
  }
  sched.script @kernel1 when [n < 33] {
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (4)
    %i1 = sched.get_loop i1
    %i1o, %i1i = sched.split %i1 by (8)
    %r = sched.get_loop r
    %ro, %ri = sched.split %r by (8)
    sched.reorder %io, %i1o, %ro, %ri, %ii, %i1i
    sched.pad %ii to 4
    %matmul = sched.get_block matmul
    %matmul_cache = sched.cache_read %matmul load 0 layout [%ri, %ii] in shared
    %ii2 = sched.get_loop ii2
    %ri1 = sched.get_loop ri1
    sched.reorder %ii2, %ri1
    %ri1o, %ri1i = sched.split %ri1 by (4)
    sched.vectorize %ri1i lanes 4
    %ii3 = sched.fuse %ii2, %ri1o
    %ii3o, %ii3i = sched.split %ii3 by (8)
    sched.bind %ii3o to threadIdx.y of 4
    sched.bind %ii3i to threadIdx.x of 8
    %matmul_cache1 = sched.cache_read %matmul load 0 layout [%ii]
    %ii4 = sched.get_loop ii4
    sched.bind %ii4 to threadIdx.y of 4
    %matmul_cache2 = sched.cache_read %matmul load 1 layout [%ri, %i1i] in shared
    %i1i2 = sched.get_loop i1i2
    %i1i2o, %i1i2i = sched.split %i1i2 by (4)
    sched.vectorize %i1i2i lanes 4
    %ri2 = sched.get_loop ri2
    %ri3 = sched.fuse %ri2, %i1i2o
    %ri3o, %ri3i = sched.split %ri3 by (8)
    sched.bind %ri3o to threadIdx.y of 4
    sched.bind %ri3i to threadIdx.x of 8
    %matmul_cache3 = sched.cache_read %matmul load 1 layout [%i1i]
    %i1i3 = sched.get_loop i1i3
    sched.bind %i1i3 to threadIdx.x of 8
    sched.bind %ii to threadIdx.y of 4
    sched.bind %i1i to threadIdx.x of 8
    %ii1 = sched.get_loop ii1
    sched.bind %ii1 to threadIdx.y of 4
    %i1i1 = sched.get_loop i1i1
    sched.bind %i1i1 to threadIdx.x of 8
    sched.unroll %ri
    sched.parallel %io
    sched.parallel %i1o
  }
  sched.script @kernel1 when [n < 1025] {
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (4)
    %i1 = sched.get_loop i1
    %i1o, %i1i = sched.split %i1 by (8)
    %r = sched.get_loop r
    %ro, %ri = sched.split %r by (8)
    sched.reorder %io, %i1o, %ro, %ri, %ii, %i1i
    sched.pad %ii to 4
    %matmul = sched.get_block matmul
    %matmul_cache = sched.cache_read %matmul load 0 layout [%ri, %ii] in shared
    %ii2 = sched.get_loop ii2
    %ri1 = sched.get_loop ri1
    sched.reorder %ii2, %ri1
    %ri1o, %ri1i = sched.split %ri1 by (4)
    sched.vectorize %ri1i lanes 4
    %ii3 = sched.fuse %ii2, %ri1o
    %ii3o, %ii3i = sched.split %ii3 by (8)
    sched.bind %ii3o to threadIdx.y of 4
    sched.bind %ii3i to threadIdx.x of 8
    %matmul_cache1 = sched.cache_read %matmul load 0 layout [%ii]
    %ii4 = sched.get_loop ii4
    sched.bind %ii4 to threadIdx.y of 4
    %matmul_cache2 = sched.cache_read %matmul load 1 layout [%ri, %i1i] in shared
    %i1i2 = sched.get_loop i1i2
    %i1i2o, %i1i2i = sched.split %i1i2 by (4)
    sched.vectorize %i1i2i lanes 4
    %ri2 = sched.get_loop ri2
    %ri3 = sched.fuse %ri2, %i1i2o
    %ri3o, %ri3i = sched.split %ri3 by (8)
    sched.bind %ri3o to threadIdx.y of 4
    sched.bind %ri3i to threadIdx.x of 8
    %matmul_cache3 = sched.cache_read %matmul load 1 layout [%i1i]
    %i1i3 = sched.get_loop i1i3
    sched.bind %i1i3 to threadIdx.x of 8
    sched.bind %ii to threadIdx.y of 4
    sched.bind %i1i to threadIdx.x of 8
    %ii1 = sched.get_loop ii1
    sched.bind %ii1 to threadIdx.y of 4
    %i1i1 = sched.get_loop i1i1
    sched.bind %i1i1 to threadIdx.x of 8
    sched.unroll %ri
    sched.parallel %io
    sched.parallel %i1o
  }
  sched.script @kernel1 {
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (32)
    %i1 = sched.get_loop i1
    %i1o, %i1i = sched.split %i1 by (8)
    %r = sched.get_loop r
    %ro, %ri = sched.split %r by (8)
    sched.reorder %io, %i1o, %ro, %ri, %ii, %i1i
    sched.pad %ii to 32
    %matmul = sched.get_block matmul
    %matmul_cache = sched.cache_read %matmul load 0 layout [%ri, %ii] in shared
    %ii2 = sched.get_loop ii2
    %ri1 = sched.get_loop ri1
    sched.reorder %ii2, %ri1
    %ri1o, %ri1i = sched.split %ri1 by (4)
    sched.vectorize %ri1i lanes 4
    %ii3 = sched.fuse %ii2, %ri1o
    %ii3o, %ii3i = sched.split %ii3 by (32)
    sched.unroll %ii3o
    %ii3io, %ii3ii = sched.split %ii3i by (4)
    sched.bind %ii3io to threadIdx.y of 8
    sched.bind %ii3ii to threadIdx.x of 4
    %matmul_cache1 = sched.cache_read %matmul load 0 layout [%ii]
    %ii4 = sched.get_loop ii4
    %ii4o, %ii4i = sched.split %ii4 by (4)
    sched.vectorize %ii4i lanes 4
    sched.bind %ii4o to threadIdx.y of 8
    %matmul_cache2 = sched.cache_read %matmul load 1 layout [%ri, %i1i] in shared
    %i1i2 = sched.get_loop i1i2
    %i1i2o, %i1i2i = sched.split %i1i2 by (4)
    sched.vectorize %i1i2i lanes 4
    %ri2 = sched.get_loop ri2
    %ri3 = sched.fuse %ri2, %i1i2o
    %ri3o, %ri3i = sched.split %ri3 by (4)
    sched.bind %ri3o to threadIdx.y of 8
    sched.bind %ri3i to threadIdx.x of 4
    %matmul_cache3 = sched.cache_read %matmul load 1 layout [%i1i]
    %i1i3 = sched.get_loop i1i3
    %i1i3o, %i1i3i = sched.split %i1i3 by (2)
    sched.vectorize %i1i3i lanes 2
    sched.bind %i1i3o to threadIdx.x of 4
    %iio, %iii = sched.split %ii by (4)
    sched.unroll %iii
    sched.bind %iio to threadIdx.y of 8
    %i1io, %i1ii = sched.split %i1i by (2)
    sched.vectorize %i1ii lanes 2
    sched.bind %i1io to threadIdx.x of 4
    %ii1 = sched.get_loop ii1
    %ii1o, %ii1i = sched.split %ii1 by (4)
    sched.unroll %ii1i
    sched.bind %ii1o to threadIdx.y of 8
    %i1i1 = sched.get_loop i1i1
    %i1i1o, %i1i1i = sched.split %i1i1 by (2)
    sched.vectorize %i1i1i lanes 2
    sched.bind %i1i1o to threadIdx.x of 4
    sched.unroll %ri
    sched.parallel %io
    sched.parallel %i1o
  }
  sched.kernel @kernel2(%product: !loop.buffer<f32[n, 8]>, %x: !loop.buffer<f32[n, 8]>) -> (%out: !loop.buffer<f32[n, 8]>, %out_1: !loop.buffer<i64[n]>, %out_2: !loop.buffer<f32[]>) {
    %variance = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    %variance_1 = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    %variance_2 = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < n {
      %max = sched.alloc init f32[-inf] : !loop.buffer<f32[]>
      %argmax = sched.alloc init f32[-inf] : !loop.buffer<f32[]>
      %argmax_1 = sched.alloc init i32[0] : !loop.buffer<i32[]>
      sched.for r1 < 8 {
        sched.block max {
          %0 = sched.load %product[r, r1] : f32
          sched.reduce max %0 into %max[]
        }
        sched.block argmax {
          %1 = sched.load %x[r, r1] : f32
          %2 = loop.index (r1) : i32
          sched.reduce argmax %1, %2 into %argmax, %argmax_1[]
        }
        sched.block variance {
          %3 = sched.load %x[r, r1] : f32
          sched.reduce variance %3 into %variance, %variance_1, %variance_2[]
        }
      }
      sched.block output1 {
        %4 = sched.load %argmax_1[] : i32
        %5 = loop.cast %4 from i32 to i64 : i64
        sched.store %5, %out_1[r]
      }
      %exp = sched.alloc : !loop.buffer<f32[8]>
      %sum = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r2 < 8 {
        sched.block exp {
          %6 = sched.load %product[r, r2] : f32
          %7 = sched.load %max[] : f32
          %8 = arith.subf %6, %7 : f32
          %9 = math.exp %8 : f32
          sched.store %9, %exp[r2]
        }
        sched.block sum {
          %10 = sched.load %exp[r2] : f32
          sched.reduce add %10 into %sum[]
        }
      }
      sched.for i < 8 {
        sched.block output0 {
          %11 = sched.load %exp[i] : f32
          %12 = sched.load %sum[] : f32
          %13 = arith.divf %11, %12 : f32
          sched.store %13, %out[r, i]
        }
      }
    }
    sched.block output2 {
      %14 = sched.load %variance_2[] : f32
      %15 = loop.index (max(0, n * 8 - 1)) : i64
      %16 = loop.cast %15 from i64 to f32 : f32
      %17 = arith.divf %14, %16 : f32
      sched.store %17, %out_2[]
    }
  }
  sched.script @kernel2 {
    %max = sched.get_block max
    %r1 = sched.get_loop r1
    %max_cache = sched.cache_read %max load 0 layout [%r1]
    %exp = sched.get_block exp
    %r2 = sched.get_loop r2
    %max_cache_1 = sched.cache_read %exp load 0 layout [%r2]
    %r3 = sched.get_loop r3
    %r3o, %r3i = sched.split %r3 by (4)
    sched.vectorize %r3i lanes 4
    %r1o, %r1i = sched.split %r1 by (4)
    sched.vectorize %r1i lanes 4
    %r2o, %r2i = sched.split %r2 by (4)
    sched.vectorize %r2i lanes 4
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (4)
    sched.vectorize %ii lanes 4
    %r = sched.get_loop r
    %ro, %ri = sched.split %r by (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)
    sched.cascade %ro
    sched.rfactor %ro
    sched.parallel %ro
    sched.bind %r3o to threadIdx.x of 2
    sched.bind %r1o to threadIdx.x of 2
    sched.cascade %r1o
    %variance = sched.get_block variance
    sched.two_pass %variance
    sched.bind %r2o to threadIdx.x of 2
    sched.bind %io to threadIdx.x of 2
    %rio, %rii = sched.split %ri by (128)
    sched.bind %rii to threadIdx.y of 128
    %rioo, %rioi = sched.split %rio by (256)
    sched.cascade %rioo
    sched.cascade %rii
    sched.rfactor %rii
    %rioio, %rioii = sched.split %rioi by (2)
    sched.unroll %rioii
  }
  sched.kernel @kernel3(%x: !loop.buffer<f32[n, 8]>, %picks: !loop.buffer<i64[n, 1]>) -> (%out: !loop.buffer<f32[n, 1]>) {
    sched.for i < n {
      sched.block output0 {
        %0 = sched.load %picks[i, 0] : i64
        %1 = arith.constant 0 : i64
        %2 = loop.index (8) : i64
        %3 = arith.addi %0, %2 : i64
        %4 = loop.apply less i64 %0, %1 : i1
        %5 = loop.apply where i64 %4, %3, %0 : i64
        %6 = loop.apply less u64 %5, %2 : i1
        loop.check %6 else IndexError "an index is out of bounds for an axis with size 8"
        %7 = loop.apply where i64 %6, %5, %1 : i64
        loop.let at.2 = %7
        %8 = sched.load %x[i, at.2] : f32
        sched.store %8, %out[i, 0]
      }
    }
  }
  sched.script @kernel3 {
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (2)
    sched.vectorize %ii lanes 2
    %ioo, %ioi = sched.split %io by (256)
    sched.parallel %ioo
    sched.bind %ioi to threadIdx.x of 256
  }
  sched.kernel @kernel4() -> (%out: !loop.buffer<bool[]>, %out_1: !loop.buffer<f32[]>) {
    sched.block output0 {
      %0 = arith.constant true
      sched.store %0, %out[]
    }
    sched.block output1 {
      %1 = loop.index (n * 8 + (n floordiv 2) - (n mod 3)) : i64
      %2 = loop.cast %1 from i64 to f32 : f32
      sched.store %2, %out_1[]
    }
  }
  sched.script @kernel4 {
  }
  sched.kernel @kernel5(%value: !loop.buffer<f32[]>) -> (%out: !loop.buffer<f32[]>, %out_1: !loop.buffer<bool[]>) {
    %mul = sched.alloc : !loop.buffer<f32[]>
    sched.block mul {
      %0 = sched.load %value[] : f32
      %1 = arith.constant 5.000000e-01 : f32
      %2 = arith.mulf %0, %1 : f32
      sched.store %2, %mul[]
    }
    sched.block output0 {
      %3 = sched.load %mul[] : f32
      sched.store %3, %out[]
    }
    sched.block output1 {
      %4 = sched.load %mul[] : f32
      %5 = arith.constant 5.000000e-01 : f32
      %6 = loop.apply greater f32 %4, %5 : i1
      sched.store %6, %out_1[]
    }
  }
  sched.script @kernel5 {
  }
  func.func @main(%x: !hlir.tensor<f32[n, 8]>, %w: !hlir.tensor<f32[8, 8]>, %picks: !hlir.tensor<i64[n, 1]>) -> (!hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n]>, !hlir.tensor<f32[]>, !hlir.tensor<f32[n, 1]>, !hlir.tensor<f32[1, 8]>, !hlir.tensor<f32[]>) attributes {cinn.outputs = ["soft", "best", "spread", "picked", "decayed", "halved"]} {
    hlir.require [n >= 2, n < 1000001] else ValueError "n is out of range"
    %first = hlir.constant f32[0.0, 1.0, 2.0, 3.0, -0.0, 1.0e-05, 0.1, 7.0] : !hlir.tensor<f32[1, 8]>
    %decayed = hlir.for t < min(5, n) carrying(%old = %first : !hlir.tensor<f32[1, 8]>) reading(%rows = %x : !hlir.tensor<f32[n, 8]>) {
      %new = sched.call [@kernel0](%rows, %old) : !hlir.tensor<f32[1, 8]>
      hlir.yield %new : !hlir.tensor<f32[1, 8]>
    }
    %product = sched.call [@kernel1](%x, %w) : !hlir.tensor<f32[n, 8]>
    %soft, %best, %spread = sched.call [@kernel2](%product, %x) : !hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n]>, !hlir.tensor<f32[]>
    %picked = sched.call [@kernel3](%x, %picks) : !hlir.tensor<f32[n, 1]>
    %true, %start = sched.call [@kernel4]() : !hlir.tensor<bool[]>, !hlir.tensor<f32[]>
    %stopped, %halved = hlir.while carrying(%go = %true : !hlir.tensor<bool[]>, %value = %start : !hlir.tensor<f32[]>) {
      %less, %more = sched.call [@kernel5](%value) : !hlir.tensor<f32[]>, !hlir.tensor<bool[]>
      hlir.yield %more, %less : !hlir.tensor<bool[]>, !hlir.tensor<f32[]>
    }
    func.return %soft, %best, %spread, %picked, %decayed, %halved : !hlir.tensor<f32[n, 8]>, !hlir.tensor<i64[n]>, !hlir.tensor<f32[]>, !hlir.tensor<f32[n, 1]>, !hlir.tensor<f32[1, 8]>, !hlir.tensor<f32[]>
  }
}

