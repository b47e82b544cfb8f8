// RUN: cinn-opt %s --split-input-file -p loop-check-bounds | filecheck %s

// Only what the ranges do not prove is checked, and it joins the mask.
// CHECK-LABEL: @shift
// CHECK:       %[[OK:.*]] = loop.holds [lane.id < n - 3] : vector<4xi1>
// CHECK-NEXT:  loop.check %[[OK]] else IndexError "@shift reads outside %x, which is f32[n]"
// CHECK-NEXT:  loop.load %x[lane.id + 3] where [lane.id < n - 3]
// CHECK-NEXT:  loop.store %v, %y[lane.id]{{$}}
builtin.module attributes {cinn.options = {opt_level = 0}} {
  loop.kernel @shift(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[4]>) blocks [] {
    %v = loop.load %x[lane.id + 3] : vector<4xf32>
    loop.store %v, %y[lane.id]
  }
}

// -----

// A grid reduce is checked in a loop of its own over the chunks.
// CHECK-LABEL: @fold
// CHECK:       loop.for k in 0 to m
// CHECK:       loop.check %{{.*}} "@fold reads outside %sums, which is f32[n]"
// CHECK:       loop.grid_reduce add %sums[k] over [k < m] where [k < n]
builtin.module attributes {cinn.options = {opt_level = 0}} {
  loop.kernel @fold(%sums: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[m]>) blocks [i < m] {
    %total = loop.grid_reduce add %sums[k] over [k < m] : f32
    loop.store %total, %y[i]
  }
}

// -----

// Other levels check nothing.
// CHECK-LABEL: @unchecked
// CHECK-NOT:   loop.check
loop.kernel @unchecked(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[]>) blocks [] {
  %v = loop.load %x[3] : f32
  loop.store %v, %y[0]
}
