// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The host function, and what its calls would do in the kernels.

// CHECK: error: there is no kernel @missing
// CHECK: the module has @k
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@missing](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: @k takes (f32[4]), but this sched.call has (f32[n])
sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: @k gives (f32[n]), but this sched.call has (i32[n])
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<i32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<i32[n]>
  func.return %y : !hlir.tensor<i32[n]>
}

// -----

// CHECK: error: result 0 is %x, not an output of its own
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %x : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: cannot compile hlir.neg in a host function
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {}
func.func @main(%x: !hlir.tensor<f32[n]>) {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  %z = hlir.neg %y : !hlir.tensor<f32[n]>
  func.return
}

// -----

// CHECK: error: the symbol m is not defined here
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {}
sched.script @k when [m < 8] {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: nothing writes the output %y
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: nothing writes the output %y
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < 0 {
    sched.block b {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: sched.load is out of bounds when n = 1, i = 0: it reaches [1] in %x, which is f32[n]
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for i < n {
    sched.block b {
      %v = sched.load %x[i + 1] : f32
      sched.store %v, %y[i]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: sched.load reads %t before anything writes it
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block b {
      %v = sched.load %t[i] : f32
      sched.store %v, %y[i]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: none of the kernels of this sched.call runs when n = 100
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) when [n < 100] {
  sched.for i < n {
    sched.block b {
      %v = sched.load %x[i] : f32
      sched.store %v, %y[i]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// CHECK: error: cinn.stage is loop, but this sched.kernel is at the sched stage
// CHECK: give cinn.stage an earlier stage
builtin.module attributes {cinn.stage = "loop"} {
  sched.kernel @k(%x: !loop.buffer<f32[4]>) -> (%y: !loop.buffer<f32[4]>) {}
}

// -----

// CHECK: error: sched.load reads %t before anything writes it
sched.kernel @k(%x: !loop.buffer<f32[]>) -> (%y: !loop.buffer<f32[]>) {
  %t = sched.alloc : !loop.buffer<f32[]>
  sched.for i < 0 {
    sched.block never {
      %v = sched.load %x[] : f32
      sched.store %v, %t[]
    }
  }
  sched.block copy {
    %w = sched.load %t[] : f32
    sched.store %w, %y[]
  }
}
func.func @main(%x: !hlir.tensor<f32[]>) -> !hlir.tensor<f32[]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[]>
  func.return %y : !hlir.tensor<f32[]>
}
