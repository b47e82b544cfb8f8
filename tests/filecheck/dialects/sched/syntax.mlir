// RUN: cinn-opt %s | cinn-opt | filecheck %s
// RUN: cinn-opt %s --print-op-generic | cinn-opt | filecheck %s

!matrix = !loop.buffer<f32[n, 8]>
!column = !loop.buffer<f32[n]>

// CHECK-LABEL: sched.kernel @loops(%x: !loop.buffer<f32[n, 8]>) -> (%y: !loop.buffer<f32[n, 8]>) {
// CHECK-NEXT:    sched.for io < (n + 3) floordiv 4 parallel {
// CHECK-NEXT:      sched.for ii < min(4, n - io * 4) unrolled {
// CHECK-NEXT:        sched.touch %x[io * 4 + ii + 4, 0]
// CHECK-NEXT:        sched.for j < 8 vector 16 {
// CHECK-NEXT:          sched.block shift {
// CHECK-NEXT:            %v = sched.load %x[io * 4 + ii, j - 1] where [j >= 1] : f32
// CHECK-NEXT:            sched.store streaming %v, %y[io * 4 + ii, j]
sched.kernel @loops(%x: !matrix) -> (%y: !matrix) {
  sched.for io < (n + 3) floordiv 4 parallel {
    sched.for ii < min(4, n - io * 4) unrolled {
      sched.touch %x[io * 4 + ii + 4, 0]
      sched.for j < 8 vector 16 {
        sched.block shift {
          %v = sched.load %x[io * 4 + ii, j - 1] where [j > 0] : f32
          sched.store streaming %v, %y[io * 4 + ii, j]
        }
      }
    }
  }
}

// CHECK-LABEL: sched.kernel @argmax({{.*}}) -> (%y: !loop.buffer<i64[]>) when [n >= 1] {
// CHECK-NEXT:    %best = sched.alloc init f32[-inf] : !loop.buffer<f32[]>
// CHECK-NEXT:    %at = sched.alloc init i64[0] : !loop.buffer<i64[]>
// CHECK-NEXT:    %unused = sched.alloc : !loop.buffer<f32[n]>
// CHECK-NEXT:    sched.for r < n {
// CHECK:           sched.reduce argmax %v, %position into %best, %at[]
// CHECK:         sched.store %found, %y[]
sched.kernel @argmax(%x: !column) -> (%y: !loop.buffer<i64[]>) when [n > 0] {
  %best = sched.alloc init f32[-inf] : !loop.buffer<f32[]>
  %at = sched.alloc init i64[0] : !loop.buffer<i64[]>
  %unused = sched.alloc : !column
  sched.for r < n {
    sched.block search {
      %v = sched.load %x[r] : f32
      %position = loop.index (r) : i64
      sched.reduce argmax %v, %position into %best, %at[]
    }
  }
  sched.block result {
    %found = sched.load %at[] : i64
    sched.store %found, %y[]
  }
}

// CHECK-LABEL: sched.kernel @threads(
// CHECK-NEXT:    sched.for i < 3 threadIdx.y 4 {
// CHECK-NEXT:      sched.for j < 8 threadIdx.x 32 {
sched.kernel @threads(%x: !matrix) -> () {
  sched.for i < 3 threadIdx.y 4 {
    sched.for j < 8 threadIdx.x 32 {}
  }
}

// Steps are checked when they are applied, so these need not make sense together.
// CHECK-LABEL: sched.script @loops when [n < 64] {
// CHECK-NEXT:    %i = sched.get_loop i
// CHECK-NEXT:    %b = sched.get_block shift
// CHECK-NEXT:    %outer, %inner = sched.split %i by ((n floordiv 4) + 1)
// CHECK-NEXT:    %both = sched.fuse %outer, %inner
// CHECK-NEXT:    sched.reorder %inner, %outer
// CHECK-NEXT:    sched.sink %i
// CHECK-NEXT:    sched.parallel %i
// CHECK-NEXT:    sched.unroll %i
// CHECK-NEXT:    sched.vectorize %i lanes 16
// CHECK-NEXT:    sched.bind %i to threadIdx.x of 32
// CHECK-NEXT:    sched.rfactor %i
// CHECK-NEXT:    sched.cascade %i
// CHECK-NEXT:    sched.two_pass %b
// CHECK-NEXT:    sched.compute_inline %b
// CHECK-NEXT:    %copy = sched.cache_read %b load 0 layout{{ ?}}[%inner, %outer]
// CHECK-NEXT:    %back = sched.cache_write %b layout{{ ?}}[%inner]
// CHECK-NEXT:    sched.prefetch %i input 0 [i + 1, 0]
// CHECK-NEXT:    sched.stream_store %b
// CHECK-NEXT:  }
// CHECK-NEXT:  sched.script @loops {
// CHECK-NEXT:  }
sched.script @loops when [n < 64] {
  %i = sched.get_loop i
  %b = sched.get_block shift
  %outer, %inner = sched.split %i by (n floordiv 4 + 1)
  %both = sched.fuse %outer, %inner
  sched.reorder %inner, %outer
  sched.sink %i
  sched.parallel %i
  sched.unroll %i
  sched.vectorize %i lanes 16
  sched.bind %i to threadIdx.x of 32
  sched.rfactor %i
  sched.cascade %i
  sched.two_pass %b
  sched.compute_inline %b
  %copy = sched.cache_read %b load 0 layout [%inner, %outer]
  %back = sched.cache_write %b layout [%inner]
  sched.prefetch %i input 0 [i + 1, 0]
  sched.stream_store %b
}
sched.script @loops {}

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %y = sched.call [@loops](%x) : !hlir.tensor<f32[n, 8]>
func.func @main(%x: !hlir.tensor<f32[n, 8]>) -> !hlir.tensor<f32[n, 8]> {
  %y = sched.call [@loops](%x) : !hlir.tensor<f32[n, 8]>
  func.return %y : !hlir.tensor<f32[n, 8]>
}
