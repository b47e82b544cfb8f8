// RUN: cinn-opt %s | filecheck %s
// RUN: cinn-opt %s | cinn-opt | filecheck %s
// RUN: cinn-opt %s --print-op-generic | cinn-opt | filecheck %s

!x = !hlir.tensor<f32[n]>
!k = !hlir.tensor<f32[k]>

// CHECK-LABEL: func.func @steps
// CHECK-NEXT: %a, %b = hlir.foreign "torch" "aten.f"(%x, %o) extents [n * 2] ordered because "why" call "{'a':1}" : !hlir.tensor<f32[k]>, !hlir.opaque
// CHECK-NEXT: hlir.foreign "onnx" "G"() ordered
// CHECK-NEXT: %c = hlir.subgraph @part(%a) extents [n + 1] : !hlir.tensor<f32[k]>
builtin.module attributes {cinn.partitioned} {
  builtin.module @part {
    func.func @main(%x: !x, %m: !hlir.tensor<bool[m, 0]>) -> !x {
      func.return %x : !x
    }
  }
  func.func @steps(%x: !x, %o: !hlir.opaque) -> (!k, !hlir.opaque) {
    %a, %b = hlir.foreign "torch" "aten.f"(%x, %o) extents [n * 2] ordered because "why" call "{'a':1}" : !k, !hlir.opaque
    hlir.foreign "onnx" "G"() ordered
    %c = hlir.subgraph @part(%a) extents [n + 1] : !k
    func.return %c, %b : !k, !hlir.opaque
  }
}
