// RUN: cinn-opt %s --split-input-file -p 'cinn-cpu{until=sched}' | filecheck %s

// Few rows do not pack the matrix. They sweep 16 of its rows at a time, and tasks share the depth.
// CHECK-LABEL: sched.script
// CHECK:       sched.split %r by (16)
// CHECK-NOT:   sched.cache_read
// CHECK:       sched.rfactor
// CHECK:       sched.parallel
builtin.module attributes {cinn.target = {cpu = "x86-64-v3"}} {
  func.func @main(%x: tensor<4x2048xf32>, %w: tensor<2048x1024xf32>) -> tensor<4x1024xf32> {
    %y = hlir.matmul %x, %w : tensor<4x2048xf32>, tensor<2048x1024xf32> -> tensor<4x1024xf32>
    func.return %y : tensor<4x1024xf32>
  }
}

// -----

// Of a transposed matrix they take dot products, with the vector along the depth.
// CHECK-LABEL: sched.script
// CHECK:       %{{.*}}, %[[LANES:.*]] = sched.split %r by (8)
// CHECK-NOT:   sched.cache_read
// CHECK:       sched.rfactor %[[LANES]]
// CHECK:       sched.vectorize %[[LANES]] lanes 8
builtin.module attributes {cinn.target = {cpu = "x86-64-v3"}} {
  func.func @main(%x: tensor<4x2048xf32>, %w: tensor<1024x2048xf32>) -> tensor<4x1024xf32> {
    %t = hlir.transpose %w axes [1, 0] : tensor<1024x2048xf32> -> tensor<2048x1024xf32>
    %y = hlir.matmul %x, %t : tensor<4x2048xf32>, tensor<2048x1024xf32> -> tensor<4x1024xf32>
    func.return %y : tensor<4x1024xf32>
  }
}
