"""Small hand-written host functions, and helpers for the runtime's tests."""

import os
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Failure
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime.executable import Executable
from cinn_xdsl.runtime.signature import Parameter, Signature

N, M = Expr.of("n"), Expr.of("m")


def parameter(name, dtype, *shape):
    return Parameter(name, dtype, tuple(map(Expr.of, shape)))


def with_frame(llvm_ir, signature):
    """The host functions here take the words of the frame as arguments."""
    pointers = len(signature.inputs) + len(signature.constants) + len(signature.outputs) + 2
    types = ["ptr"] * pointers + ["i64"] * len(signature.symbols)
    loads = "".join(
        f"%at{i} = getelementptr i64, ptr %frame, i64 {i}\n%word{i} = load {kind}, ptr %at{i}\n"
        for i, kind in enumerate(types)
    )
    arguments = ", ".join(f"{kind} %word{i}" for i, kind in enumerate(types))
    call = f"%status = call i32 @host({arguments})\nret i32 %status"
    return (
        f"{llvm_ir.replace('@cinn_host', '@host')}\ndefine i32 @cinn_host(ptr %frame) {{\n{loads}{call}\n}}"
    )


def build(llvm_ir, inputs, outputs, opt_level=2, target=None, **fields):
    signature = Signature(tuple(inputs), tuple(outputs), **fields)
    return Executable(with_frame(llvm_ir, signature), signature, target or Target.host(), opt_level)


def idle(inputs, outputs, **fields):
    """An executable whose host function writes nothing, for testing checks and shapes."""
    arguments = ["ptr"] * (len(inputs) + len(outputs) + 2) + ["i64"] * len(fields.get("symbols", ()))
    return build(f"define i32 @cinn_host({', '.join(arguments)}) {{ ret i32 0 }}", inputs, outputs, **fields)


@cache
def copy(dtype, *shape):
    """y = x, for a static shape or for ("n",)."""
    symbolic = shape == ("n",)
    llvm_ir = f"""
    declare ptr @memcpy(ptr, ptr, i64)
    define i32 @cinn_host(ptr %x, ptr %y, ptr %scratch, ptr %ticks {", i64 %n" * symbolic}) {{
      %bytes = mul i64 {"%n" if symbolic else shape[0] if shape else 1}, {dtype.bytes}
      call ptr @memcpy(ptr %y, ptr %x, i64 %bytes)
      ret i32 0
    }}"""
    x, y = parameter("x", dtype, *shape), parameter("y", dtype, *shape)
    return build(llvm_ir, [x], [y], symbols=("n",) * symbolic)


@cache
def checked():
    """Gives (x[index] + constant, address of the scratch), and fails if the index is out of range."""
    llvm_ir = """
    define i32 @cinn_host(ptr %x, ptr %index, ptr %bias, ptr %y, ptr %where, ptr %scratch, ptr %t, i64 %n) {
      %i = load i64, ptr %index
      %inside = icmp ult i64 %i, %n
      br i1 %inside, label %read, label %fail
    read:
      %at = getelementptr double, ptr %x, i64 %i
      %value = load double, ptr %at
      %b = load double, ptr %bias
      %sum = fadd double %value, %b
      store double %sum, ptr %y
      store ptr %scratch, ptr %where
      ret i32 0
    fail:
      ret i32 2
    }"""
    return build(
        llvm_ir,
        [parameter("x", DType.f64, "n"), parameter("index", DType.i64)],
        [parameter("y", DType.f64), parameter("where", DType.u64)],
        symbols=("n",),
        requirements=((N - 1, Failure("ValueError", "x is empty")),),
        constants=(np.array([100.0]),),
        scratch_bytes=N * 8,
        failures=(Failure("ValueError", "unused"), Failure("IndexError", "index out of range")),
    )


@cache
def visits():
    """Two launches of n blocks. Gives x + 1, summed through the scratch, and the thread of each block.

    A block that ran twice or not at all shows in the sum. In the second, each waits `delay` nanoseconds.
    """
    llvm_ir = """
    declare void @cinn_launch(ptr, ptr, i64)
    declare i64 @cinn_now()
    declare void @cinn_tick(ptr, i64)
    declare i64 @pthread_self()
    declare ptr @memset(ptr, i32, i64)

    ; The context holds the source, the destination, the threads, the delay and an addend.
    define internal void @add(ptr %context, i64 %begin, i64 %end) {
    entry:
      %all = load {ptr, ptr, ptr, i64, i64}, ptr %context
      %from = extractvalue {ptr, ptr, ptr, i64, i64} %all, 0
      %to = extractvalue {ptr, ptr, ptr, i64, i64} %all, 1
      %threads = extractvalue {ptr, ptr, ptr, i64, i64} %all, 2
      %delay = extractvalue {ptr, ptr, ptr, i64, i64} %all, 3
      %addend = extractvalue {ptr, ptr, ptr, i64, i64} %all, 4
      %self = call i64 @pthread_self()
      br label %block
    block:
      %i = phi i64 [ %begin, %entry ], [ %next, %work ]
      %start = call i64 @cinn_now()
      br label %wait
    wait:
      %now = call i64 @cinn_now()
      %waited = sub i64 %now, %start
      %early = icmp slt i64 %waited, %delay
      br i1 %early, label %wait, label %work
    work:
      %from.at = getelementptr i64, ptr %from, i64 %i
      %to.at = getelementptr i64, ptr %to, i64 %i
      %thread.at = getelementptr i64, ptr %threads, i64 %i
      %value = load i64, ptr %from.at
      %sum = add i64 %value, %addend
      atomicrmw add ptr %to.at, i64 %sum monotonic
      store i64 %self, ptr %thread.at
      %next = add i64 %i, 1
      %more = icmp slt i64 %next, %end
      br i1 %more, label %block, label %done
    done:
      ret void
    }

    define internal void @step(ptr %from, ptr %to, ptr %threads, i64 %delay, i64 %addend, i64 %n) {
      %context = alloca {ptr, ptr, ptr, i64, i64}
      %a = insertvalue {ptr, ptr, ptr, i64, i64} poison, ptr %from, 0
      %b = insertvalue {ptr, ptr, ptr, i64, i64} %a, ptr %to, 1
      %c = insertvalue {ptr, ptr, ptr, i64, i64} %b, ptr %threads, 2
      %d = insertvalue {ptr, ptr, ptr, i64, i64} %c, i64 %delay, 3
      %e = insertvalue {ptr, ptr, ptr, i64, i64} %d, i64 %addend, 4
      store {ptr, ptr, ptr, i64, i64} %e, ptr %context
      %bytes = mul i64 %n, 8
      call ptr @memset(ptr %to, i32 0, i64 %bytes)
      call void @cinn_launch(ptr @add, ptr %context, i64 %n)
      ret void
    }

    define internal void @tick(ptr %ticks, i64 %i) {
      %off = icmp eq ptr %ticks, null
      br i1 %off, label %done, label %note
    note:
      call void @cinn_tick(ptr %ticks, i64 %i)
      br label %done
    done:
      ret void
    }

    define i32 @cinn_host(ptr %x, ptr %delay.at, ptr %y, ptr %threads, ptr %scratch, ptr %ticks, i64 %n) {
      %delay = load i64, ptr %delay.at
      call void @tick(ptr %ticks, i64 0)
      call void @step(ptr %x, ptr %scratch, ptr %threads, i64 0, i64 0, i64 %n)
      call void @tick(ptr %ticks, i64 1)
      call void @step(ptr %scratch, ptr %y, ptr %threads, i64 %delay, i64 1, i64 %n)
      call void @tick(ptr %ticks, i64 2)
      ret i32 0
    }"""
    return build(
        llvm_ir,
        [parameter("x", DType.i64, "n"), parameter("delay", DType.i64)],
        [parameter("y", DType.i64, "n"), parameter("threads", DType.u64, "n")],
        symbols=("n",),
        scratch_bytes=N * 8,
        bytes_moved=N * 65536,
        launches=2,
    )


def run_script(script, **environment):
    """Run Python in a new process, with these helpers imported. Gives its output, if it exits cleanly."""
    preamble = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\nfrom hosts import *\n"
    inherited = {name: value for name, value in os.environ.items() if name != "CINN_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", preamble + textwrap.dedent(script)],
        env=inherited | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()
