builtin.module attributes {cinn.target = {arch = "sm_90", multiprocessors = 132 : i64}, cinn.stage = "loop"} {
  loop.kernel @kernel0(%rows: !loop.buffer<f32[n, 8]>, %out: !loop.buffer<f32[1, 8]>) blocks [] threads [tx < 2] attributes {bytes = #hlir<expr (n * 32 + 64)>, flops = #hlir<expr (8)>, layout = "S"} {
    %0 = loop.load %out[tx * 4 + lane.id] : vector<4xf32>
    %1 = loop.load %rows[n * 8 + lane.id - t * 8 - tx * 4 - 4] : vector<4xf32>
    %2 = loop.shuffle %1, %1 lanes [3, 2, 1, 0] : vector<4xf32>
    %3 = loop.apply hypot f32 %0, %2 : vector<4xf32>
    loop.store %3, %out[tx * 4 + lane.id]
  }
  loop.kernel @kernel1(%x: !loop.buffer<f32[n, 8]>, %w: !loop.buffer<f32[8, 8]>, %out: !loop.buffer<f32[n, 8]>) blocks [io < (n + 3) floordiv 4, i1o < 1] threads [ty < 4, tx < 8] attributes {bytes = #hlir<expr (n * 64 + 256)>, flops = #hlir<expr (n * 128)>, layout = "SR"} {
    %w_1 = loop.alloc shared : !loop.buffer<f32[72]>
    %x_1 = loop.alloc shared : !loop.buffer<f32[40]>
    %matmul = loop.alloc local : !loop.buffer<f32[1]>
    %0 = arith.constant 0.000000e+00 : f32
    loop.store %0, %matmul[0]
    loop.barrier
    loop.if [ty < 1] {
      %1 = loop.load %x[io * 32 + ty * 32 + tx * 4 + lane.id] where [io * 4 + ty * 4 + (tx floordiv 2) < n] : vector<4xf32>
      loop.store %1, %x_1[tx * 20 + lane.id * 5 + ty * 4 - (tx floordiv 2) * 39]
    }
    loop.if [ty < 2] {
      %2 = loop.load %w[ty * 32 + i1o * 8 + tx * 4 + lane.id] : vector<4xf32>
      loop.store %2, %w_1[ty * 36 + tx * 4 + (tx floordiv 2) + lane.id]
    }
    loop.barrier
    loop.for ri in 0 to 8 unrolled {
      %x_2 = loop.alloc local : !loop.buffer<f32[1]>
      %3 = loop.load %x_1[ri * 5 + ty] : f32
      loop.store %3, %x_2[0]
      %w_2 = loop.alloc local : !loop.buffer<f32[1]>
      %4 = loop.load %w_1[ri * 9 + tx] : f32
      loop.store %4, %w_2[0]
      %5 = loop.load %x_2[0] : f32
      %6 = loop.load %w_2[0] : f32
      %7 = loop.load %matmul[0] : f32
      %8 = loop.multiply_add %5, %6, %7 : f32
      loop.store %8, %matmul[0]
    }
    loop.if [io * 4 + ty < n] {
      %9 = loop.load %matmul[0] : f32
      loop.store %9, %out[io * 32 + i1o * 8 + ty * 8 + tx]
    }
  }
  loop.kernel @kernel1.bucket(%x: !loop.buffer<f32[n, 8]>, %w: !loop.buffer<f32[8, 8]>, %out: !loop.buffer<f32[n, 8]>) blocks [io < (n + 3) floordiv 4, i1o < 1] threads [ty < 4, tx < 8] attributes {bytes = #hlir<expr (n * 64 + 256)>, flops = #hlir<expr (n * 128)>, layout = "SR"} {
    %w_1 = loop.alloc shared : !loop.buffer<f32[72]>
    %x_1 = loop.alloc shared : !loop.buffer<f32[40]>
    %matmul = loop.alloc local : !loop.buffer<f32[1]>
    %0 = arith.constant 0.000000e+00 : f32
    loop.store %0, %matmul[0]
    loop.barrier
    loop.if [ty < 1] {
      %1 = loop.load %x[io * 32 + ty * 32 + tx * 4 + lane.id] where [io * 4 + ty * 4 + (tx floordiv 2) < n] : vector<4xf32>
      loop.store %1, %x_1[tx * 20 + lane.id * 5 + ty * 4 - (tx floordiv 2) * 39]
    }
    loop.if [ty < 2] {
      %2 = loop.load %w[ty * 32 + i1o * 8 + tx * 4 + lane.id] : vector<4xf32>
      loop.store %2, %w_1[ty * 36 + tx * 4 + (tx floordiv 2) + lane.id]
    }
    loop.barrier
    loop.for ri in 0 to 8 unrolled {
      %x_2 = loop.alloc local : !loop.buffer<f32[1]>
      %3 = loop.load %x_1[ri * 5 + ty] : f32
      loop.store %3, %x_2[0]
      %w_2 = loop.alloc local : !loop.buffer<f32[1]>
      %4 = loop.load %w_1[ri * 9 + tx] : f32
      loop.store %4, %w_2[0]
      %5 = loop.load %x_2[0] : f32
      %6 = loop.load %w_2[0] : f32
      %7 = loop.load %matmul[0] : f32
      %8 = loop.multiply_add %5, %6, %7 : f32
      loop.store %8, %matmul[0]
    }
    loop.if [io * 4 + ty < n] {
      %9 = loop.load %matmul[0] : f32
      loop.store %9, %out[io * 32 + i1o * 8 + ty * 8 + tx]
    }
  }
  loop.kernel @kernel1.bucket1(%x: !loop.buffer<f32[n, 8]>, %w: !loop.buffer<f32[8, 8]>, %out: !loop.buffer<f32[n, 8]>) blocks [io < (n + 31) floordiv 32, i1o < 1] threads [ty < 8, tx < 4] attributes {bytes = #hlir<expr (n * 64 + 256)>, flops = #hlir<expr (n * 128)>, layout = "SR"} {
    %w_1 = loop.alloc shared : !loop.buffer<f32[80]>
    %x_1 = loop.alloc shared : !loop.buffer<f32[288]>
    %matmul = loop.alloc local : !loop.buffer<f32[8]>
    %0 = arith.constant 0.000000e+00 : f32
    %1 = loop.splat %0 : vector<8xf32>
    loop.store %1, %matmul[lane.id]
    loop.barrier
    loop.for ii3o in 0 to 2 unrolled {
      %2 = loop.load %x[io * 256 + ii3o * 128 + ty * 16 + tx * 4 + lane.id] where [io * 32 + ii3o * 16 + ty * 2 + (tx floordiv 2) < n] : vector<4xf32>
      loop.store %2, %x_1[tx * 144 + lane.id * 36 + ii3o * 16 + ty * 2 - (tx floordiv 2) * 287]
    }
    loop.if [ty < 4] {
      %3 = loop.load %w[ty * 16 + i1o * 8 + tx * 4 + lane.id] : vector<4xf32>
      loop.store %3, %w_1[ty * 20 + tx * 4 + (tx floordiv 2) * 2 + lane.id]
    }
    loop.barrier
    loop.for ri in 0 to 8 unrolled {
      %x_2 = loop.alloc local : !loop.buffer<f32[4]>
      %4 = loop.load %x_1[ri * 36 + ty * 4 + lane.id] : vector<4xf32>
      loop.store %4, %x_2[lane.id]
      %w_2 = loop.alloc local : !loop.buffer<f32[2]>
      %5 = loop.load %w_1[ri * 10 + tx * 2 + lane.id] : vector<2xf32>
      loop.store %5, %w_2[lane.id]
      loop.for iii in 0 to 4 unrolled {
        %6 = loop.load %x_2[iii] : f32
        %7 = loop.load %w_2[lane.id] : vector<2xf32>
        %8 = loop.splat %6 : vector<2xf32>
        %9 = loop.load %matmul[iii * 2 + lane.id] : vector<2xf32>
        %10 = loop.multiply_add %8, %7, %9 : vector<2xf32>
        loop.store %10, %matmul[iii * 2 + lane.id]
      }
    }
    loop.if [ty < (min(32, n - io * 32) + 3) floordiv 4] {
      loop.for ii1i in 0 to 4 unrolled {
        loop.if [io * 32 + ty * 4 + ii1i < n] {
          %11 = loop.load %matmul[ii1i * 2 + lane.id] : vector<2xf32>
          loop.store %11, %out[io * 256 + ty * 32 + i1o * 8 + ii1i * 8 + tx * 2 + lane.id]
        }
      }
    }
  }
  loop.kernel @kernel2(%product: !loop.buffer<f32[n, 8]>, %x: !loop.buffer<f32[n, 8]>, %out: !loop.buffer<f32[n, 8]>, %out_1: !loop.buffer<i64[n]>, %out_2: !loop.buffer<f32[]>, %variance_partial: !loop.buffer<f32[((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1]>, %variance_partial_1: !loop.buffer<f32[((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1]>, %variance_partial_2: !loop.buffer<f32[((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1]>, %counters: !loop.buffer<i32[1]>) blocks [ro < max(1, ((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1)] threads [ty < 128, tx < 2] attributes {bytes = #hlir<expr (n * 104 + 4)>, flops = #hlir<expr (n * 56 + 1)>, layout = "SR"} {
    %variance = loop.alloc local : !loop.buffer<f32[1]>
    %0 = arith.constant 0.000000e+00 : f32
    loop.store %0, %variance[0]
    %variance_1 = loop.alloc local : !loop.buffer<f32[1]>
    %1 = arith.constant 0.000000e+00 : f32
    loop.store %1, %variance_1[0]
    %variance_2 = loop.alloc local : !loop.buffer<f32[1]>
    %2 = arith.constant 0.000000e+00 : f32
    loop.store %2, %variance_2[0]
    loop.if [ro < ((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1] {
      %variance_3 = loop.alloc local : !loop.buffer<f32[1]>
      %3 = arith.constant 0.000000e+00 : f32
      loop.store %3, %variance_3[0]
      %variance_4 = loop.alloc local : !loop.buffer<f32[1]>
      %4 = arith.constant 0.000000e+00 : f32
      loop.store %4, %variance_4[0]
      %variance_5 = loop.alloc local : !loop.buffer<f32[1]>
      %5 = arith.constant 0.000000e+00 : f32
      loop.store %5, %variance_5[0]
      loop.for rioo in 0 to (min(((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, n - ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128) + 32767) floordiv 32768 {
        %variance_6 = loop.alloc local : !loop.buffer<f32[1]>
        %6 = arith.constant 0.000000e+00 : f32
        loop.store %6, %variance_6[0]
        %variance_7 = loop.alloc local : !loop.buffer<f32[1]>
        %7 = arith.constant 0.000000e+00 : f32
        loop.store %7, %variance_7[0]
        %variance_8 = loop.alloc local : !loop.buffer<f32[1]>
        %8 = arith.constant 0.000000e+00 : f32
        loop.store %8, %variance_8[0]
        %variance_9 = loop.alloc local : !loop.buffer<f32[1]>
        %9 = arith.constant 0.000000e+00 : f32
        loop.store %9, %variance_9[0]
        %variance_10 = loop.alloc local : !loop.buffer<f32[1]>
        %10 = arith.constant 0.000000e+00 : f32
        loop.store %10, %variance_10[0]
        %variance_11 = loop.alloc local : !loop.buffer<f32[1]>
        %11 = arith.constant 0.000000e+00 : f32
        loop.store %11, %variance_11[0]
        loop.for rioio in 0 to (min(256, ((min(((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, n - ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128) + 127) floordiv 128) - rioo * 256) + 1) floordiv 2 {
          %early_product = loop.alloc local : !loop.buffer<f32[8]>
          %early_x = loop.alloc local : !loop.buffer<f32[8]>
          loop.for rioii in 0 to 2 unrolled {
            loop.if [rioo * 256 + rioio * 2 + rioii < (min(((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, n - ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128) + 127) floordiv 128] {
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %12 = loop.load %product[rioo * 262144 + rioio * 2048 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 1024 + rioii * 1024 + ty * 8 + tx * 4 + lane.id] : vector<4xf32>
                loop.store %12, %early_product[rioii * 4 + lane.id]
              }
            }
          }
          loop.for rioii in 0 to 2 unrolled {
            loop.if [rioo * 256 + rioio * 2 + rioii < (min(((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, n - ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128) + 127) floordiv 128] {
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %13 = loop.load %x[rioo * 262144 + rioio * 2048 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 1024 + rioii * 1024 + ty * 8 + tx * 4 + lane.id] : vector<4xf32>
                loop.store %13, %early_x[rioii * 4 + lane.id]
              }
            }
          }
          loop.for rioii in 0 to 2 unrolled {
            loop.if [rioo * 256 + rioio * 2 + rioii < (min(((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, n - ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128) + 127) floordiv 128] {
              %variance_12 = loop.alloc local : !loop.buffer<f32[1]>
              %14 = arith.constant 0.000000e+00 : f32
              loop.store %14, %variance_12[0]
              %variance_13 = loop.alloc local : !loop.buffer<f32[1]>
              %15 = arith.constant 0.000000e+00 : f32
              loop.store %15, %variance_13[0]
              %variance_14 = loop.alloc local : !loop.buffer<f32[1]>
              %16 = arith.constant 0.000000e+00 : f32
              loop.store %16, %variance_14[0]
              %max = loop.alloc local : !loop.buffer<f32[1]>
              %17 = arith.constant 0xff800000 : f32
              loop.store %17, %max[0]
              %argmax = loop.alloc local : !loop.buffer<f32[1]>
              %18 = arith.constant 0xff800000 : f32
              loop.store %18, %argmax[0]
              %argmax_1 = loop.alloc local : !loop.buffer<i32[1]>
              %19 = arith.constant 0 : i32
              loop.store %19, %argmax_1[0]
              %product_1 = loop.alloc local : !loop.buffer<f32[4]>
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %20 = loop.load %early_product[rioii * 4 + lane.id] : vector<4xf32>
                loop.store %20, %product_1[lane.id]
              }
              %max_1 = loop.alloc local : !loop.buffer<f32[1]>
              %21 = arith.constant 0xff800000 : f32
              loop.store %21, %max_1[0]
              %argmax_2 = loop.alloc local : !loop.buffer<f32[1]>
              %22 = arith.constant 0xff800000 : f32
              loop.store %22, %argmax_2[0]
              %argmax_3 = loop.alloc local : !loop.buffer<i32[1]>
              %23 = arith.constant 0 : i32
              loop.store %23, %argmax_3[0]
              %sum = loop.alloc local : !loop.buffer<f32[1]>
              %24 = arith.constant 0.000000e+00 : f32
              loop.store %24, %sum[0]
              %variance_15 = loop.alloc local : !loop.buffer<f32[1]>
              %25 = arith.constant 0.000000e+00 : f32
              loop.store %25, %variance_15[0]
              %variance_16 = loop.alloc local : !loop.buffer<f32[1]>
              %26 = arith.constant 0.000000e+00 : f32
              loop.store %26, %variance_16[0]
              %variance_17 = loop.alloc local : !loop.buffer<f32[1]>
              %27 = arith.constant 0.000000e+00 : f32
              loop.store %27, %variance_17[0]
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %28 = loop.load %product_1[lane.id] : vector<4xf32>
                %29 = loop.reduce_lanes max f32 %28 : f32
                %30 = loop.load %max_1[0] : f32
                %31 = loop.combine max f32 %30, %29 : f32
                loop.store %31, %max_1[0]
                %32 = loop.load %early_x[rioii * 4 + lane.id] : vector<4xf32>
                %33 = loop.index (tx * 4 + lane.id) : vector<4xi32>
                %34, %35 = loop.reduce_lanes argmax f32 %32, %33 : f32, i32
                %36 = loop.load %argmax_2[0] : f32
                %37 = loop.load %argmax_3[0] : i32
                %38, %39 = loop.combine argmax f32 %36, %37, %34, %35 : f32, i32
                loop.store %38, %argmax_2[0]
                loop.store %39, %argmax_3[0]
                %40 = loop.load %early_x[rioii * 4 + lane.id] : vector<4xf32>
                %41 = loop.reduce_lanes add f32 %40 : f32
                %42 = loop.load %sum[0] : f32
                %43 = loop.combine add f32 %42, %41 : f32
                loop.store %43, %sum[0]
                %44 = loop.index (4) : i64
                %45 = loop.cast %44 from i64 to f32 : f32
                loop.store %45, %variance_15[0]
                %46 = loop.index (4) : i64
                %47 = loop.cast %46 from i64 to f32 : f32
                %48 = loop.load %sum[0] : f32
                %49 = arith.divf %48, %47 : f32
                loop.store %49, %variance_16[0]
                %50 = loop.load %early_x[rioii * 4 + lane.id] : vector<4xf32>
                %51 = loop.load %variance_16[0] : f32
                %52 = loop.splat %51 : vector<4xf32>
                %53 = arith.subf %50, %52 : vector<4xf32>
                %54 = arith.mulf %53, %53 : vector<4xf32>
                %55 = loop.reduce_lanes add f32 %54 : f32
                %56 = loop.load %variance_17[0] : f32
                %57 = loop.combine add f32 %56, %55 : f32
                loop.store %57, %variance_17[0]
              }
              %58 = loop.load %max_1[0] : f32
              %59 = arith.constant 0xff800000 : f32
              %60 = loop.holds [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : i1
              %61 = loop.apply where f32 %60, %58, %59 : f32
              %62 = loop.reduce_threads max f32 %61 across [tx] : f32
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %63 = loop.load %max[0] : f32
                %64 = loop.combine max f32 %63, %62 : f32
                loop.store %64, %max[0]
              }
              %65 = loop.load %argmax_2[0] : f32
              %66 = loop.load %argmax_3[0] : i32
              %67 = arith.constant 0xff800000 : f32
              %68 = loop.holds [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : i1
              %69 = loop.apply where f32 %68, %65, %67 : f32
              %70 = arith.constant 0 : i32
              %71 = loop.holds [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : i1
              %72 = loop.apply where i32 %71, %66, %70 : i32
              %73, %74 = loop.reduce_threads argmax f32 %69, %72 across [tx] : f32, i32
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %75 = loop.load %argmax[0] : f32
                %76 = loop.load %argmax_1[0] : i32
                %77, %78 = loop.combine argmax f32 %75, %76, %73, %74 : f32, i32
                loop.store %77, %argmax[0]
                loop.store %78, %argmax_1[0]
              }
              %79 = loop.load %variance_15[0] : f32
              %80 = loop.load %variance_16[0] : f32
              %81 = loop.load %variance_17[0] : f32
              %82 = arith.constant 0.000000e+00 : f32
              %83 = loop.holds [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : i1
              %84 = loop.apply where f32 %83, %79, %82 : f32
              %85 = arith.constant 0.000000e+00 : f32
              %86 = loop.holds [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : i1
              %87 = loop.apply where f32 %86, %80, %85 : f32
              %88 = arith.constant 0.000000e+00 : f32
              %89 = loop.holds [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : i1
              %90 = loop.apply where f32 %89, %81, %88 : f32
              %91, %92, %93 = loop.reduce_threads variance f32 %84, %87, %90 across [tx] : f32, f32, f32
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %94 = loop.load %variance_12[0] : f32
                %95 = loop.load %variance_13[0] : f32
                %96 = loop.load %variance_14[0] : f32
                %97, %98, %99 = loop.combine variance f32 %94, %95, %96, %91, %92, %93 : f32, f32, f32
                loop.store %97, %variance_12[0]
                loop.store %98, %variance_13[0]
                loop.store %99, %variance_14[0]
              }
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                loop.if [tx < 1] {
                  %100 = loop.load %argmax_1[0] : i32
                  %101 = loop.cast %100 from i32 to i64 : i64
                  loop.store %101, %out_1[rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty]
                }
              }
              %exp = loop.alloc local : !loop.buffer<f32[4]>
              %sum_1 = loop.alloc local : !loop.buffer<f32[1]>
              %102 = arith.constant 0.000000e+00 : f32
              loop.store %102, %sum_1[0]
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %103 = loop.load %product_1[lane.id] : vector<4xf32>
                %104 = loop.load %max[0] : f32
                %105 = loop.splat %104 : vector<4xf32>
                %106 = arith.subf %103, %105 : vector<4xf32>
                %107 = math.exp %106 : vector<4xf32>
                loop.store %107, %exp[lane.id]
              }
              %108 = loop.load %exp[lane.id] where [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : vector<4xf32>
              %109 = loop.reduce_lanes add f32 %108 : f32
              %110 = arith.constant 0.000000e+00 : f32
              %111 = loop.holds [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] : i1
              %112 = loop.apply where f32 %111, %109, %110 : f32
              %113 = loop.reduce_threads add f32 %112 across [tx] : f32
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %114 = loop.load %sum_1[0] : f32
                %115 = loop.combine add f32 %114, %113 : f32
                loop.store %115, %sum_1[0]
              }
              loop.if [rioo * 32768 + rioio * 256 + rioii * 128 + ty < ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128, rioo * 32768 + rioio * 256 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 128 + rioii * 128 + ty < n] {
                %116 = loop.load %exp[lane.id] : vector<4xf32>
                %117 = loop.load %sum_1[0] : f32
                %118 = loop.splat %117 : vector<4xf32>
                %119 = arith.divf %116, %118 : vector<4xf32>
                loop.store %119, %out[rioo * 262144 + rioio * 2048 + ((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * ro * 1024 + rioii * 1024 + ty * 8 + tx * 4 + lane.id]
                %120 = loop.load %variance_12[0] : f32
                %121 = loop.load %variance_13[0] : f32
                %122 = loop.load %variance_14[0] : f32
                %123 = loop.load %variance_9[0] : f32
                %124 = loop.load %variance_10[0] : f32
                %125 = loop.load %variance_11[0] : f32
                %126, %127, %128 = loop.combine variance f32 %123, %124, %125, %120, %121, %122 : f32, f32, f32
                loop.store %126, %variance_9[0]
                loop.store %127, %variance_10[0]
                loop.store %128, %variance_11[0]
              }
            }
          }
        }
        %129 = loop.load %variance_9[0] : f32
        %130 = loop.load %variance_10[0] : f32
        %131 = loop.load %variance_11[0] : f32
        %132, %133, %134 = loop.reduce_threads variance f32 %129, %130, %131 across [ty] : f32, f32, f32
        %135 = loop.load %variance_6[0] : f32
        %136 = loop.load %variance_7[0] : f32
        %137 = loop.load %variance_8[0] : f32
        %138, %139, %140 = loop.combine variance f32 %135, %136, %137, %132, %133, %134 : f32, f32, f32
        loop.store %138, %variance_6[0]
        loop.store %139, %variance_7[0]
        loop.store %140, %variance_8[0]
        %141 = loop.load %variance_6[0] : f32
        %142 = loop.load %variance_7[0] : f32
        %143 = loop.load %variance_8[0] : f32
        %144 = loop.load %variance_3[0] : f32
        %145 = loop.load %variance_4[0] : f32
        %146 = loop.load %variance_5[0] : f32
        %147, %148, %149 = loop.combine variance f32 %144, %145, %146, %141, %142, %143 : f32, f32, f32
        loop.store %147, %variance_3[0]
        loop.store %148, %variance_4[0]
        loop.store %149, %variance_5[0]
      }
      loop.if [ty < 1, tx < 1] {
        %150 = loop.load %variance_3[0] : f32
        %151 = loop.load %variance_4[0] : f32
        %152 = loop.load %variance_5[0] : f32
        loop.store %150, %variance_partial[ro]
        loop.store %151, %variance_partial_1[ro]
        loop.store %152, %variance_partial_2[ro]
      }
    }
    %153 = loop.load %variance[0] : f32
    %154 = loop.load %variance_1[0] : f32
    %155 = loop.load %variance_2[0] : f32
    %last = loop.update_semaphore %counters[0] of (max(1, ((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1))
    loop.if %last {
      %156, %157, %158 = loop.grid_reduce variance %variance_partial, %variance_partial_1, %variance_partial_2[ro1] over [ro1 < ((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1] across [ty, tx] : f32, f32, f32
      %159, %160, %161 = loop.combine variance f32 %153, %154, %155, %156, %157, %158 : f32, f32, f32
      loop.store %159, %variance[0]
      loop.store %160, %variance_1[0]
      loop.store %161, %variance_2[0]
      loop.if [ty < 1, tx < 1] {
        %162 = loop.load %variance_2[0] : f32
        %163 = loop.index (max(0, n * 8 - 1)) : i64
        %164 = loop.cast %163 from i64 to f32 : f32
        %165 = arith.divf %162, %164 : f32
        loop.store %165, %out_2[0]
      }
    }
  }
  loop.kernel @kernel3(%x: !loop.buffer<f32[n, 8]>, %picks: !loop.buffer<i64[n, 1]>, %out: !loop.buffer<f32[n, 1]>) blocks [ioo < (n + 511) floordiv 512] threads [tx < 256] attributes {bytes = #hlir<expr (n * 44)>, flops = #hlir<expr (n * 5)>, layout = "S"} {
    loop.if [ioo * 256 + tx < (n + 1) floordiv 2] {
      %0 = loop.load %picks[ioo * 512 + tx * 2 + lane.id] where [ioo * 512 + tx * 2 + lane.id < n] : vector<2xi64>
      %1 = arith.constant 0 : i64
      %2 = loop.index (8) : i64
      %3 = loop.splat %2 : vector<2xi64>
      %4 = arith.addi %0, %3 : vector<2xi64>
      %5 = loop.splat %1 : vector<2xi64>
      %6 = loop.apply less i64 %0, %5 : vector<2xi1>
      %7 = loop.apply where i64 %6, %4, %0 : vector<2xi64>
      %8 = loop.splat %2 : vector<2xi64>
      %9 = loop.apply less u64 %7, %8 : vector<2xi1>
      loop.check %9 where [ioo * 512 + tx * 2 + lane.id < n] else IndexError "an index is out of bounds for an axis with size 8"
      %10 = loop.splat %1 : vector<2xi64>
      %11 = loop.apply where i64 %9, %7, %10 : vector<2xi64>
      loop.let at.2 = %11
      %12 = loop.load %x[ioo * 4096 + tx * 16 + lane.id * 8 + at.2] where [ioo * 512 + tx * 2 + lane.id < n] : vector<2xf32>
      loop.store %12, %out[ioo * 512 + tx * 2 + lane.id] where [ioo * 512 + tx * 2 + lane.id < n]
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
  loop.kernel @copy(%source: !loop.buffer<f32[1, 8]>, %out: !loop.buffer<f32[1, 8]>) blocks [e2o < 1] threads [tx < 256] attributes {bytes = #hlir<expr (64)>, flops = #hlir<expr (0)>, layout = "S"} {
    loop.if [e2o * 256 + tx < 8] {
      %0 = loop.load %source[e2o * 256 + tx] : f32
      loop.store %0, %out[e2o * 256 + tx]
    }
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
    loop.buckets {
      loop.launch @kernel1(%x, %w, %product) when [n < 33]
      loop.launch @kernel1.bucket(%x, %w, %product) when [n >= 33, n < 1025]
      loop.launch @kernel1.bucket1(%x, %w, %product) when [n >= 33, n >= 1025]
    } {step = #loop.step<1 wave 0>}
    loop.launch @kernel3(%x, %picks, %picked) {step = #loop.step<2 wave 0>}
    loop.launch @kernel4(%true, %start) {step = #loop.step<3 wave 0>}
    loop.for t in 0 to min(5, n) attributes {of_calls, step = #loop.step<4 wave 1 after [0]>} {
      loop.launch @kernel0(%x, %old)
    }
    %soft = loop.alloc output : !loop.buffer<f32[n, 8]>
    %best = loop.alloc output : !loop.buffer<i64[n]>
    %spread = loop.alloc output : !loop.buffer<f32[]>
    %0 = loop.alloc scratch at (((n * 32 + 63) floordiv 64) * 64 + 64) : !loop.buffer<f32[((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1]>
    %1 = loop.alloc scratch at (((((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) * 4 + 3) floordiv 64) * 64 + ((n * 32 + 63) floordiv 64) * 64 + 128) : !loop.buffer<f32[((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1]>
    %2 = loop.alloc scratch at (((((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) * 4 + 3) floordiv 64) * 128 + ((n * 32 + 63) floordiv 64) * 64 + 192) : !loop.buffer<f32[((n - 1) floordiv (((max(303, (n + 527) floordiv 528) + 127) floordiv 128) * 128)) + 1]>
    %3 = loop.alloc semaphore at (0) : !loop.buffer<i32[1]>
    loop.launch @kernel2(%product, %x, %soft, %best, %spread, %0, %1, %2, %3) {step = #loop.step<5 wave 2 after [1]>}
    loop.while %true attributes {step = #loop.step<6 wave 3 after [3]>} {
      loop.launch @kernel5(%start, %true)
    }
    func.return %soft, %best, %spread, %picked, %old, %start : !loop.buffer<f32[n, 8]>, !loop.buffer<i64[n]>, !loop.buffer<f32[]>, !loop.buffer<f32[n, 1]>, !loop.buffer<f32[1, 8]>, !loop.buffer<f32[]>
  }
}

