// cinn-xdsl tuning record, version 1
// target: "cpu"
// budget: 1.0
// candidates: 1
// buckets: [{"speedup": 2.0, "choices": {"strategy": "tiled"}}]
builtin.module attributes {cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}} {
  sched.kernel @C(%A: !loop.buffer<f32[40, 300]>, %B: !loop.buffer<f32[300, 50]>) -> (%C: !loop.buffer<f32[40, 50]>) {
    sched.for i < 40 {
      sched.for j < 50 {
        %C.sum = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
        sched.for r < 300 {
          sched.block C {
            %0 = sched.load %A[i, r] : f32
            %1 = sched.load %B[r, j] : f32
            %2 = arith.mulf %0, %1 : f32
            sched.reduce add %2 into %C.sum[]
          }
        }
        sched.block C.result {
          %3 = sched.load %C.sum[] : f32
          sched.store %3, %C[i, j]
        }
      }
    }
  }
  sched.script @C {
    %i = sched.get_loop i
    %io, %ii = sched.split %i by (4)
    %j = sched.get_loop j
    %jo, %ji = sched.split %j by (8)
    sched.sink %ii
    sched.sink %ji
    %ioo, %ioi = sched.split %io by (4)
    sched.reorder %jo, %ioo, %ioi
    sched.parallel %jo
    sched.parallel %ioo
    %C = sched.get_block C
    %r = sched.get_loop r
    %ji1 = sched.get_loop ji1
    %C_cache = sched.cache_read %C load 1 layout [%r, %ji1]
    sched.vectorize %ji1 lanes 8
    %ji2 = sched.get_loop ji2
    sched.vectorize %ji2 lanes 8
    %ii1 = sched.get_loop ii1
    sched.unroll %ii1
    %ii2 = sched.get_loop ii2
    sched.unroll %ii2
    %ro, %ri = sched.split %r by (256)
    sched.cascade %ro
    %ji3 = sched.get_loop ji3
    sched.vectorize %ji3 lanes 8
  }
}
