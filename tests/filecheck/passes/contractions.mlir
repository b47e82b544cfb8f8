// RUN: cinn-opt %s -p 'cinn-cpu{until=fused}' | filecheck %s --check-prefix=FUSED
// RUN: cinn-opt %s -p 'cinn-cpu{until=sched}' | filecheck %s --check-prefix=SCRIPT
// RUN: cinn-opt %s -p cinn-cpu | filecheck %s --check-prefix=LOOP

// What comes before a matmul is stored. The scaling moves before the transposition, and is its epilogue.
// FUSED:      hlir.fusion
// FUSED-NEXT:   hlir.exp
// FUSED-NEXT:   hlir.yield
// FUSED:      hlir.fusion
// FUSED:        hlir.matmul
// FUSED:        hlir.mul
// FUSED-NEXT:   hlir.yield
// FUSED:      hlir.fusion
// FUSED-NEXT:   hlir.transpose

// With AVX2 a tile is 6 rows of 16, and a slab of the right operand is packed for all the tiles of a task.
// SCRIPT:      sched.script @kernel1
// SCRIPT:        sched.split %{{.*}} by (16)
// SCRIPT:        sched.split %{{.*}} by (256)
// SCRIPT:        sched.split %{{.*}} by (6)
// SCRIPT:        sched.reorder
// SCRIPT:        sched.cache_write
// SCRIPT:        sched.cache_read
// SCRIPT:        sched.parallel

// The last tile of a symbolic row count is still unrolled, so its sums stay in registers.
// LOOP:      loop.kernel @kernel1
// LOOP:        loop.for {{.*}} in 0 to 6 unrolled
// LOOP:          loop.multiply_add {{.*}} : vector<16xf32>
// LOOP:        loop.for iii in 0 to 6 unrolled
// LOOP-NEXT:     loop.if [{{.*}} + iii < n]
!x = !hlir.tensor<f32[n, 512]>
!w = !hlir.tensor<f32[512, 64]>
!y = !hlir.tensor<f32[n, 64]>
!t = !hlir.tensor<f32[64, n]>
builtin.module attributes {cinn.target = {cpu = "x86-64-v3"}} {
  func.func @main(%x: !x, %w: !w) -> !t {
    %e = hlir.exp %x : !x
    %y = hlir.matmul %e, %w : !x, !w -> !y
    %t = hlir.transpose %y axes [1, 0] : !y -> !t
    %three = hlir.constant f32[3.0] : !t
    %z = hlir.mul %t, %three : !t
    func.return %z : !t
  }
}
