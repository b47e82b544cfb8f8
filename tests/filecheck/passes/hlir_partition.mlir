// RUN: cinn-opt %s --split-input-file -p hlir-partition | filecheck %s
// RUN: cinn-opt %s --split-input-file -p hlir-partition | cinn-opt --split-input-file -p hlir-partition | filecheck %s

// A diamond with a foreign op on one side. One subgraph for %top and %bottom would make a cycle.
// CHECK-LABEL: builtin.module attributes {cinn.partitioned}
// CHECK:       builtin.module @subgraph0
// CHECK:         %[[TOP:.*]] = hlir.exp %x
// CHECK-NEXT:    %[[LEFT:.*]] = hlir.neg %[[TOP]]
// CHECK-NEXT:    func.return %[[TOP]], %[[LEFT]]
// CHECK:       builtin.module @subgraph1
// CHECK-NEXT:    func.func @main(%left: !hlir.tensor<f32[4]>, %right: !hlir.tensor<f32[4]>)
// CHECK-NEXT:    hlir.add %left, %right
// CHECK:       func.func @diamond
// CHECK-NEXT:    %top, %left = hlir.subgraph @subgraph0(%x)
// CHECK-NEXT:    %right = hlir.foreign "onnx" "F"(%top)
// CHECK-NEXT:    %bottom = hlir.subgraph @subgraph1(%left, %right)
// CHECK-NEXT:    func.return %bottom
!t = !hlir.tensor<f32[4]>
func.func @diamond(%x: !t) -> !t {
  %top = hlir.exp %x : !t
  %right = hlir.foreign "onnx" "F"(%top) : !t
  %left = hlir.neg %top : !t
  %bottom = hlir.add %left, %right : !t
  func.return %bottom : !t
}

// -----

// Several outputs. A value that only its subgraph reads stays within it, and what is returned twice is copied.
// CHECK-LABEL: builtin.module attributes {cinn.partitioned}
// CHECK:         %internal = hlir.exp %x
// CHECK:         func.return %a, %b :
// CHECK:       func.func @outputs
// CHECK-NEXT:    %a, %b = hlir.subgraph @subgraph0(%x)
// CHECK-NEXT:    %c, %d = hlir.foreign "onnx" "F"(%b)
// CHECK-NEXT:    %[[A:.*]], %[[X:.*]] = hlir.subgraph @subgraph1(%a, %x)
// CHECK-NEXT:    func.return %a, %d, %c, %[[A]], %[[X]]
!t = !hlir.tensor<f32[4]>
func.func @outputs(%x: !t) -> (!t, !t, !t, !t, !t) {
  %internal = hlir.exp %x : !t
  %a = hlir.neg %internal : !t
  %b = hlir.abs %internal : !t
  %c, %d = hlir.foreign "onnx" "F"(%b) : !t, !t
  func.return %a, %d, %c, %a, %x : !t, !t, !t, !t, !t
}

// -----

// A parameter that two subgraphs use is an input of both.
// CHECK-LABEL: func.func @parameter
// CHECK-NEXT:    %a = hlir.subgraph @subgraph0(%x, %w)
// CHECK-NEXT:    %b = hlir.foreign "onnx" "F"(%a)
// CHECK-NEXT:    %c = hlir.subgraph @subgraph1(%b, %w)
!t = !hlir.tensor<f32[4]>
func.func @parameter(%x: !t, %w: !t) -> !t {
  %a = hlir.mul %x, %w : !t
  %b = hlir.foreign "onnx" "F"(%a) : !t
  %c = hlir.mul %b, %w : !t
  func.return %c : !t
}

// -----

// With nothing supported, there is no subgraph.
// CHECK-LABEL: builtin.module attributes {cinn.partitioned}
// CHECK-NEXT:  func.func @nothing
// CHECK-NEXT:    %a = hlir.foreign "onnx" "F"(%x) : !hlir.opaque
// CHECK-NEXT:    %b = hlir.foreign "onnx" "G"(%a)
// CHECK-NEXT:    func.return %b
!t = !hlir.tensor<f32[4]>
func.func @nothing(%x: !t) -> !t {
  %a = hlir.foreign "onnx" "F"(%x) : !hlir.opaque
  %b = hlir.foreign "onnx" "G"(%a) : !t
  func.return %b : !t
}

// -----

// An ordered op waits for those before it, and stays though nothing reads it. Another runs as early as it can.
// CHECK-LABEL: func.func @ordered
// CHECK-NEXT:    hlir.foreign "onnx" "Free"()
// CHECK-NEXT:    hlir.subgraph @subgraph0(%x)
// CHECK-NEXT:    hlir.foreign "onnx" "First"(%a) ordered
// CHECK-NEXT:    hlir.foreign "onnx" "Second"() ordered
!t = !hlir.tensor<f32[4]>
func.func @ordered(%x: !t) -> (!t, !t) {
  %a = hlir.exp %x : !t
  %b = hlir.foreign "onnx" "First"(%a) ordered : !t
  %c = hlir.foreign "onnx" "Second"() ordered : !t
  %d = hlir.foreign "onnx" "Free"() : !t
  func.return %b, %d : !t, !t
}

// -----

// Constants and views are repeated instead of stored, and the host has its own copy of a constant.
// CHECK-LABEL: builtin.module @subgraph0
// CHECK-NEXT:    func.func
// CHECK-NEXT:    %two = hlir.constant
// CHECK-NEXT:    %view = hlir.transpose %x
// CHECK:       builtin.module @subgraph1
// CHECK-NEXT:    func.func
// CHECK-NEXT:    %two = hlir.constant
// CHECK-NEXT:    %view = hlir.transpose %x
// CHECK:       func.func @repeated
// CHECK-NEXT:    %two = hlir.constant
// CHECK-NEXT:    %a = hlir.subgraph @subgraph0(%x)
// CHECK-NEXT:    %b = hlir.foreign "onnx" "F"(%a, %two)
// CHECK-NEXT:    %d = hlir.subgraph @subgraph1(%x, %b)
!t = !hlir.tensor<f32[4, 4]>
func.func @repeated(%x: !t) -> !t {
  %two = hlir.constant f32[2.0] : !t
  %view = hlir.transpose %x axes [1, 0] : !t -> !t
  %a = hlir.mul %view, %two : !t
  %b = hlir.foreign "onnx" "F"(%a, %two) : !t
  %c = hlir.mul %b, %two : !t
  %d = hlir.add %c, %view : !t
  func.return %d : !t
}

// -----

// What uses a symbol that a foreign op finds comes after that op. A subgraph whose inputs do not show a symbol
// takes an empty tensor for it, and learns what the host has checked.
// CHECK-LABEL: builtin.module @subgraph0
// CHECK-NEXT:    func.func @main(%{{.*}}: !hlir.tensor<bool[d0, 0]>) -> !hlir.tensor<i64[d0]>
// CHECK-NEXT:    hlir.require [d0 >= 2]
// CHECK-NEXT:    hlir.iota
// CHECK:       func.func @found
// CHECK-NEXT:    hlir.require [n >= 1] else ValueError "empty"
// CHECK-NEXT:    hlir.foreign "onnx" "Unique"(%x) : !hlir.tensor<f32[k]>
// CHECK-NEXT:    hlir.require [k >= 2] else ValueError "few"
// CHECK-NEXT:    hlir.subgraph @subgraph0() extents [k] : !hlir.tensor<i64[k]>
func.func @found(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<i64[k]> {
  %u = hlir.foreign "onnx" "Unique"(%x) : !hlir.tensor<f32[k]>
  hlir.require [k >= 2] else ValueError "few"
  hlir.require [n >= 1] else ValueError "empty"
  %i = hlir.iota : !hlir.tensor<i64[k]>
  func.return %i : !hlir.tensor<i64[k]>
}

// -----

// The host checks every requirement, and a subgraph learns the tightest bounds on its own symbols.
// CHECK-LABEL: builtin.module @subgraph0
// CHECK-NEXT:    func.func
// CHECK-NEXT:    hlir.require [d0 < 513, d0 >= 5] else
// CHECK-NEXT:    hlir.exp
// CHECK:       func.func @bounds
// CHECK-COUNT-3: hlir.require
func.func @bounds(%x: !hlir.tensor<f32[n]>, %unused: !hlir.tensor<f32[m]>) -> !hlir.tensor<f32[n]> {
  hlir.require [n >= 3, n <= 512] else ValueError "first"
  hlir.require [n >= 5, m >= n] else ValueError "second"
  hlir.require [n >= 4, n <= 600] else ValueError "third"
  %y = hlir.exp %x : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}
