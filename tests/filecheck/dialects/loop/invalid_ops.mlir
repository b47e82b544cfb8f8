// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// What each op checks of itself.

// CHECK: error: unknown scope `heap`: use local, shared, output, scratch, semaphore
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %t = loop.alloc heap : !loop.buffer<f32[4]>
}

// -----

// CHECK: error: a local buffer has a constant size of at most 1 MiB, unlike f32[n]
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [] {
  %t = loop.alloc local : !loop.buffer<f32[n]>
}

// -----

// CHECK: error: 2 elements of f32 cannot fill f32[3]
func.func @main() {
  %c = loop.constant f32[1.0, 2.0] : !loop.buffer<f32[3]>
  func.return
}

// -----

// CHECK: error: loop.load takes one offset, not [0, 1]
loop.kernel @k(%x: !loop.buffer<f32[2, 2]>) blocks [] {
  %s = loop.load %x[0, 1] : f32
}

// -----

// CHECK: error: a value in f32[4] must be vector<4xf32>, but is vector<4xi32>
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %v = loop.load %x[lane.id] : vector<4xi32>
}

// -----

// CHECK: error: expected a scalar, or a vector of 2 to 512 lanes, but got vector<1024xf32>
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %v = loop.load %x[0] : vector<1024xf32>
}

// -----

// CHECK: error: cannot unroll from 0 to n: the bounds must be constants at most 256 apart
loop.kernel @k(%x: !loop.buffer<f32[n]>) blocks [] {
  loop.for i in 0 to n unrolled {}
}

// -----

// CHECK: error: the flag must be i1, but is f32
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  loop.if %s {}
}

// -----

// CHECK: error: there is no function `gcd` of f32
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  %r = loop.apply gcd f32 %s, %s : f32
}

// -----

// CHECK: error: `add` takes 2 operands, not 1
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  %r = loop.apply add f32 %s : f32
}

// -----

// CHECK: error: the result of `less` must be i1, but is f32
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  %r = loop.apply less f32 %s, %s : f32
}

// -----

// CHECK: error: the operand must be f64, but is f32
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  %r = loop.cast %s from f64 to i32 : i32
}

// -----

// CHECK: error: an index is made of i32 or i64, not f32
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %i = loop.index (1) : f32
}

// -----

// CHECK: error: the value of i must be i64, but is f32
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  loop.let i = %s
}

// -----

// CHECK: error: loop.check can raise ValueError or IndexError or OverflowError or ZeroDivisionError, not KeyError
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %ok = loop.holds [] : i1
  loop.check %ok else KeyError "no"
}

// -----

// CHECK: error: the operand must be f32, but is vector<4xf32>
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %v = loop.load %x[lane.id] : vector<4xf32>
  %r = loop.splat %v : vector<4xf32>
}

// -----

// CHECK: error: cannot pick the lanes [0, 8] from two of vector<4xf32>
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %v = loop.load %x[lane.id] : vector<4xf32>
  %r = loop.shuffle %v, %v lanes [0, 8] : vector<2xf32>
}

// -----

// CHECK: error: loop.combine needs 2 operands, not 1
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  %r = loop.combine add f32 %s : f32
}

// -----

// CHECK: error: loop.reduce_lanes needs a power of two of lanes, not 3
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %v = loop.load %x[lane.id] : vector<3xf32>
  %r = loop.reduce_lanes add f32 %v : f32
}

// -----

// CHECK: error: loop.multiply_add needs three operands and a result of f32 or f64, not f32, f32, f32
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %s = loop.load %x[0] : f32
  %r = loop.multiply_add %s, %s : f32
}

// -----

// CHECK: error: loop.grid_reduce takes one offset and one range, and has a result for each buffer
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %r = loop.grid_reduce add %x[0] over [] : f32
}

// -----

// CHECK: error: a semaphore is at one offset in a buffer of i32, not at [0] in f32[4]
loop.kernel @k(%x: !loop.buffer<f32[4]>) blocks [] {
  %last = loop.update_semaphore %x[0] of (4)
}

// -----

// CHECK: error: loop.buckets holds one or more loop.launch, and nothing else
func.func @main() {
  loop.buckets {
    %t = loop.alloc scratch : !loop.buffer<f32[4]>
  }
  func.return
}
