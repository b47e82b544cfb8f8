// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The threads of a block, and the ops at which they meet.

// CHECK: error: a block has 1 to 1024 threads, along one or two axes of constant extent, not [33, 32]
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [ty < 33, tx < 32] {}

// -----

// CHECK: error: a block has 1 to 1024 threads, along one or two axes of constant extent, not [2, 2, 2]
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [a < 2, b < 2, c < 2] {}

// -----

// CHECK: error: a block has 1 to 1024 threads, along one or two axes of constant extent, not [n]
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [] threads [t < n] {}

// -----

// CHECK: error: loop.kernel defines t, but that name is already in use
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [t < 2] threads [t < 32] {}

// -----

// CHECK: error: a shared buffer has a constant size of at most 1 MiB, unlike f32[n]
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [] threads [t < 32] {
  %tile = loop.alloc shared : !loop.buffer<f32[n]>
}

// -----

// CHECK: error: loop.reduce_threads is across [b], but the axes of the kernel's threads are [t]
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [b < 2] threads [t < 32] {
  %v = loop.load %x[t] : f32
  %s = loop.reduce_threads add f32 %v across [b] : f32
}

// -----

// CHECK: error: loop.grid_reduce is across [tx, ty], but the axes of the kernel's threads are [ty, tx]
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [ty < 2, tx < 32] {
  %s = loop.grid_reduce add %x[c] over [c < 64] across [tx, ty] : f32
}

// -----

// CHECK: error: threads are in no order, so they cannot combine by `argmin_next`
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [t < 32] {
  %v = loop.load %x[t] : f32
  %i = loop.index (t) : i64
  %least, %at = loop.reduce_threads argmin_next f32 %v, %i across [t] : f32, i64
}

// -----

// CHECK: error: every thread of a block must reach loop.barrier, but the loop.if around it may differ
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [t < 32] {
  loop.if [t < 16] {
    loop.barrier
  }
}

// -----

// CHECK: error: every thread of a block must reach loop.reduce_threads, but the loop.for around it may differ
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [t < 32] {
  loop.for i in 0 to t {
    %v = loop.load %x[i] : f32
    %s = loop.reduce_threads add f32 %v across [t] : f32
  }
}

// -----

// What a thread loads is its own too, and so is a symbol that is made of it.
// CHECK: error: every thread of a block must reach loop.grid_reduce, but the loop.if around it may differ
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [t < 32] {
  %v = loop.load %x[t] : f32
  %i = loop.cast %v from f32 to i64 : i64
  loop.let at = %i
  loop.if [at < 3] {
    %s = loop.grid_reduce add %x[c] over [c < 64] across [t] : f32
  }
}

// -----

// Each thread has its own local buffer.
// CHECK: error: every thread of a block must reach loop.barrier, but the loop.if around it may differ
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [t < 32] {
  %flags = loop.alloc local : !loop.buffer<bool[1]>
  %flag = loop.load %flags[0] : i1
  loop.if %flag {
    loop.barrier
  }
}

// -----

// A fold along one axis leaves the threads along the other apart.
// CHECK: error: every thread of a block must reach loop.barrier, but the loop.if around it may differ
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [ty < 2, tx < 32] {
  %mine = loop.holds [tx < ty] : i1
  %any = loop.reduce_threads max bool %mine across [tx] : i1
  loop.if %any {
    loop.barrier
  }
}

// -----

// A fold along every axis brings them together.
// CHECK-LABEL: loop.kernel @together(
loop.kernel @together(%x: !loop.buffer<f32[64]>) blocks [] threads [t < 32] {
  %mine = loop.holds [t < 1] : i1
  %any = loop.reduce_threads max bool %mine across [t] : i1
  loop.if %any {
    loop.barrier
  }
}

// -----

// CHECK: error: a block has one semaphore, but this one may differ from thread to thread
loop.kernel @k(%counters: !loop.buffer<i32[32]>) blocks [] threads [t < 32] {
  %last = loop.update_semaphore %counters[t] of (1)
}

// -----

// CHECK: error: loop.load is out of bounds when t = 31: it reaches [64] in %x
loop.kernel @k(%x: !loop.buffer<f32[64]>) blocks [] threads [t < 32] {
  %v = loop.load %x[t * 2 + 2] : f32
}
func.func @main(%x: !loop.buffer<f32[64]>) {
  loop.launch @k(%x)
  func.return
}
