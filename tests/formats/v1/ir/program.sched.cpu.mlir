builtin.module attributes {cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}, cinn.stage = "sched"} {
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
    sched.vectorize %i lanes 8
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
  sched.script @kernel1 {
    %i1 = sched.get_loop i1
    %i1o, %i1i = sched.split %i1 by (8)
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (144)
    %iio, %iii = sched.split %ii by (6)
    %r = sched.get_loop r
    sched.reorder %io, %i1o, %iio, %r, %iii, %i1i
    sched.parallel %io
    sched.parallel %i1o
    sched.vectorize %i1i lanes 8
    %i1i1 = sched.get_loop i1i1
    sched.vectorize %i1i1 lanes 8
    %iii1 = sched.get_loop iii1
    sched.unroll %iii1
    sched.unroll %iii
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
    %output1 = sched.get_block output1
    sched.stream_store %output1
    %r2 = sched.get_loop r2
    sched.prefetch %r2 input 0 [r + 128, r2]
    sched.prefetch %r2 input 1 [r + 128, r2]
    %r = sched.get_loop r
    %ro, %ri = sched.split %r by (max(315, (n + 63) floordiv 64))
    sched.cascade %ro
    sched.rfactor %ro
    sched.parallel %ro
    %rio, %rii = sched.split %ri by (256)
    sched.cascade %rio
    %rioo, %rioi = sched.split %rio by (256)
    sched.cascade %rioo
    %variance = sched.get_block variance
    sched.two_pass %variance
    %r1 = sched.get_loop r1
    sched.rfactor %r1
    sched.vectorize %r1 lanes 8
    sched.vectorize %r2 lanes 8
    %i = sched.get_loop i
    sched.vectorize %i lanes 8
    %r3 = sched.get_loop r3
    sched.rfactor %r3
    sched.vectorize %r3 lanes 8
    %r4 = sched.get_loop r4
    sched.vectorize %r4 lanes 8
    %r5 = sched.get_loop r5
    sched.vectorize %r5 lanes 8
    %r6 = sched.get_loop r6
    sched.vectorize %r6 lanes 8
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
    %output0 = sched.get_block output0
    sched.stream_store %output0
    %i = sched.get_loop i
    sched.prefetch %i input 1 [i, 512]
    %io, %ii = sched.split %i by (4096)
    sched.parallel %io
    %iio, %iii = sched.split %ii by (2)
    sched.vectorize %iii lanes 2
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

