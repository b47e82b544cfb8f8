// RUN: cinn-opt %s -p 'cinn-cpu{until=sched}' | filecheck %s

// Each of the 4 results reads all of %x. Inside the loop over its rows, they find a row in the cache.
// CHECK:      sched.for [[SHORT:\w+]] < 4
// CHECK-NEXT:   sched.for [[ROWS:\w+]] < 100
// CHECK:      sched.reorder %[[ROWS]], %[[SHORT]]
!wide = !hlir.tensor<f32[4, 6, 100, 50, 64]>
builtin.module attributes {cinn.target = {cpu = "x86-64-v3"}} {
  func.func @main(%w: tensor<4x6x1x1x1xf32>, %x: tensor<6x100x50x64xf32>) -> tensor<4x100x50x64xf32> {
    %a = hlir.broadcast %w : tensor<4x6x1x1x1xf32> -> !wide
    %b = hlir.broadcast %x : tensor<6x100x50x64xf32> -> !wide
    %p = hlir.add %a, %b : !wide
    %y = hlir.reduce_max %p over [1] : !wide -> tensor<4x100x50x64xf32>
    func.return %y : tensor<4x100x50x64xf32>
  }
}
