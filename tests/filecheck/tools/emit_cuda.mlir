// RUN: cinn-opt %s -p 'cinn-cuda{until=fused}' | filecheck %s --check-prefix FUSED
// RUN: cinn-opt %s -p 'cinn-cuda{until=sched}' | filecheck %s --check-prefix SCHED
// RUN: cinn-opt %s -t cuda | filecheck %s --check-prefix CUDA
// RUN: cinn-opt %s -p cinn-cuda | cinn-opt -t cuda | filecheck %s --check-prefix CUDA
// RUN: cinn-opt %s -p 'cinn-cpu{until=fused}' | cinn-opt -t cuda | filecheck %s --check-prefix CUDA
// RUN: cinn-opt %s -t ptx | filecheck %s --check-prefix PTX
// RUN: cinn-opt %s -p 'cinn-cuda{until=sched}' | not cinn-opt -t llvm 2>&1 | filecheck %s --check-prefix FOR-GPU
// RUN: cinn-opt %s -p cinn-cpu | not cinn-opt -t cuda 2>&1 | filecheck %s --check-prefix FOR-CPU

// The pipeline records the GPU, and stops where it is told to.
// FUSED:     cinn.target = {arch = "sm_90"
// FUSED:     hlir.fusion
// SCHED:     sched.bind %{{\w+}} to threadIdx.x
// SCHED-NOT: loop.kernel

// CUDA:      extern "C" __global__ void
// CUDA:      threadIdx.x

// PTX:       .target sm_90
// PTX:       .entry
// PTX:       shfl.sync

// Once it is scheduled, IR is for one kind of machine.
// FOR-GPU:   error: this module is at the sched stage for a GPU, and cannot be compiled for a CPU
// FOR-GPU:   compile it for cuda, or start from the hlir or fused stage
// FOR-CPU:   error: this module is at the loop stage for a CPU, and cannot be compiled for a GPU
// FOR-CPU:   compile it for cpu, or start from the hlir or fused stage
func.func @main(%x: tensor<64x256xf32>) -> tensor<64xf32> {
  %y = hlir.reduce_sum %x over [1] : tensor<64x256xf32> -> tensor<64xf32>
  func.return %y : tensor<64xf32>
}
