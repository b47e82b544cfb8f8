// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: hlir.subgraph needs a module with the attribute cinn.partitioned
!t = !hlir.tensor<f32[4]>
func.func @f(%x: !t) {
  %a = hlir.subgraph @part(%x) : !t
  func.return
}

// -----

// CHECK: error: there is no module @other
!t = !hlir.tensor<f32[4]>
builtin.module attributes {cinn.partitioned} {
  builtin.module @part {
    func.func @main(%x: !t) -> !t {
      func.return %x : !t
    }
  }
  func.func @f(%x: !t) {
    %a = hlir.subgraph @other(%x) : !t
    func.return
  }
}

// -----

// CHECK: error: @part takes and gives (f32[4], f32[4]), but this has (f32[4], f32[5])
!t = !hlir.tensor<f32[4]>
builtin.module attributes {cinn.partitioned} {
  builtin.module @part {
    func.func @main(%x: !t) -> !t {
      func.return %x : !t
    }
  }
  func.func @f(%x: !t) {
    %a = hlir.subgraph @part(%x) : !hlir.tensor<f32[5]>
    func.return
  }
}

// -----

// CHECK: error: @part takes 1 input, but this gives it 2
!t = !hlir.tensor<f32[4]>
builtin.module attributes {cinn.partitioned} {
  builtin.module @part {
    func.func @main(%x: !t) -> !t {
      func.return %x : !t
    }
  }
  func.func @f(%x: !t) {
    hlir.subgraph @part(%x, %x)
    func.return
  }
}

// -----

// CHECK: error: a subgraph cannot have foreign ops, or subgraphs of its own
!t = !hlir.tensor<f32[4]>
builtin.module attributes {cinn.partitioned} {
  builtin.module @part {
    func.func @main(%x: !t) -> !t {
      %a = hlir.foreign "onnx" "F"(%x) : !t
      func.return %x : !t
    }
  }
  func.func @f(%x: !t) {
    %a = hlir.subgraph @part(%x) : !t
    func.return
  }
}

// -----

// CHECK: error: the host's steps stay at the hlir stage
!t = !hlir.tensor<f32[4]>
builtin.module attributes {cinn.stage = "fused"} {
  func.func @f(%x: !t) {
    %a = hlir.foreign "onnx" "F"(%x) : !t
    func.return
  }
}

// -----

// CHECK: error: the host cannot run hlir.custom_call
!t = !hlir.tensor<f32[4]>
builtin.module attributes {cinn.partitioned} {
  func.func @f(%x: !t) {
    %a = hlir.custom_call "k"(%x) : !t
    func.return
  }
}

// -----

// CHECK: error: the symbol k is not an extent of any input
!t = !hlir.tensor<f32[4]>
func.func @f(%x: !t) {
  %a = hlir.foreign "onnx" "F"(%x) : !hlir.tensor<f32[k * 2]>
  func.return
}

// -----

// CHECK: error: the symbol k is not an extent of any input
!t = !hlir.tensor<f32[4]>
func.func @f(%x: !t) {
  %a = hlir.foreign "onnx" "F"(%x) extents [k] : !hlir.tensor<f32[k]>
  func.return
}

// -----

// CHECK: error: the symbol k is not an extent of any input
!t = !hlir.tensor<f32[4]>
func.func @f(%x: !t) {
  %i = hlir.iota : !hlir.tensor<i64[k]>
  %a = hlir.foreign "onnx" "F"(%x) : !hlir.tensor<f32[k]>
  func.return
}

// -----

// CHECK: error: this op cannot take !hlir.opaque
!t = !hlir.tensor<f32[4]>
func.func @f(%x: !hlir.opaque) {
  %a = hlir.neg %x : !hlir.opaque
  func.return
}

// -----

// CHECK: error: this op cannot take !hlir.opaque
!t = !hlir.tensor<f32[4]>
builtin.module attributes {cinn.partitioned} {
  builtin.module @part {
    func.func @main(%x: !t) -> !t {
      func.return %x : !t
    }
  }
  func.func @f(%x: !hlir.opaque) {
    %a = hlir.subgraph @part(%x) : !t
    func.return
  }
}

// -----

// CHECK: error: this op cannot take i32
!t = !hlir.tensor<f32[4]>
func.func @f(%x: !t) {
  %a = hlir.foreign "onnx" "F"(%x) : i32
  func.return
}
