// RUN: cinn-opt %s --split-input-file --verify-diagnostics -p sched-apply | filecheck %s

// The new iterations of a sum add zeros, and those of a spatial loop get accumulators of their own.
// CHECK-LABEL: sched.kernel @whole(
// CHECK:       sched.alloc init f32[0.0] : !loop.buffer<f32[4]>
// CHECK-NEXT:  sched.for r < 8 {
// CHECK-NEXT:    sched.for i < 4 {
// CHECK:           sched.load %x[r, i] where [r < 5, i < 3]
// CHECK:       sched.for j < 3 {
sched.kernel @whole(%x: !loop.buffer<f32[5, 3]>) -> (%y: !loop.buffer<f32[3]>) {
  %t = sched.alloc init f32[0.0] : !loop.buffer<f32[3]>
  sched.for r < 5 {
    sched.for i < 3 {
      sched.block sum {
        %v = sched.load %x[r, i] : f32
        sched.reduce add %v into %t[i]
      }
    }
  }
  sched.for j < 3 {
    sched.block result {
      %v = sched.load %t[j] : f32
      sched.store %v, %y[j]
    }
  }
}
sched.script @whole {
  %r = sched.get_loop r
  %i = sched.get_loop i
  sched.pad %r to 8
  sched.pad %i to 4
}

// -----

// CHECK: error: cannot pad loop `i` to 4: block `result` may use the elements of t past its end
sched.kernel @read_beyond(%x: !loop.buffer<f32[3]>) -> (%y: !loop.buffer<f32[]>) {
  %t = sched.alloc init f32[1.0] : !loop.buffer<f32[4]>
  sched.for i < 3 {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[i]
    }
  }
  sched.block result {
    %v = sched.load %t[3] : f32
    sched.store %v, %y[]
  }
}
sched.script @read_beyond {
  %i = sched.get_loop i
  sched.pad %i to 4
}

// -----

// CHECK: error: cannot pad loop `i` to 4: t has no axis of its own for that loop
sched.kernel @reversed(%x: !loop.buffer<f32[3]>) -> () {
  %t = sched.alloc : !loop.buffer<f32[3]>
  sched.for i < 3 {
    sched.block copy {
      %v = sched.load %x[i] : f32
      sched.store %v, %t[2 - i]
    }
  }
}
sched.script @reversed {
  %i = sched.get_loop i
  sched.pad %i to 4
}
