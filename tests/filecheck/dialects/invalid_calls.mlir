// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: hlir.custom_call needs the name of a kernel
func.func @main(%x: !hlir.tensor<f32[n]>) {
  hlir.custom_call ""(%x)
  func.return
}

// -----

// CHECK: error: the attribute a is f32, not a number, a bool, a string or a list
func.func @main(%x: !hlir.tensor<f32[n]>) {
  hlir.custom_call "k"(%x) {a = f32}
  func.return
}

// -----

// CHECK: error: the layout is not an attribute
func.func @main(%x: !hlir.tensor<f32[n]>) {
  hlir.custom_call "k"(%x) {layout = "NHWC"}
  func.return
}

// -----

// CHECK: error: the symbol m is not an extent of any input
func.func @main(%x: !hlir.tensor<f32[n]>) {
  %y = hlir.custom_call "k"(%x) : !hlir.tensor<f32[m]>
  func.return
}

// -----

// CHECK: error: 'a.b' is not the name of a C function
func.func @main(%x: !hlir.tensor<f32[n]>) {
  hlir.native_call "k" @a.b(%x)
  func.return
}

// -----

// CHECK: error: a block has 1 to 1024 threads, not 0
func.func @main(%x: !hlir.tensor<f32[n]>) {
  hlir.native_call "k" @f(%x) blocks (1) threads 0 integers [] source ""
  func.return
}

// -----

// CHECK: error: hlir.native_call has all of blocks, threads, integers and source, or none
func.func @main(%x: !hlir.tensor<f32[n]>) {
  "hlir.native_call"(%x) <{title = "k", function = @f, source = ""}> : (!hlir.tensor<f32[n]>) -> ()
  func.return
}

// -----

// CHECK: error: @f writes to %x, which is an input
func.func @main(%x: !loop.buffer<f32[n]>) {
  loop.native_call "k" @f() -> (%x)
  func.return
}

// -----

// CHECK: error: @f writes to %y, and so cannot take it twice
func.func @main(%x: !loop.buffer<f32[n]>) {
  %y = loop.alloc scratch : !loop.buffer<f32[n]>
  loop.native_call "k" @f(%y) -> (%y)
  func.return
}

// -----

// CHECK: error: loop.native_call reads %y before anything writes it
func.func @main(%x: !loop.buffer<f32[n]>) {
  %y = loop.alloc scratch : !loop.buffer<f32[n]>
  loop.native_call "k" @f(%y) -> ()
  func.return
}
