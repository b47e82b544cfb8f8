// RUN: not cinn-opt %s -t llvm 2>&1 | filecheck %s
// RUN: not cinn-run %s 2>&1 | filecheck %s
// RUN: cinn-run %s --target cuda-sim | filecheck %s --check-prefix RUNS

// With no recorded target, it is the kernel that cannot run on a CPU.
// CHECK: error: @count has threads, but the target is a CPU
// CHECK: compile it for cuda
// RUNS:  [0 1 2 3]
builtin.module attributes {cinn.stage = "loop"} {
  loop.kernel @count(%y: !loop.buffer<i64[4]>) blocks [] threads [t < 4] {
    %i = loop.index (t) : i64
    loop.store %i, %y[t]
  }
  func.func @main() -> !loop.buffer<i64[4]> {
    %y = loop.alloc output : !loop.buffer<i64[4]>
    loop.launch @count(%y)
    func.return %y : !loop.buffer<i64[4]>
  }
}
