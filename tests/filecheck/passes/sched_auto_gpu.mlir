// RUN: cinn-opt %s --split-input-file -p cinn-cuda | filecheck %s
// The scripts replay from their text.
// RUN: cinn-opt %s --split-input-file -p 'cinn-cuda{until=sched}' \
// RUN:   | cinn-opt --split-input-file -p cinn-cuda | filecheck %s

// The scripts are tuned, so these check only the essentials of the kernels that they make.

// S: a thread moves 16 bytes at a time, and never waits for another.
// CHECK:       loop.kernel {{.*}} blocks [{{.+}}] threads [tx < {{[0-9]+}}]
// CHECK-NOT:   loop.barrier
// CHECK:       loop.load {{.*}} : vector<4xf32>
// CHECK-NOT:   loop.barrier
// CHECK-LABEL: func.func @elementwise
func.func @elementwise(%x: !hlir.tensor<f32[1000, 4096]>) -> !hlir.tensor<f32[1000, 4096]> {
  %y = hlir.add %x, %x : !hlir.tensor<f32[1000, 4096]>
  func.return %y : !hlir.tensor<f32[1000, 4096]>
}

// -----

// SR: a warp takes each short row.
// CHECK:       threads [ty < {{[0-9]+}}, tx < 32]
// CHECK:       loop.reduce_threads add f32 %{{\w+}} across [tx]
// CHECK-NOT:   loop.grid_reduce
// CHECK-LABEL: func.func @warp_per_row
func.func @warp_per_row(%x: !hlir.tensor<f32[65536, 512]>) -> !hlir.tensor<f32[65536]> {
  %y = hlir.reduce_sum %x over [1] : !hlir.tensor<f32[65536, 512]> -> !hlir.tensor<f32[65536]>
  func.return %y : !hlir.tensor<f32[65536]>
}

// -----

// A block takes each long one.
// CHECK:       blocks [{{\w+}} < 4096] threads [tx < {{[0-9][0-9][0-9]+}}]
// CHECK:       loop.reduce_threads add f32 %{{\w+}} across [tx]
// CHECK-NOT:   loop.grid_reduce
// CHECK-LABEL: func.func @block_per_row
func.func @block_per_row(%x: !hlir.tensor<f32[4096, 65536]>) -> !hlir.tensor<f32[4096]> {
  %y = hlir.reduce_sum %x over [1] : !hlir.tensor<f32[4096, 65536]> -> !hlir.tensor<f32[4096]>
  func.return %y : !hlir.tensor<f32[4096]>
}

// -----

// RS: neighbouring threads read neighbouring columns, and the other axis runs down the rows.
// CHECK:       loop.load %x[{{.*}}tx * 4 + {{.*}} : vector<4xf32>
// CHECK:       loop.reduce_threads add f32 %{{\w+}} across [ty]
// CHECK-LABEL: func.func @columns
func.func @columns(%x: !hlir.tensor<f32[512, 65536]>) -> !hlir.tensor<f32[65536]> {
  %y = hlir.reduce_sum %x over [0] : !hlir.tensor<f32[512, 65536]> -> !hlir.tensor<f32[65536]>
  func.return %y : !hlir.tensor<f32[65536]>
}

// -----

// A transpose goes through a tile in shared memory.
// CHECK:       %[[TILE:\w+]] = loop.alloc shared
// CHECK:       loop.store %{{\w+}}, %[[TILE]][
// CHECK:       loop.barrier
// CHECK:       loop.load %[[TILE]][
// CHECK-LABEL: func.func @transpose
func.func @transpose(%x: !hlir.tensor<f32[2048, 2048]>) -> !hlir.tensor<f32[2048, 2048]> {
  %y = hlir.transpose %x axes [1, 0] : !hlir.tensor<f32[2048, 2048]> -> !hlir.tensor<f32[2048, 2048]>
  func.return %y : !hlir.tensor<f32[2048, 2048]>
}

// -----

// R: the blocks share one reduction, in one launch.
// CHECK:       loop.reduce_threads add
// CHECK:       loop.update_semaphore
// CHECK:       loop.grid_reduce add {{.*}} across [
// CHECK-LABEL: func.func @across_blocks
// CHECK:       loop.launch
// CHECK-NEXT:  func.return
func.func @across_blocks(%x: !hlir.tensor<f32[16777216]>) -> !hlir.tensor<f32[]> {
  %y = hlir.reduce_sum %x over [0] : !hlir.tensor<f32[16777216]> -> !hlir.tensor<f32[]>
  func.return %y : !hlir.tensor<f32[]>
}

// -----

// Unless the options forbid that.
// CHECK:       blocks [] threads
// CHECK-NOT:   loop.update_semaphore
// CHECK-LABEL: func.func @one_block
builtin.module attributes {cinn.options = {grid_reduce = false}} {
  func.func @one_block(%x: !hlir.tensor<f32[16777216]>) -> !hlir.tensor<f32[]> {
    %y = hlir.reduce_sum %x over [0] : !hlir.tensor<f32[16777216]> -> !hlir.tensor<f32[]>
    func.return %y : !hlir.tensor<f32[]>
  }
}

// -----

// A row of unknown length has buckets, of which the last takes any length.
// CHECK-LABEL: func.func @buckets
// CHECK:       loop.buckets {
// CHECK-NEXT:    loop.launch {{.*}} when [m < {{[0-9]+}}]
// CHECK:         loop.launch {{.*}} when [{{[^<]*}}]{{$}}
// CHECK-NEXT:  }
func.func @buckets(%x: !hlir.tensor<f32[n, m]>) -> !hlir.tensor<f32[n]> {
  %y = hlir.reduce_max %x over [1] : !hlir.tensor<f32[n, m]> -> !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}
