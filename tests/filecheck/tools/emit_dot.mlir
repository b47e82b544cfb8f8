// RUN: cinn-opt %s -t dot | filecheck %s
// RUN: cinn-opt %s -p 'cinn-cuda{until=fused}' | cinn-opt -t dot | filecheck %s --check-prefix=RESUMED
// RUN: cinn-opt %s -p cinn-cpu -t dot | filecheck %s --check-prefix=LOWERED

!all = !hlir.tensor<f32[4194304]>

func.func @centre(%x: !all) -> !all {
  %sum = hlir.reduce_sum %x over [0] : !all -> !hlir.tensor<f32[]>
  %sums = hlir.broadcast %sum : !hlir.tensor<f32[]> -> !all
  %y = hlir.sub %x, %sums : !all
  func.return %y : !all
}

// CHECK:      digraph "centre" {
// CHECK:      [[X:n[0-9]+]] [label="x"
// CHECK:      subgraph cluster0 {
// CHECK-NEXT:   label="kernel0"
// CHECK-NEXT:   [[SUM:n[0-9]+]] [label="reduce_sum over [0]\nemit_dot.mlir:8"]
// CHECK:      subgraph cluster1 {
// CHECK-NEXT:   label="kernel1"
// CHECK-NEXT:   [label="waits for the kernel before it{{.+}}", shape=note
// CHECK-NEXT:   [[SUMS:n[0-9]+]] [label="broadcast\nemit_dot.mlir:9"]
// CHECK-NEXT:   [[SUB:n[0-9]+]] [label="sub\nemit_dot.mlir:10"]

// Values that pass through memory are bold.
// CHECK:      [[X]] -> [[SUM]] [label=" f32[4194304]", penwidth=2]
// CHECK:      [[SUM]] -> [[SUMS]] [label=" f32[]", penwidth=2]
// CHECK:      [[SUMS]] -> [[SUB]] [label=" f32[4194304]"]

// RESUMED: subgraph cluster1

// LOWERED: wave 0
