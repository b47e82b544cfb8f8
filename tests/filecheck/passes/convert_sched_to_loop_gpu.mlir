// RUN: cinn-opt %s -p convert-sched-to-loop | filecheck %s

!row = !loop.buffer<f32[64]>
!scalar = !loop.buffer<f32[]>

builtin.module attributes {cinn.target = {arch = "sm_90", shared_bytes = 1024}} {
  // Bound loops become the kernel's threads, and those past the end of a loop skip its body.
  // CHECK-LABEL: loop.kernel @guards(
  // CHECK-SAME:  blocks [io < (n + 3) floordiv 4] threads [ty < 4, tx < 32]
  // CHECK-NEXT:  loop.if [io * 4 + ty < n] {
  // CHECK-NEXT:    loop.if [tx < 20] {
  // CHECK-NEXT:      loop.load %x[io * 80 + ty * 20 + tx] : f32
  sched.kernel @guards(%x: !loop.buffer<f32[n, 20]>) -> (%y: !loop.buffer<f32[n, 20]>) {
    sched.for io < (n + 3) floordiv 4 parallel {
      sched.for ii < min(4, n - io * 4) threadIdx.y 4 {
        sched.for j < 20 threadIdx.x 32 {
          sched.block copy {
            %v = sched.load %x[io * 4 + ii, j] : f32
            sched.store %v, %y[io * 4 + ii, j]
          }
        }
      }
    }
  }

  // Each thread reads back only what it wrote, so it keeps its 2 of the 64 elements, and nobody waits.
  // CHECK-LABEL: loop.kernel @row_in_registers(
  // CHECK-NEXT:  %row = loop.alloc local : !loop.buffer<f32[2]>
  // CHECK:       loop.store %{{\w+}}, %row[a]
  // CHECK-NOT:   loop.barrier
  // CHECK:       loop.load %row[c]
  sched.kernel @row_in_registers(%x: !row) -> (%y: !row) {
    %row = sched.alloc : !row
    sched.for a < 2 unrolled {
      sched.for b < 32 threadIdx.x 32 {
        sched.block keep {
          %v = sched.load %x[a * 32 + b] : f32
          sched.store %v, %row[a * 32 + b]
        }
      }
    }
    sched.for c < 2 unrolled {
      sched.for d < 32 threadIdx.x 32 {
        sched.block use {
          %w = sched.load %row[c * 32 + d] : f32
          sched.store %w, %y[c * 32 + d]
        }
      }
    }
  }

  // A thread reads what another wrote. The next iteration must not write it again too soon, either.
  // CHECK-LABEL: loop.kernel @exchange(
  // CHECK-NEXT:  %row = loop.alloc shared : !loop.buffer<f32[64]>
  // CHECK-NEXT:  loop.for i in 0 to n {
  // CHECK-NEXT:    loop.barrier
  // CHECK:         loop.store %{{\w+}}, %row[tx]
  // CHECK-NEXT:    loop.barrier
  // CHECK-NEXT:    loop.load %row[63 - tx]
  sched.kernel @exchange(%x: !loop.buffer<f32[n, 64]>) -> (%y: !loop.buffer<f32[n, 64]>) {
    sched.for i < n {
      %row = sched.alloc : !row
      sched.for a < 64 threadIdx.x 64 {
        sched.block keep {
          %v = sched.load %x[i, a] : f32
          sched.store %v, %row[a]
        }
      }
      sched.for b < 64 threadIdx.x 64 {
        sched.block use {
          %w = sched.load %row[63 - b] : f32
          sched.store %w, %y[i, b]
        }
      }
    }
  }

  // What does not fit the target's shared memory goes to scratch, behind the same barrier.
  // CHECK-LABEL: loop.kernel @too_large(
  // CHECK-SAME:  %[[ROW:\w+]]: !loop.buffer<f32[512]>) blocks
  // CHECK:       loop.store %{{\w+}}, %[[ROW]][tx]
  // CHECK-NEXT:  loop.barrier
  sched.kernel @too_large(%x: !loop.buffer<f32[512]>) -> (%y: !loop.buffer<f32[512]>) {
    %row = sched.alloc : !loop.buffer<f32[512]>
    sched.for a < 512 threadIdx.x 512 {
      sched.block keep {
        %v = sched.load %x[a] : f32
        sched.store %v, %row[a]
      }
    }
    sched.for b < 512 threadIdx.x 512 {
      sched.block use {
        %w = sched.load %row[511 - b] : f32
        sched.store %w, %y[b]
      }
    }
  }

  // Idle threads join a fold with its identity. All get the result, and the first stores it.
  // CHECK-LABEL: loop.kernel @fold(
  // CHECK:       %[[V:\w+]] = loop.load %x[tx] where [tx < 20]
  // CHECK:       %[[EACH:\w+]] = loop.apply where f32 %{{\w+}}, %[[V]], %{{\w+}}
  // CHECK-NEXT:  loop.reduce_threads max f32 %[[EACH]] across [tx]
  // CHECK:       loop.if [tx < 1] {
  // CHECK:         loop.store %{{\w+}}, %y[0]
  sched.kernel @fold(%x: !row) -> (%y: !scalar) {
    %top = sched.alloc init f32[-inf] : !scalar
    sched.for r < 20 threadIdx.x 32 {
      sched.block max {
        %v = sched.load %x[r] : f32
        sched.reduce max %v into %top[]
      }
    }
    sched.block result {
      %w = sched.load %top[] : f32
      sched.store %w, %y[]
    }
  }

  // The threads of the last block share the fold of the chunks.
  // CHECK-LABEL: loop.kernel @shared_fold(
  // CHECK-SAME:  %[[SUMS:\w+]]: !loop.buffer<f32[2]>) blocks [c < 2] threads [tx < 32]
  // CHECK:       loop.reduce_threads add
  // CHECK:       loop.if [tx < 1] {
  // CHECK:         loop.store %{{\w+}}, %[[SUMS]][c]
  // CHECK:       loop.grid_reduce add %[[SUMS]][k] over [k < 2] across [tx]
  sched.kernel @shared_fold(%x: !row) -> (%y: !scalar) {
    %total = sched.alloc init f32[0.0] : !scalar
    %sums = sched.alloc : !loop.buffer<f32[2]>
    sched.for c < 2 parallel {
      %sum = sched.alloc init f32[0.0] : !scalar
      sched.for r < 32 threadIdx.x 32 {
        sched.block add {
          %v = sched.load %x[c * 32 + r] : f32
          sched.reduce add %v into %sum[]
        }
      }
      sched.block leave {
        %s = sched.load %sum[] : f32
        sched.store %s, %sums[c]
      }
    }
    sched.for k < 2 {
      sched.block fold {
        %p = sched.load %sums[k] : f32
        sched.reduce add %p into %total[]
      }
    }
    sched.block result {
      %w = sched.load %total[] : f32
      sched.store %w, %y[]
    }
  }
}
