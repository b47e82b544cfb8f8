// RUN: cinn-opt %s --split-input-file -p cinn-cuda | filecheck %s
// The scripts replay from their text.
// RUN: cinn-opt %s --split-input-file -p 'cinn-cuda{until=sched}' \
// RUN:   | cinn-opt --split-input-file -p cinn-cuda | filecheck %s

// Both operands go through shared memory in vectors. Though no tile divides the extents, the products
// wait for no barrier and no test.
// CHECK:         loop.kernel {{.*}} threads [ty < {{[0-9]+}}, tx < {{[0-9]+}}]
// CHECK-COUNT-2: loop.alloc shared
// CHECK:         loop.barrier
// CHECK-COUNT-2: loop.load {{.*}} where {{.*}} : vector<4xf32>
// CHECK:         loop.barrier
// CHECK-NOT:     {{where|loop.if|loop.barrier}}
// CHECK:         loop.multiply_add {{.*}} : vector<4xf32>
// CHECK-NOT:     loop.barrier
// CHECK-LABEL:   func.func @ragged
func.func @ragged(%a: !hlir.tensor<f32[2001, 500]>, %b: !hlir.tensor<f32[500, 3004]>) -> !hlir.tensor<f32[2001, 3004]> {
  %c = hlir.matmul %a, %b : !hlir.tensor<f32[2001, 500]>, !hlir.tensor<f32[500, 3004]> -> !hlir.tensor<f32[2001, 3004]>
  func.return %c : !hlir.tensor<f32[2001, 3004]>
}

// -----

// A convolution is one kernel of the same form. Halves stay halves in shared memory, and add as floats.
// CHECK:         loop.kernel
// CHECK-COUNT-2: loop.alloc shared {{.*}}f16[
// CHECK:         loop.load {{.*}} : vector<8x
// CHECK:         loop.multiply_add {{.*}}f32
// CHECK-NOT:     loop.kernel
// CHECK-LABEL:   func.func @convolution
func.func @convolution(%x: !hlir.tensor<f16[8, 57, 57, 64]>, %w: !hlir.tensor<f16[3, 3, 64, 128]>) -> !hlir.tensor<f16[8, 28, 28, 128]> {
  %y = hlir.conv %x, %w strides [2, 2] dilations [1, 1] : !hlir.tensor<f16[8, 57, 57, 64]>, !hlir.tensor<f16[3, 3, 64, 128]> -> !hlir.tensor<f16[8, 28, 28, 128]>
  func.return %y : !hlir.tensor<f16[8, 28, 28, 128]>
}

// -----

// Where the tiles are few, blocks share the depth.
// CHECK:       loop.alloc shared
// CHECK:       loop.update_semaphore
// CHECK:       loop.grid_reduce add
// CHECK-LABEL: func.func @deep
func.func @deep(%a: !hlir.tensor<f32[32, 65536]>, %b: !hlir.tensor<f32[65536, 32]>) -> !hlir.tensor<f32[32, 32]> {
  %c = hlir.matmul %a, %b : !hlir.tensor<f32[32, 65536]>, !hlir.tensor<f32[65536, 32]> -> !hlir.tensor<f32[32, 32]>
  func.return %c : !hlir.tensor<f32[32, 32]>
}

// -----

// A depthwise convolution shares no element between columns, so its threads run along the channels.
// CHECK:       loop.kernel
// CHECK-NOT:   loop.alloc shared
// CHECK:       loop.load {{.*}} : vector<4xf32>
// CHECK-LABEL: func.func @depthwise
func.func @depthwise(%x: !hlir.tensor<f32[8, 58, 58, 96]>, %w: !hlir.tensor<f32[3, 3, 1, 96]>) -> !hlir.tensor<f32[8, 56, 56, 96]> {
  %y = hlir.conv %x, %w strides [1, 1] dilations [1, 1] groups 96 : !hlir.tensor<f32[8, 58, 58, 96]>, !hlir.tensor<f32[3, 3, 1, 96]> -> !hlir.tensor<f32[8, 56, 56, 96]>
  func.return %y : !hlir.tensor<f32[8, 56, 56, 96]>
}
