// RUN: cinn-opt %s -p loop-pipeline-loads | filecheck %s

!row = !loop.buffer<f32[65536]>
!halves = !loop.buffer<f16[65536]>
!places = !loop.buffer<i64[65536]>

builtin.module attributes {cinn.target = {arch = "sm_90"}} {
  // Both loads start before the first division. Every block reads the same divisors, so theirs stay.
  // CHECK-LABEL: loop.kernel @divides(
  // CHECK-NEXT:    %[[EARLY:.*]] = loop.alloc local : !loop.buffer<f32[2]>
  // CHECK-NEXT:    loop.for i in 0 to 2 unrolled {
  // CHECK-NEXT:      %[[V:.*]] = loop.load %x[
  // CHECK-NEXT:      loop.store %[[V]], %[[EARLY]][i]
  // CHECK-NEXT:    }
  // CHECK-NEXT:    loop.for i in 0 to 2 unrolled {
  // CHECK-NEXT:      loop.load %[[EARLY]][i]
  // CHECK-NEXT:      loop.load %by[
  // CHECK-NEXT:      arith.divf
  loop.kernel @divides(%x: !row, %by: !row, %y: !row) blocks [b < 1024] threads [t < 32] {
    loop.for i in 0 to 2 unrolled {
      %v = loop.load %x[b * 64 + i * 32 + t] : f32
      %d = loop.load %by[i * 32 + t] : f32
      %q = arith.divf %v, %d : f32
      loop.store %q, %y[b * 64 + i * 32 + t]
    }
  }

  // The next iteration's load starts before this one's threads wait, unless this is the last.
  // CHECK-LABEL: loop.kernel @waits(
  // CHECK-NEXT:    %[[EARLY:.*]] = loop.alloc local
  // CHECK:         loop.load %x[t]
  // CHECK:         loop.for i in 0 to 1024 {
  // CHECK-NEXT:      loop.load %[[EARLY]][0]
  // CHECK-NEXT:      loop.if [i < 1023] {
  // CHECK:             %[[V:.*]] = loop.load %x[i * 64 + t + 64]
  // CHECK-NEXT:        loop.store %[[V]], %[[EARLY]][0]
  // CHECK:           loop.reduce_threads
  loop.kernel @waits(%x: !row, %y: !row) blocks [] threads [t < 64] {
    loop.for i in 0 to 1024 {
      %v = loop.load %x[i * 64 + t] : f32
      %s = loop.reduce_threads add f32 %v across [t] : f32
      loop.store %s, %y[i * 64 + t]
    }
  }

  // A narrow element is widened as it is loaded, so it cannot wait in a register.
  // CHECK-LABEL: loop.kernel @narrow(
  // CHECK-NEXT:    loop.for i in 0 to 1024 {
  // CHECK-NEXT:      loop.load %x[i * 64 + t]
  // CHECK-NEXT:      loop.barrier
  loop.kernel @narrow(%x: !halves, %y: !halves) blocks [] threads [t < 64] {
    loop.for i in 0 to 1024 {
      %v = loop.load %x[i * 64 + t] : f16
      loop.barrier
      loop.store %v, %y[i * 64 + t]
    }
  }

  // An array that holds only a constant leaves its registers to the early loads.
  // CHECK-LABEL: loop.kernel @has_room(
  // CHECK:         %early_x = loop.alloc local
  loop.kernel @has_room(%x: !row, %y: !row) blocks [] threads [t < 1024] {
    %later = loop.alloc local : !loop.buffer<f32[16]>
    %zero = arith.constant 0.0 : f32
    %zeros = loop.splat %zero : vector<16xf32>
    loop.store %zeros, %later[lane.id]
    loop.for i in 0 to 64 {
      %v = loop.load %x[i * 1024 + t] : f32
      loop.barrier
      loop.store %v, %y[i * 1024 + t]
    }
    %w = loop.load %later[0] : f32
    loop.store %w, %y[t]
  }

  // Any other value does not.
  // CHECK-LABEL: loop.kernel @has_no_room(
  // CHECK-NOT:     %early_x
  loop.kernel @has_no_room(%x: !row, %y: !row) blocks [] threads [t < 1024] {
    %later = loop.alloc local : !loop.buffer<f32[16]>
    %values = loop.load %x[t * 16 + lane.id] : vector<16xf32>
    loop.store %values, %later[lane.id]
    loop.for i in 0 to 64 {
      %v = loop.load %x[i * 1024 + t] : f32
      loop.barrier
      loop.store %v, %y[i * 1024 + t]
    }
    %w = loop.load %later[0] : f32
    loop.store %w, %y[t]
  }

  // Neither what the kernel writes nor what it gathers is known an iteration early.
  // CHECK-LABEL: loop.kernel @not_known(
  // CHECK-NOT:     loop.alloc
  loop.kernel @not_known(%x: !row, %places: !places, %y: !row) blocks [] threads [t < 64] {
    loop.for i in 0 to 1023 {
      %place = loop.load %places[t] : i64
      loop.let at = %place
      %v = loop.load %x[at + i] : f32
      %w = loop.load %y[i * 64 + t] : f32
      loop.barrier
      %s = arith.addf %v, %w : f32
      loop.store %s, %y[i * 64 + t + 64]
    }
  }
}
