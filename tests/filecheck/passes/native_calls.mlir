// RUN: cinn-opt %s -p cinn-cpu | filecheck %s
// RUN: cinn-opt %s -p cinn-cpu | cinn-opt -t llvm | filecheck %s --check-prefix LLVM

!row = !hlir.tensor<f32[n]>

// A native kernel's results get buffers like any other's, and the host function calls it directly.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %low = loop.alloc scratch at (0) : !loop.buffer<f32[n]>
// CHECK-NEXT:    %high = loop.alloc output : !loop.buffer<f32[n]>
// CHECK-NEXT:    loop.native_call "halves" @split_f32(%x) -> (%low, %high)
// CHECK-NEXT:    loop.native_call "check" @check_f32(%low) -> ()

// LLVM: %[[STATUS:.*]] = call i32 @"cinn.native.split_f32"(ptr %{{.*}}, i64 1, ptr %{{.*}}, i64 2)
// LLVM: icmp ne i32 %[[STATUS]], 0
// LLVM: ret i32 1
// LLVM: call i32 @"cinn.native.check_f32"
// LLVM: ret i32 2
func.func @main(%x: !row) -> !row {
  %low, %high = hlir.native_call "halves" @split_f32(%x) : !row, !row
  hlir.native_call "check" @check_f32(%low)
  func.return %high : !row
}
