// RUN: cinn-opt %s --split-input-file -p hlir-fuse,convert-hlir-to-sched | filecheck %s

!x = !hlir.tensor<f32[n, 8]>

// Views become index expressions, and the function calls the kernel.
// CHECK:       sched.kernel @[[K:.*]](%[[X:.*]]: !loop.buffer<f32[8, n]>) -> (%[[Y:.*]]: !loop.buffer<f32[n, 8]>)
// CHECK-NEXT:    sched.for [[J:\w+]] < 8 {
// CHECK-NEXT:      sched.for [[I:\w+]] < n {
// CHECK-NEXT:        sched.block
// CHECK-NEXT:          %[[V:.*]] = sched.load %[[X]][[[J]], [[I]]] : f32
// CHECK-NEXT:          %[[E:.*]] = math.exp %[[V]]
// CHECK-NEXT:          sched.store %[[E]], %[[Y]][[[I]], [[J]]]
// CHECK-LABEL: func.func @elementwise
// CHECK-NEXT:    sched.call [@[[K]]](%x) : !hlir.tensor<f32[n, 8]>
func.func @elementwise(%x: !hlir.tensor<f32[8, n]>) -> !x {
  %t = hlir.transpose %x axes [1, 0] : !hlir.tensor<f32[8, n]> -> !x
  %y = hlir.exp %t : !x
  func.return %y : !x
}

// -----

!x = !hlir.tensor<f32[n, 256]>
!sums = !hlir.tensor<f32[n]>
!column = !hlir.tensor<f32[n, 1]>

// The accumulator lives in the loop over rows, and so does the row of exponentials, which is computed once.
// CHECK:       sched.for {{.*}} < n {
// CHECK-DAG:     %[[ROW:.*]] = sched.alloc : !loop.buffer<f32[256]>
// CHECK-DAG:     %[[SUM:.*]] = sched.alloc init f32[0.0] : !loop.buffer<f32[]>
// CHECK:         sched.for {{.*}} < 256 {
// CHECK:           %[[E:.*]] = math.exp
// CHECK-NEXT:      sched.store %[[E]], %[[ROW]]
// CHECK:           sched.reduce add %{{.*}} into %[[SUM]][]
// CHECK:         sched.for {{.*}} < 256 {
// CHECK-NOT:       math.exp
// CHECK:           arith.divf
// CHECK-LABEL: func.func @broadcast_back
func.func @broadcast_back(%x: !x) -> !x {
  %e = hlir.exp %x : !x
  %sum = hlir.reduce_sum %e over [1] : !x -> !sums
  %column = hlir.reshape %sum : !sums -> !column
  %sums = hlir.broadcast %column : !column -> !x
  %y = hlir.div %e, %sums : !x
  func.return %y : !x
}

// -----

// An argmax keeps a value and a position, which is narrow where the extent allows.
// CHECK:       %[[BEST:.*]] = sched.alloc init f32[-inf]
// CHECK-NEXT:  %[[AT:.*]] = sched.alloc init i32[0]
// CHECK:       sched.reduce argmax %{{.*}}, %{{.*}} into %[[BEST]], %[[AT]][]
// CHECK-LABEL: func.func @argmax
func.func @argmax(%x: tensor<100xf32>) -> tensor<i64> {
  %y = hlir.argmax %x over [0] : tensor<100xf32> -> tensor<i64>
  func.return %y : tensor<i64>
}

// -----

// A gather checks its index, and names a safe one for the load.
// CHECK:       %[[VALID:.*]] = loop.apply less u64
// CHECK:       loop.check %[[VALID]] else IndexError
// CHECK:       loop.let [[AT:\S+]] =
// CHECK:       sched.load %table[[[AT]]]
// CHECK-LABEL: func.func @gather
func.func @gather(%table: tensor<10xf32>, %i: tensor<100xi64>) -> tensor<100xf32> {
  %y = hlir.gather %table, %i axis 0 : tensor<10xf32>, tensor<100xi64> -> tensor<100xf32>
  func.return %y : tensor<100xf32>
}

// -----

// A pad reads its input under a condition.
// CHECK:       sched.for [[I:\w+]] < 12 {
// CHECK:         sched.load %x[[[I]] - 2] where [[[I]] >= 2]
// CHECK-LABEL: func.func @pad
func.func @pad(%x: tensor<10xf32>, %fill: tensor<f32>) -> tensor<12xf32> {
  %y = hlir.pad %x, %fill low [2] high [0] : tensor<10xf32>, tensor<f32> -> tensor<12xf32>
  func.return %y : tensor<12xf32>
}
