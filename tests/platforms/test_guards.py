"""A quick part of the guard pages' check. A stray access kills its process, so each side has its own."""

import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from platforms import awkward, guards, wide_vectors

import cinn_xdsl as cinn
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.reading import parse_module

# The verifier tries only some sizes, so each access can stray by one element at a size of its own.
SIZES = {"input": 777, "constant": 778, "scratch": 779, "output": 780}
PLANTED = """
sched.kernel @first(%x: !loop.buffer<f32[n]>, %c: !loop.buffer<f32[2]>) -> (%t: !loop.buffer<f32[n]>) {{
  sched.for j < n {{
    sched.block add {{
      %a = sched.load %x[j {input}] : f32
      %b = sched.load %c[j mod 2 {constant}] : f32
      %v = arith.addf %a, %b : f32
      sched.store %v, %t[j]
    }}
  }}
}}
sched.kernel @second(%t: !loop.buffer<f32[n]>) -> (%y: !loop.buffer<f32[n]>) {{
  sched.for j < n {{
    sched.block copy {{
      %v = sched.load %t[j {scratch}] : f32
      sched.store %v, %y[j {output}]
    }}
  }}
}}
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {{
  %c = hlir.constant f32[1.0, 2.0] : !hlir.tensor<f32[2]>
  %t = sched.call [@first](%x, %c) : !hlir.tensor<f32[n]>
  %y = sched.call [@second](%t) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}}
"""
# For each side: the processor, the seed and the target.
CASES = {
    "end": [("native", 10, "cpu"), ("x86-64", 4, "cpu"), ("x86-64-v4", 8, "cpu"), ("native", 17, "c")],
    "start": [("native", 18, "cpu"), ("x86-64", 8, "c"), ("x86-64-v4", 7, "cpu")],
}


def ending_of(program, size):
    """The exit status of a child that makes the call."""
    if (child := os.fork()) == 0:
        program(np.ones(size, np.float32))
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def check_that_planted_faults_are_found(side, target):
    sign = "+" if side == "end" else "-"
    strays = {kind: f"{sign} max(0, 1 - max(n - {size}, {size} - n))" for kind, size in SIZES.items()}
    program = cinn.compile(parse_module(PLANTED.format(**strays), "planted"), target=target)
    assert ending_of(program, 776) == 0
    for kind, size in SIZES.items():
        assert ending_of(program, size) == -signal.SIGSEGV, kind


def main(side):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    guards.install(side)
    check_that_planted_faults_are_found(side, "cpu" if side == "end" else "c")
    for processor, seed, target in CASES[side]:
        print(processor, seed, target, flush=True)
        os.environ["CINN_CPU"] = processor if Target.detected().is_x86 else "native"
        if processor == "x86-64-v4":
            wide_vectors.install()
        awkward.check(seed, target)
    assert all(guards.guarded[kind] > 1 for kind in ("inputs", "constants", "outputs", "scratch"))


@pytest.mark.skipif(sys.platform != "linux", reason="reserves addresses as Linux does")
@pytest.mark.parametrize("side", guards.SIDES)
def test_guards_stop_planted_faults_and_none_of_our_kernels(side):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, __file__, side], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


if __name__ == "__main__":
    main(sys.argv[1])
