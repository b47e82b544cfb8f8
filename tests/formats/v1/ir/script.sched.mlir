// The steps of a script that the automatic schedules lack.

builtin.module attributes {cinn.stage = "fused"} {
  sched.kernel @H(%A: !loop.buffer<f32[n, 12]>, %B: !loop.buffer<f32[12, 10]>) -> (%G: !loop.buffer<f32[n, 10]>, %H: !loop.buffer<f32[12, 10]>) attributes {stages} {
    %D = sched.alloc : !loop.buffer<f32[n, 12]>
    %E = sched.alloc : !loop.buffer<f32[12, 10]>
    %C = sched.alloc : !loop.buffer<f32[n, 10]>
    %F = sched.alloc : !loop.buffer<f32[n, 10]>
    sched.for i < n {
      sched.for j < 12 {
        sched.block D {
          %0 = sched.load %A[i, j] : f32
          %1 = arith.constant 2.000000e+00 : f32
          %2 = arith.mulf %0, %1 : f32
          sched.store %2, %D[i, j]
        }
      }
    }
    sched.for i1 < 12 {
      sched.for j1 < 10 {
        sched.block E {
          %3 = sched.load %B[i1, j1] : f32
          %4 = arith.constant 1.000000e+00 : f32
          %5 = arith.addf %3, %4 : f32
          sched.store %5, %E[i1, j1]
        }
      }
    }
    sched.for i2 < n {
      sched.for j2 < 10 {
        %C.sum = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
        sched.for r < 12 {
          sched.block C {
            %6 = sched.load %D[i2, r] : f32
            %7 = sched.load %E[r, j2] : f32
            %8 = arith.mulf %6, %7 : f32
            sched.reduce add %8 into %C.sum[]
          }
        }
        sched.block C.result {
          %9 = sched.load %C.sum[] : f32
          sched.store %9, %C[i2, j2]
        }
      }
    }
    sched.for i3 < n {
      sched.for j3 < 10 {
        sched.block F {
          %10 = sched.load %C[i3, j3] : f32
          %11 = arith.constant 1.000000e+00 : f32
          %12 = arith.subf %10, %11 : f32
          sched.store %12, %F[i3, j3]
        }
      }
    }
    sched.for i4 < n {
      sched.for j4 < 10 {
        sched.block G {
          %13 = sched.load %F[i4, j4] : f32
          %14 = math.absf %13 : f32
          sched.store %14, %G[i4, j4]
        }
      }
    }
    sched.for p < 12 {
      sched.for q < 10 {
        sched.block H {
          %15 = sched.load %B[p, q] : f32
          %16 = arith.constant 3.000000e+00 : f32
          %17 = arith.mulf %15, %16 : f32
          sched.store %17, %H[p, q]
        }
      }
    }
  }
  sched.script @H {
    %E = sched.get_block E
    sched.compute_inline %E
    %G = sched.get_block G
    sched.reverse_compute_inline %G
    %i2 = sched.get_loop i2
    %j2 = sched.get_loop j2
    %i2o, %j2o, %i2i, %j2i = sched.tile %i2, %j2 by [4, 8]
    %D = sched.get_block D
    sched.compute_at %D at %i2o
    %F = sched.get_block F
    sched.reverse_compute_at %F at %i2o
    sched.parallel %i2o
    sched.sink %j2i
    %C = sched.get_block C
    %C_fold = sched.cache_write %C
    %r = sched.get_loop r
    %C_init = sched.decompose_reduction %C at %r
    %p = sched.get_loop p
    %q = sched.get_loop q
    sched.skew %p, %q by (1)
    sched.reorder %q, %p
  }
  func.func @main(%A: !hlir.tensor<f32[n, 12]>, %B: !hlir.tensor<f32[12, 10]>) -> (!hlir.tensor<f32[n, 10]>, !hlir.tensor<f32[12, 10]>) attributes {cinn.inputs = ["A", "B"], cinn.outputs = ["G", "H"]} {
    %G, %H = sched.call [@H](%A, %B) : !hlir.tensor<f32[n, 10]>, !hlir.tensor<f32[12, 10]>
    func.return %G, %H : !hlir.tensor<f32[n, 10]>, !hlir.tensor<f32[12, 10]>
  }
}
