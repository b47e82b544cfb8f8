// RUN: cinn-opt %s -p sched-apply,convert-sched-to-loop --split-input-file --verify-diagnostics | filecheck %s

// Two parallel loops are two launches, with scratch between them.
// CHECK: loop.kernel @k.first({{.*}}) blocks [i < n]
// CHECK: loop.kernel @k.second({{.*}}) blocks [j < n]
// CHECK: %t = loop.alloc scratch : !loop.buffer<f32[n]>
// CHECK-NEXT: loop.launch @k.first(%x{{.*}}, %t{{.*}})
// CHECK-NEXT: loop.launch @k.second(%t{{.*}}, %y{{.*}})
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n parallel {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n parallel {
    sched.block second {
      %v = sched.load %t[n - 1 - j] : f32
      sched.store %v, %y[j]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// A serial loop around a parallel one runs on the host. The grid is for its longest iteration.
// CHECK: loop.kernel @k.copy({{.*}}) blocks [j < n]
// CHECK-NEXT: loop.if [j < i + 1]
// CHECK: loop.for i in 0 to n {
// CHECK-NEXT: loop.launch @k.copy
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, n]>) {
  sched.for i < n {
    sched.for j < i + 1 parallel {
      sched.block copy {
        %v = sched.load %x[i, j] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n, n]>) -> !hlir.tensor<f32[n, n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n, n]>
  func.return %y : !hlir.tensor<f32[n, n]>
}

// -----

// A temporary that tasks share is filled by a launch of its own.
// CHECK: loop.launch @k.t.fill
// CHECK-NEXT: loop.launch @k.first
// CHECK-NEXT: loop.launch @k.second
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc init f32[5.0] : !loop.buffer<f32[n + 1]>
  sched.for i < n parallel {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[j + 1] : f32
      sched.store %v, %y[j]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// Parallel loops with a serial one between them become one grid.
// CHECK: blocks [i < n, j < n]
// CHECK: loop.for k in 0 to 3 {
// CHECK-NEXT: loop.launch
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> (%y: !loop.buffer<f32[n, 3, n]>) {
  sched.for i < n parallel {
    sched.for k < 3 {
      sched.for j < n parallel {
        sched.block copy {
          %v = sched.load %x[i, j] : f32
          sched.store %v, %y[i, k, j]
        }
      }
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[n, n]>) -> !hlir.tensor<f32[n, 3, n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n, 3, n]>
  func.return %y : !hlir.tensor<f32[n, 3, n]>
}

// -----

// Work that is too much for each task to repeat gets a launch.
// CHECK: loop.launch @k.first
// CHECK-NEXT: loop.launch @k.second
sched.kernel @k(%x: !loop.buffer<f32[100000]>) -> (%y: !loop.buffer<f32[100000]>) {
  %t = sched.alloc : !loop.buffer<f32[100000]>
  sched.for i < 100000 {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < 100000 parallel {
    sched.block second {
      %v = sched.load %t[j] : f32
      sched.store %v, %y[j]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[100000]>) -> !hlir.tensor<f32[100000]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[100000]>
  func.return %y : !hlir.tensor<f32[100000]>
}

// -----

// The tasks whose tiles are whole have no mask.
// CHECK: loop.if [jo < 2] {
// CHECK: loop.load %x[i * 20 + jo * 8 + lane.id] : vector<8xf32>
// CHECK: loop.if [jo >= 2] {
// CHECK: loop.load %x[{{.*}}] where
sched.kernel @k(%x: !loop.buffer<f32[n, 20]>) -> (%y: !loop.buffer<f32[n, 20]>) {
  sched.for jo < 3 parallel {
    sched.for i < n {
      sched.for ji < min(8, 20 - jo * 8) vector 8 {
        sched.block copy {
          %v = sched.load %x[i, jo * 8 + ji] : f32
          sched.store %v, %y[i, jo * 8 + ji]
        }
      }
    }
  }
}

// -----

// An axis has as many threads as its widest loop.
// CHECK: threads [tx < 32]
builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  sched.kernel @k(%x: !loop.buffer<f32[40]>) -> (%y: !loop.buffer<f32[40]>) {
    sched.for i < 8 threadIdx.x 8 {
      sched.block first {
        %v = sched.load %x[i] : f32
        sched.store %v, %y[i]
      }
    }
    sched.for j < 32 threadIdx.x 32 {
      sched.block second {
        %v = sched.load %x[j + 8] : f32
        sched.store %v, %y[j + 8]
      }
    }
  }
}

// -----

// Each launch of a bucket has its conditions.
// CHECK: loop.launch @k.first({{.*}}) when [n >= 9]
// CHECK-NEXT: loop.launch @k.second({{.*}}) when [n >= 9]
// CHECK-NEXT: loop.launch @k.bucket({{.*}}) when [n < 9]
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[n - 1 - j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k when [n >= 9] {
  %i = sched.get_loop i
  sched.parallel %i
  %j = sched.get_loop j
  sched.parallel %j
}
sched.script @k {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// A later bucket runs only if some condition of an earlier one fails.
// CHECK: loop.launch @k.bucket({{.*}}) when [max({{.*}}) >= 0]
sched.kernel @k(%x: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {
  %t = sched.alloc : !loop.buffer<f32[n]>
  sched.for i < n {
    sched.block first {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for j < n {
    sched.block second {
      %v = sched.load %t[n - 1 - j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @k when [n >= 9, n < 99] {
  %i = sched.get_loop i
  sched.parallel %i
  %j = sched.get_loop j
  sched.parallel %j
}
sched.script @k {}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@k](%x) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}

// -----

// Tasks write a triangle, and the fold reads the square, so the rest must be filled.
// CHECK: loop.kernel @k.t.fill
// CHECK: loop.kernel @k.part
// CHECK: loop.kernel @k.fold
sched.kernel @k(%x: !loop.buffer<f32[n, n]>) -> () {
  %t = sched.alloc init f32[0.0] : !loop.buffer<f32[n, n]>
  sched.for i < n parallel {
    sched.for j < i + 1 {
      sched.block part {
        %v = sched.load %x[i, j] : f32
        sched.reduce add %v into %t[i, j]
      }
    }
  }
  sched.for a < n {
    %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for b < n {
      sched.block fold {
        %v = sched.load %t[b, a] : f32
        sched.reduce add %v into %s[]
      }
    }
  }
}

// -----

// A statement after the fold cannot be moved before it, so the fold is not left to the last task.
// CHECK: loop.kernel @k.part
// CHECK: loop.kernel @k.fold
sched.kernel @k(%x: !loop.buffer<f32[8]>) -> (%y: !loop.buffer<f32[]>) {
  %t = sched.alloc : !loop.buffer<f32[8]>
  %s = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
  sched.for i < 8 parallel {
    sched.block part {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.for b < 8 {
    sched.block fold {
      %v = sched.load %t[b] : f32
      sched.reduce add %v into %s[]
    }
  }
  sched.block result {
    %v = sched.load %s[] : f32
    sched.store %v, %y[]
  }
  sched.block again {
    %v = sched.load %x[0] : f32
    sched.store %v, %y[]
  }
}
