builtin.module attributes {cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}, cinn.stage = "loop"} {
  loop.kernel @kernel0(%rows: !loop.buffer<f32[n, 8]>, %out: !loop.buffer<f32[1, 8]>) blocks [] attributes {bytes = #hlir<expr (n * 32 + 64)>, flops = #hlir<expr (8)>, layout = "S"} {
    %0 = loop.load %out[lane.id] : vector<8xf32>
    %1 = loop.load %rows[n * 8 + lane.id - t * 8 - 8] : vector<8xf32>
    %2 = loop.shuffle %1, %1 lanes [7, 6, 5, 4, 3, 2, 1, 0] : vector<8xf32>
    %3 = loop.apply hypot f32 %0, %2 : vector<8xf32>
    loop.store %3, %out[lane.id]
  }
  loop.kernel @kernel1(%x: !loop.buffer<f32[n, 8]>, %w: !loop.buffer<f32[8, 8]>, %out: !loop.buffer<f32[n, 8]>) blocks [io < (n + 143) floordiv 144, i1o < 1] attributes {bytes = #hlir<expr (n * 64 + 256)>, flops = #hlir<expr (n * 128)>, layout = "SR"} {
    %matmul = loop.alloc local : !loop.buffer<f32[48]>
    loop.for iio in 0 to min((min(144, n - io * 144) + 5) floordiv 6, (n floordiv 6) - io * 24) {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = loop.splat %0 : vector<8xf32>
      loop.for fill.i in 0 to 6 {
        loop.store %1, %matmul[fill.i * 8 + lane.id]
      }
      loop.for r in 0 to 8 {
        loop.for iii in 0 to 6 unrolled {
          %2 = loop.load %x[io * 1152 + iio * 48 + iii * 8 + r] : f32
          %3 = loop.load %w[i1o * 8 + r * 8 + lane.id] : vector<8xf32>
          %4 = loop.splat %2 : vector<8xf32>
          %5 = loop.load %matmul[iii * 8 + lane.id] : vector<8xf32>
          %6 = loop.multiply_add %4, %3, %5 : vector<8xf32>
          loop.store %6, %matmul[iii * 8 + lane.id]
        }
      }
      loop.for iii1 in 0 to 6 unrolled {
        %7 = loop.load %matmul[iii1 * 8 + lane.id] : vector<8xf32>
        loop.store %7, %out[io * 1152 + iio * 48 + i1o * 8 + iii1 * 8 + lane.id]
      }
    }
    loop.for iio in (n floordiv 6) - io * 24 to (min(144, n - io * 144) + 5) floordiv 6 {
      %8 = arith.constant 0.000000e+00 : f32
      %9 = loop.splat %8 : vector<8xf32>
      loop.for fill.i in 0 to 6 {
        loop.store %9, %matmul[fill.i * 8 + lane.id]
      }
      loop.for r in 0 to 8 {
        loop.for iii in 0 to 6 unrolled {
          loop.if [io * 144 + iio * 6 + iii < n] {
            %10 = loop.load %x[io * 1152 + iio * 48 + iii * 8 + r] : f32
            %11 = loop.load %w[i1o * 8 + r * 8 + lane.id] : vector<8xf32>
            %12 = loop.splat %10 : vector<8xf32>
            %13 = loop.load %matmul[iii * 8 + lane.id] : vector<8xf32>
            %14 = loop.multiply_add %12, %11, %13 : vector<8xf32>
            loop.store %14, %matmul[iii * 8 + lane.id]
          }
        }
      }
      loop.for iii1 in 0 to 6 unrolled {
        loop.if [io * 144 + iio * 6 + iii1 < n] {
          %15 = loop.load %matmul[iii1 * 8 + lane.id] : vector<8xf32>
          loop.store %15, %out[io * 1152 + iio * 48 + i1o * 8 + iii1 * 8 + lane.id]
        }
      }
    }
  }
  loop.kernel @kernel2(%product: !loop.buffer<f32[n, 8]>, %x: !loop.buffer<f32[n, 8]>, %out: !loop.buffer<f32[n, 8]>, %out_1: !loop.buffer<i64[n]>, %out_2: !loop.buffer<f32[]>, %variance_partial: !loop.buffer<f32[((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1]>, %variance_partial_1: !loop.buffer<f32[((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1]>, %variance_partial_2: !loop.buffer<f32[((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1]>, %counters: !loop.buffer<i32[1]>) blocks [ro < max(1, ((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1)] attributes {bytes = #hlir<expr (n * 104 + 4)>, flops = #hlir<expr (n * 56 + 1)>, layout = "SR"} {
    %variance = loop.alloc local : !loop.buffer<f32[8]>
    %sum = loop.alloc local : !loop.buffer<f32[1]>
    %exp = loop.alloc local : !loop.buffer<f32[8]>
    %argmax = loop.alloc local : !loop.buffer<i32[8]>
    %argmax_1 = loop.alloc local : !loop.buffer<f32[8]>
    %max = loop.alloc local : !loop.buffer<f32[8]>
    %argmax_2 = loop.alloc local : !loop.buffer<i32[1]>
    %argmax_3 = loop.alloc local : !loop.buffer<f32[1]>
    %max_1 = loop.alloc local : !loop.buffer<f32[1]>
    %sum_1 = loop.alloc local : !loop.buffer<f32[8]>
    %variance_1 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_2 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_3 = loop.alloc local : !loop.buffer<f32[1]>
    %sum_2 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_4 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_5 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_6 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_7 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_8 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_9 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_10 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_11 = loop.alloc local : !loop.buffer<f32[1]>
    %variance_12 = loop.alloc local : !loop.buffer<f32[1]>
    %0 = arith.constant 0.000000e+00 : f32
    loop.store %0, %variance_12[0]
    %1 = arith.constant 0.000000e+00 : f32
    loop.store %1, %variance_11[0]
    %2 = arith.constant 0.000000e+00 : f32
    loop.store %2, %variance_10[0]
    loop.if [ro < ((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1] {
      %3 = arith.constant 0.000000e+00 : f32
      loop.store %3, %variance_9[0]
      %4 = arith.constant 0.000000e+00 : f32
      loop.store %4, %variance_8[0]
      %5 = arith.constant 0.000000e+00 : f32
      loop.store %5, %variance_7[0]
      loop.for rioo in 0 to (min(max(315, (n + 63) floordiv 64), n - max(315, (n + 63) floordiv 64) * ro) + 65535) floordiv 65536 {
        %6 = arith.constant 0.000000e+00 : f32
        loop.store %6, %variance_6[0]
        %7 = arith.constant 0.000000e+00 : f32
        loop.store %7, %variance_5[0]
        %8 = arith.constant 0.000000e+00 : f32
        loop.store %8, %variance_4[0]
        loop.for rioi in 0 to min(256, ((min(max(315, (n + 63) floordiv 64), n - max(315, (n + 63) floordiv 64) * ro) + 255) floordiv 256) - rioo * 256) {
          %9 = arith.constant 0.000000e+00 : f32
          loop.store %9, %sum_2[0]
          %10 = arith.constant 0.000000e+00 : f32
          loop.store %10, %variance_3[0]
          %11 = arith.constant 0.000000e+00 : f32
          loop.store %11, %variance_2[0]
          %12 = arith.constant 0.000000e+00 : f32
          loop.store %12, %variance_1[0]
          %13 = arith.constant 0.000000e+00 : f32
          %14 = loop.splat %13 : vector<8xf32>
          loop.store %14, %sum_1[lane.id]
          loop.for rii in 0 to min(256, max(315, (n + 63) floordiv 64) - rioo * 65536 - rioi * 256, n - rioo * 65536 - rioi * 256 - max(315, (n + 63) floordiv 64) * ro) {
            %15 = arith.constant 0xff800000 : f32
            loop.store %15, %max_1[0]
            %16 = arith.constant 0xff800000 : f32
            loop.store %16, %argmax_3[0]
            %17 = arith.constant 0 : i32
            loop.store %17, %argmax_2[0]
            %18 = arith.constant 0xff800000 : f32
            %19 = loop.splat %18 : vector<8xf32>
            loop.store %19, %max[lane.id]
            %20 = arith.constant 0xff800000 : f32
            %21 = loop.splat %20 : vector<8xf32>
            loop.store %21, %argmax_1[lane.id]
            %22 = arith.constant 0 : i32
            %23 = loop.splat %22 : vector<8xi32>
            loop.store %23, %argmax[lane.id]
            %24 = loop.load %product[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii * 8 + lane.id] : vector<8xf32>
            %25 = loop.load %max[lane.id] : vector<8xf32>
            %26 = loop.combine max f32 %25, %24 : vector<8xf32>
            loop.store %26, %max[lane.id]
            %27 = loop.load %x[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii * 8 + lane.id] : vector<8xf32>
            %28 = loop.index (lane.id) : vector<8xi32>
            %29 = loop.load %argmax_1[lane.id] : vector<8xf32>
            %30 = loop.load %argmax[lane.id] : vector<8xi32>
            %31, %32 = loop.combine argmax_next f32 %29, %30, %27, %28 : vector<8xf32>, vector<8xi32>
            loop.store %31, %argmax_1[lane.id]
            loop.store %32, %argmax[lane.id]
            %33 = loop.load %x[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii * 8 + lane.id] : vector<8xf32>
            %34 = loop.load %sum_1[lane.id] : vector<8xf32>
            %35 = loop.combine add f32 %34, %33 : vector<8xf32>
            loop.store %35, %sum_1[lane.id]
            %36 = loop.load %max[lane.id] : vector<8xf32>
            %37 = loop.reduce_lanes max f32 %36 : f32
            %38 = loop.load %max_1[0] : f32
            %39 = loop.combine max f32 %38, %37 : f32
            loop.store %39, %max_1[0]
            %40 = loop.load %argmax_1[lane.id] : vector<8xf32>
            %41 = loop.load %argmax[lane.id] : vector<8xi32>
            %42, %43 = loop.reduce_lanes argmax f32 %40, %41 : f32, i32
            %44 = loop.load %argmax_3[0] : f32
            %45 = loop.load %argmax_2[0] : i32
            %46, %47 = loop.combine argmax f32 %44, %45, %42, %43 : f32, i32
            loop.store %46, %argmax_3[0]
            loop.store %47, %argmax_2[0]
            %48 = loop.load %argmax_2[0] : i32
            %49 = loop.cast %48 from i32 to i64 : i64
            loop.store %49, %out_1[rioo * 65536 + rioi * 256 + max(315, (n + 63) floordiv 64) * ro + rii]
            %50 = arith.constant 0.000000e+00 : f32
            loop.store %50, %sum[0]
            loop.prefetch %x[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii * 8 + 1024]
            loop.prefetch %product[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii * 8 + 1024]
            %51 = loop.load %product[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii * 8 + lane.id] : vector<8xf32>
            %52 = loop.load %max_1[0] : f32
            %53 = loop.splat %52 : vector<8xf32>
            %54 = arith.subf %51, %53 : vector<8xf32>
            %55 = math.exp %54 : vector<8xf32>
            loop.store %55, %exp[lane.id]
            %56 = loop.load %exp[lane.id] : vector<8xf32>
            %57 = loop.reduce_lanes add f32 %56 : f32
            %58 = loop.load %sum[0] : f32
            %59 = loop.combine add f32 %58, %57 : f32
            loop.store %59, %sum[0]
            %60 = loop.load %exp[lane.id] : vector<8xf32>
            %61 = loop.load %sum[0] : f32
            %62 = loop.splat %61 : vector<8xf32>
            %63 = arith.divf %60, %62 : vector<8xf32>
            loop.store %63, %out[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii * 8 + lane.id]
          }
          %64 = loop.load %sum_1[lane.id] : vector<8xf32>
          %65 = loop.reduce_lanes add f32 %64 : f32
          %66 = loop.load %sum_2[0] : f32
          %67 = loop.combine add f32 %66, %65 : f32
          loop.store %67, %sum_2[0]
          %68 = loop.index (min(256, max(315, (n + 63) floordiv 64) - rioo * 65536 - rioi * 256, n - rioo * 65536 - rioi * 256 - max(315, (n + 63) floordiv 64) * ro) * 8) : i64
          %69 = loop.cast %68 from i64 to f32 : f32
          loop.store %69, %variance_3[0]
          %70 = loop.index (min(256, max(315, (n + 63) floordiv 64) - rioo * 65536 - rioi * 256, n - rioo * 65536 - rioi * 256 - max(315, (n + 63) floordiv 64) * ro) * 8) : i64
          %71 = loop.cast %70 from i64 to f32 : f32
          %72 = loop.load %sum_2[0] : f32
          %73 = arith.divf %72, %71 : f32
          loop.store %73, %variance_2[0]
          %74 = arith.constant 0.000000e+00 : f32
          %75 = loop.splat %74 : vector<8xf32>
          loop.store %75, %variance[lane.id]
          loop.for rii1 in 0 to min(256, max(315, (n + 63) floordiv 64) - rioo * 65536 - rioi * 256, n - rioo * 65536 - rioi * 256 - max(315, (n + 63) floordiv 64) * ro) {
            %76 = loop.load %x[rioo * 524288 + rioi * 2048 + max(315, (n + 63) floordiv 64) * ro * 8 + rii1 * 8 + lane.id] : vector<8xf32>
            %77 = loop.load %variance_2[0] : f32
            %78 = loop.splat %77 : vector<8xf32>
            %79 = arith.subf %76, %78 : vector<8xf32>
            %80 = loop.load %variance[lane.id] : vector<8xf32>
            %81 = loop.multiply_add %79, %79, %80 : vector<8xf32>
            loop.store %81, %variance[lane.id]
          }
          %82 = loop.load %variance[lane.id] : vector<8xf32>
          %83 = loop.reduce_lanes add f32 %82 : f32
          %84 = loop.load %variance_1[0] : f32
          %85 = loop.combine add f32 %84, %83 : f32
          loop.store %85, %variance_1[0]
          %86 = loop.load %variance_3[0] : f32
          %87 = loop.load %variance_2[0] : f32
          %88 = loop.load %variance_1[0] : f32
          %89 = loop.load %variance_6[0] : f32
          %90 = loop.load %variance_5[0] : f32
          %91 = loop.load %variance_4[0] : f32
          %92, %93, %94 = loop.combine variance f32 %89, %90, %91, %86, %87, %88 : f32, f32, f32
          loop.store %92, %variance_6[0]
          loop.store %93, %variance_5[0]
          loop.store %94, %variance_4[0]
        }
        %95 = loop.load %variance_6[0] : f32
        %96 = loop.load %variance_5[0] : f32
        %97 = loop.load %variance_4[0] : f32
        %98 = loop.load %variance_9[0] : f32
        %99 = loop.load %variance_8[0] : f32
        %100 = loop.load %variance_7[0] : f32
        %101, %102, %103 = loop.combine variance f32 %98, %99, %100, %95, %96, %97 : f32, f32, f32
        loop.store %101, %variance_9[0]
        loop.store %102, %variance_8[0]
        loop.store %103, %variance_7[0]
      }
      %104 = loop.load %variance_9[0] : f32
      %105 = loop.load %variance_8[0] : f32
      %106 = loop.load %variance_7[0] : f32
      loop.store %104, %variance_partial[ro]
      loop.store %105, %variance_partial_1[ro]
      loop.store %106, %variance_partial_2[ro]
    }
    %107 = loop.load %variance_12[0] : f32
    %108 = loop.load %variance_11[0] : f32
    %109 = loop.load %variance_10[0] : f32
    %110 = loop.index (max(0, n * 8 - 1)) : i64
    %111 = loop.cast %110 from i64 to f32 : f32
    %last = loop.update_semaphore %counters[0] of (max(1, ((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1))
    loop.if %last {
      %112, %113, %114 = loop.grid_reduce variance %variance_partial, %variance_partial_1, %variance_partial_2[ro1] over [ro1 < ((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1] : f32, f32, f32
      %115, %116, %117 = loop.combine variance f32 %107, %108, %109, %112, %113, %114 : f32, f32, f32
      loop.store %115, %variance_12[0]
      loop.store %116, %variance_11[0]
      loop.store %117, %variance_10[0]
      %118 = loop.load %variance_10[0] : f32
      %119 = arith.divf %118, %111 : f32
      loop.store %119, %out_2[0]
    }
  }
  loop.kernel @kernel3(%x: !loop.buffer<f32[n, 8]>, %picks: !loop.buffer<i64[n, 1]>, %out: !loop.buffer<f32[n, 1]>) blocks [io < (n + 4095) floordiv 4096] attributes {bytes = #hlir<expr (n * 44)>, flops = #hlir<expr (n * 5)>, layout = "S"} {
    loop.for iio in 0 to min((min(4096, n - io * 4096) + 1) floordiv 2, (n floordiv 2) - io * 2048) {
      loop.prefetch %picks[io * 4096 + iio * 2 + 512]
      %0 = loop.load %picks[io * 4096 + iio * 2 + lane.id] : vector<2xi64>
      %1 = arith.constant 0 : i64
      %2 = loop.index (8) : i64
      %3 = loop.splat %2 : vector<2xi64>
      %4 = arith.addi %0, %3 : vector<2xi64>
      %5 = loop.splat %1 : vector<2xi64>
      %6 = loop.apply less i64 %0, %5 : vector<2xi1>
      %7 = loop.apply where i64 %6, %4, %0 : vector<2xi64>
      %8 = loop.splat %2 : vector<2xi64>
      %9 = loop.apply less u64 %7, %8 : vector<2xi1>
      loop.check %9 else IndexError "an index is out of bounds for an axis with size 8"
      %10 = loop.splat %1 : vector<2xi64>
      %11 = loop.apply where i64 %9, %7, %10 : vector<2xi64>
      loop.let at.2 = %11
      %12 = loop.load %x[io * 32768 + iio * 16 + lane.id * 8 + at.2] : vector<2xf32>
      loop.store streaming %12, %out[io * 4096 + iio * 2 + lane.id]
    }
    loop.for iio in (n floordiv 2) - io * 2048 to (min(4096, n - io * 4096) + 1) floordiv 2 {
      loop.prefetch %picks[io * 4096 + iio * 2 + 512]
      %13 = loop.load %picks[io * 4096 + iio * 2 + lane.id] where [io * 4096 + iio * 2 + lane.id < n] : vector<2xi64>
      %14 = arith.constant 0 : i64
      %15 = loop.index (8) : i64
      %16 = loop.splat %15 : vector<2xi64>
      %17 = arith.addi %13, %16 : vector<2xi64>
      %18 = loop.splat %14 : vector<2xi64>
      %19 = loop.apply less i64 %13, %18 : vector<2xi1>
      %20 = loop.apply where i64 %19, %17, %13 : vector<2xi64>
      %21 = loop.splat %15 : vector<2xi64>
      %22 = loop.apply less u64 %20, %21 : vector<2xi1>
      loop.check %22 where [io * 4096 + iio * 2 + lane.id < n] else IndexError "an index is out of bounds for an axis with size 8"
      %23 = loop.splat %14 : vector<2xi64>
      %24 = loop.apply where i64 %22, %20, %23 : vector<2xi64>
      loop.let at.2 = %24
      %25 = loop.load %x[io * 32768 + iio * 16 + lane.id * 8 + at.2] where [io * 4096 + iio * 2 + lane.id < n] : vector<2xf32>
      loop.store %25, %out[io * 4096 + iio * 2 + lane.id] where [io * 4096 + iio * 2 + lane.id < n]
    }
  }
  loop.kernel @kernel4(%out: !loop.buffer<bool[]>, %out_1: !loop.buffer<f32[]>) blocks [] attributes {bytes = #hlir<expr (5)>, flops = #hlir<expr (0)>, layout = "S"} {
    %0 = arith.constant true
    loop.store %0, %out[0]
    %1 = loop.index (n * 8 + (n floordiv 2) - (n mod 3)) : i64
    %2 = loop.cast %1 from i64 to f32 : f32
    loop.store %2, %out_1[0]
  }
  loop.kernel @kernel5(%out: !loop.buffer<f32[]>, %out_1: !loop.buffer<bool[]>) blocks [] attributes {bytes = #hlir<expr (9)>, flops = #hlir<expr (2)>, layout = "S"} {
    %0 = loop.load %out[0] : f32
    %1 = arith.constant 5.000000e-01 : f32
    %2 = arith.mulf %0, %1 : f32
    loop.store %2, %out[0]
    %3 = arith.constant 5.000000e-01 : f32
    %4 = loop.apply greater f32 %2, %3 : i1
    loop.store %4, %out_1[0]
  }
  loop.kernel @copy(%source: !loop.buffer<f32[1, 8]>, %out: !loop.buffer<f32[1, 8]>) blocks [e2o < 1] attributes {bytes = #hlir<expr (64)>, flops = #hlir<expr (0)>, layout = "S"} {
    %0 = loop.load %source[e2o * 65536 + lane.id] where [e2o * 65536 + lane.id < 8] : vector<16xf32>
    loop.store %0, %out[e2o * 65536 + lane.id] where [e2o * 65536 + lane.id < 8]
  }
  func.func @main(%x: !loop.buffer<f32[n, 8]>, %w: !loop.buffer<f32[8, 8]>, %picks: !loop.buffer<i64[n, 1]>) -> (!loop.buffer<f32[n, 8]>, !loop.buffer<i64[n]>, !loop.buffer<f32[]>, !loop.buffer<f32[n, 1]>, !loop.buffer<f32[1, 8]>, !loop.buffer<f32[]>) attributes {cinn.inputs = ["x", "w", "picks"], cinn.outputs = ["soft", "best", "spread", "picked", "decayed", "halved"]} {
    hlir.require [n >= 2, n < 1000001] else ValueError "n is out of range"
    %first = loop.constant f32[0.0, 1.0, 2.0, 3.0, -0.0, 1.0e-05, 0.1, 7.0] : !loop.buffer<f32[1, 8]>
    %old = loop.alloc output : !loop.buffer<f32[1, 8]>
    %product = loop.alloc scratch at (0) : !loop.buffer<f32[n, 8]>
    %picked = loop.alloc output : !loop.buffer<f32[n, 1]>
    %true = loop.alloc scratch at (((n * 32 + 63) floordiv 64) * 64) : !loop.buffer<bool[]>
    %start = loop.alloc output : !loop.buffer<f32[]>
    loop.launch @copy(%first, %old) {step = #loop.step<0 wave 0>}
    loop.launch @kernel1(%x, %w, %product) {step = #loop.step<1 wave 0>}
    loop.launch @kernel3(%x, %picks, %picked) {step = #loop.step<2 wave 0>}
    loop.launch @kernel4(%true, %start) {step = #loop.step<3 wave 0>}
    loop.for t in 0 to min(5, n) attributes {of_calls, step = #loop.step<4 wave 1 after [0]>} {
      loop.launch @kernel0(%x, %old)
    }
    %soft = loop.alloc output : !loop.buffer<f32[n, 8]>
    %best = loop.alloc output : !loop.buffer<i64[n]>
    %spread = loop.alloc output : !loop.buffer<f32[]>
    %0 = loop.alloc scratch at (((n * 32 + 63) floordiv 64) * 64 + 128) : !loop.buffer<f32[((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1]>
    %1 = loop.alloc scratch at (((((n - 1) floordiv max(315, (n + 63) floordiv 64)) * 4 + 3) floordiv 64) * 64 + ((n * 32 + 63) floordiv 64) * 64 + 192) : !loop.buffer<f32[((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1]>
    %2 = loop.alloc scratch at (((((n - 1) floordiv max(315, (n + 63) floordiv 64)) * 4 + 3) floordiv 64) * 128 + ((n * 32 + 63) floordiv 64) * 64 + 256) : !loop.buffer<f32[((n - 1) floordiv max(315, (n + 63) floordiv 64)) + 1]>
    %3 = loop.alloc semaphore at (((n * 32 + 63) floordiv 64) * 64 + 64) : !loop.buffer<i32[1]>
    loop.launch @kernel2(%product, %x, %soft, %best, %spread, %0, %1, %2, %3) {step = #loop.step<5 wave 2 after [1]>}
    loop.while %true attributes {step = #loop.step<6 wave 3 after [3]>} {
      loop.launch @kernel5(%start, %true)
    }
    func.return %soft, %best, %spread, %picked, %old, %start : !loop.buffer<f32[n, 8]>, !loop.buffer<i64[n]>, !loop.buffer<f32[]>, !loop.buffer<f32[n, 1]>, !loop.buffer<f32[1, 8]>, !loop.buffer<f32[]>
  }
}

