// RUN: cinn-opt %s -p sched-split-kernels --split-input-file | filecheck %s

!m = !loop.buffer<f32[512, 512]>
!v = !loop.buffer<f32[512]>

// Stages that go row by row share the loop, and keep one element between them.
// CHECK-LABEL: sched.kernel @rows
// CHECK-NOT:   stages
// CHECK-NEXT:  sched.for i < 512
// CHECK:       %s = sched.alloc : !loop.buffer<f32[]>
// CHECK-NOT:   sched.for i1
// CHECK:       sched.load %s[]
// CHECK-NEXT:  sched.store %{{.*}}, %y[i, j]
sched.kernel @rows(%x: !m) -> (%y: !m) attributes {stages} {
  %s = sched.alloc : !v
  sched.for i < 512 {
    %acc = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
    sched.for r < 512 {
      sched.block s {
        %v = sched.load %x[i, r] : f32
        sched.reduce add %v into %acc[]
      }
    }
    sched.block s.result {
      %v = sched.load %acc[] : f32
      sched.store %v, %s[i]
    }
  }
  sched.for i1 < 512 {
    sched.for j < 512 {
      sched.block y {
        %v = sched.load %s[i1] : f32
        sched.store %v, %y[i1, j]
      }
    }
  }
}

// An inlined stage is masked as its reader was.
// CHECK-LABEL: sched.kernel @shifted
// CHECK-NOT:   sched.alloc
// CHECK:       %[[V:.*]] = sched.load %x[j - 1] where [j >= 1]
// CHECK-NEXT:  math.exp %[[V]]
// CHECK:       loop.apply where
sched.kernel @shifted(%x: !v) -> (%y: !v) attributes {stages} {
  %e = sched.alloc : !v
  sched.for i < 512 {
    sched.block e {
      %v = sched.load %x[i] : f32
      %w = math.exp %v : f32
      sched.store %w, %e[i]
    }
  }
  sched.for j < 512 {
    sched.block y {
      %v = sched.load %e[j - 1] where [j >= 1] : f32
      sched.store %v, %y[j]
    }
  }
}

// -----

!m = !loop.buffer<f32[512, 512]>
!t = !hlir.tensor<f32[512, 512]>

// Each row would repeat the sums of the columns, so they get a kernel, and a tensor carries them.
// CHECK-LABEL: sched.kernel @acc(%x: !loop.buffer<f32[512, 512]>) -> (%acc: !loop.buffer<f32[512]>)
// CHECK-NEXT:  sched.for j1 < 512
// CHECK:       sched.load %x[r, j1]
// CHECK-LABEL: sched.kernel @y(
// CHECK-NOT:   sched.reduce
// CHECK:       sched.load %acc[j]
// CHECK-LABEL: func.func @main
// CHECK-NEXT:  %[[SUMS:.*]] = sched.call [@acc](%x)
// CHECK-NEXT:  %[[Y:.*]] = sched.call [@y](%[[SUMS]])
// CHECK-NEXT:  func.return %[[Y]]
sched.kernel @columns(%x: !m) -> (%y: !m) attributes {stages} {
  sched.for i < 512 {
    sched.for j < 512 {
      %acc = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
      sched.for r < 512 {
        sched.block y {
          %v = sched.load %x[r, j] : f32
          sched.reduce add %v into %acc[]
        }
      }
      sched.block y.result {
        %v = sched.load %acc[] : f32
        sched.store %v, %y[i, j]
      }
    }
  }
}
func.func @main(%x: !t) -> !t {
  %y = sched.call [@columns](%x) : !t
  func.return %y : !t
}

// -----

!v = !loop.buffer<f32[8]>

// A kernel with no mark, a script or a marked loop keeps its stages.
// CHECK-LABEL: sched.kernel @unmarked
// CHECK:       sched.for j < 8
sched.kernel @unmarked(%x: !v) -> (%y: !v, %z: !v) {
  sched.for i < 8 { sched.block y { %v = sched.load %x[i] : f32  sched.store %v, %y[i] } }
  sched.for j < 8 { sched.block z { %v = sched.load %y[j] : f32  sched.store %v, %z[j] } }
}

// CHECK-LABEL: sched.kernel @scripted
// CHECK:       sched.for j < 8
sched.kernel @scripted(%x: !v) -> (%y: !v, %z: !v) attributes {stages} {
  sched.for i < 8 { sched.block y { %v = sched.load %x[i] : f32  sched.store %v, %y[i] } }
  sched.for j < 8 { sched.block z { %v = sched.load %y[j] : f32  sched.store %v, %z[j] } }
}
sched.script @scripted {
  %j = sched.get_loop j
  sched.unroll %j
}

// CHECK-LABEL: sched.kernel @unrolled
// CHECK:       sched.for j < 8
sched.kernel @unrolled(%x: !v) -> (%y: !v, %z: !v) attributes {stages} {
  sched.for i < 8 unrolled { sched.block y { %v = sched.load %x[i] : f32  sched.store %v, %y[i] } }
  sched.for j < 8 { sched.block z { %v = sched.load %y[j] : f32  sched.store %v, %z[j] } }
}

// Merged stages pass a result on in a temporary, and never read it back.
// CHECK-LABEL: sched.kernel @both
// CHECK:       %[[KEPT:.*]] = sched.alloc : !loop.buffer<f32[]>
// CHECK:       sched.block y.output
// CHECK:       sched.block z
// CHECK-NEXT:  sched.load %[[KEPT]][]
sched.kernel @both(%x: !v) -> (%y: !v, %z: !v) attributes {stages} {
  sched.for i < 8 { sched.block y { %v = sched.load %x[i] : f32  sched.store %v, %y[i] } }
  sched.for j < 8 { sched.block z { %v = sched.load %y[j] : f32  sched.store %v, %z[j] } }
}

// A reader that looks at other iterations' elements waits for them all.
// CHECK:       sched.kernel @y(
// CHECK:       sched.kernel @z(%y:
sched.kernel @reversed(%x: !v) -> (%y: !v, %z: !v) attributes {stages} {
  sched.for i < 8 { sched.block y { %v = sched.load %x[i] : f32  sched.store %v, %y[i] } }
  sched.for j < 8 { sched.block z { %v = sched.load %y[7 - j] : f32  sched.store %v, %z[j] } }
}
