// RUN: cinn-opt %s -p hlir-move-invariants --split-input-file | filecheck %s

// CHECK-LABEL: @sunk
// CHECK-NEXT:  hlir.for t < 9 carrying({{.*}}) reading(%{{.*}} = %row : !hlir.tensor<i64[n]>) {
// CHECK-DAG:     hlir.constant i64[2]
// CHECK-DAG:     hlir.iota
// CHECK-DAG:     hlir.broadcast
// CHECK:         hlir.yield
!x = !hlir.tensor<i64[64, n]>
!row = !hlir.tensor<i64[n]>
func.func @sunk(%x: !x, %row: !row) -> !x {
  %two = hlir.constant i64[2] : !x
  %positions = hlir.iota : !row
  %wide = hlir.broadcast %positions : !row -> !x
  %rows = hlir.broadcast %row : !row -> !x
  %ramp = hlir.mul %wide, %two : !x
  %y = hlir.for t < 9 carrying(%a = %x : !x) reading(%r = %ramp : !x, %s = %rows : !x) {
    %b = hlir.add %a, %r : !x
    %c = hlir.mul %b, %s : !x
    hlir.yield %c : !x
  }
  func.return %y : !x
}

// -----

// It leaves both loops. The negation is cheaper than an array of its own.
// CHECK-LABEL: @hoisted
// CHECK-NEXT:  hlir.exp %k
// CHECK-NEXT:  hlir.for t < n
// CHECK-NEXT:    hlir.for u < t
// CHECK-NEXT:      hlir.neg
// CHECK-NEXT:      hlir.mul
!x = !hlir.tensor<f32[n]>
func.func @hoisted(%x: !x, %k: !x) -> !x {
  %y = hlir.for t < n carrying(%a = %x : !x) reading(%k1 = %k : !x) {
    %z = hlir.for u < t carrying(%b = %a : !x) reading(%k2 = %k1 : !x) {
      %costly = hlir.exp %k2 : !x
      %cheap = hlir.neg %k2 : !x
      %c = hlir.mul %b, %costly : !x
      %d = hlir.add %c, %cheap : !x
      hlir.yield %d : !x
    }
    hlir.yield %z : !x
  }
  func.return %y : !x
}

// -----

// A gather may raise, so it leaves only a loop that is sure to run.
// CHECK-LABEL: @may_raise
// CHECK-NEXT:  hlir.for t < n
// CHECK-NEXT:    hlir.gather
// CHECK:       hlir.gather
// CHECK-NEXT:  hlir.for t < n + 1
// CHECK-NEXT:    hlir.add
!x = !hlir.tensor<i64[n]>
func.func @may_raise(%x: !x) -> !x {
  %y = hlir.for t < n carrying(%a = %x : !x) reading(%i = %x : !x) {
    %picked = hlir.gather %i, %i axis 0 : !x, !x -> !x
    %b = hlir.add %a, %picked : !x
    hlir.yield %b : !x
  }
  %z = hlir.for t < n + 1 carrying(%a = %y : !x) reading(%i = %x : !x) {
    %picked = hlir.gather %i, %i axis 0 : !x, !x -> !x
    %b = hlir.add %a, %picked : !x
    hlir.yield %b : !x
  }
  func.return %z : !x
}
