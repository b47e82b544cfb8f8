builtin.module attributes {cinn.stage = "fused", cinn.target = {triple = "x86_64-unknown-linux-gnu", cpu = "x86-64", features = "", vector_bytes = 16 : i64}} {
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
  func.func @main(%A: !hlir.tensor<f32[40, 300]>, %B: !hlir.tensor<f32[300, 50]>) -> !hlir.tensor<f32[40, 50]> attributes {cinn.inputs = ["A", "B"], cinn.outputs = ["C"]} {
    %C = sched.call [@C](%A, %B) : !hlir.tensor<f32[40, 50]>
    func.return %C : !hlir.tensor<f32[40, 50]>
  }
}
