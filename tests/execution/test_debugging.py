"""`opt_level=0` checks the bounds of every access, on one thread, and changes no result.

The verifier samples sizes and loaded indices, so these faults are at a size that it does not try.
"""

import re
import subprocess
import sys

import gpus
import numpy as np
import pytest
import workloads
from execution.compare import assert_identical
from execution.workload_checks import symbolic_specs, with_leading_extent

import cinn_xdsl as cinn
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.loop_check_bounds import check_bounds

on_each_target = pytest.mark.parametrize("target", ["cpu", "c", gpus.TARGET])

# It is 1 for one size, which the verifier does not try, and 0 for the others.
RARELY = "max(0, 1 - max(n - 7919, 7919 - n))"

LOOP = """\
!row = !loop.buffer<f32[n]>
!index = !loop.buffer<i64[4]>
!four = !loop.buffer<f32[4]>
!counter = !loop.buffer<i32[1]>
builtin.module attributes {cinn.stage = "loop"} {
  loop.kernel @probe(%x: !row, %at: !index, %y: !four, %sums: !four, %counter: !counter) blocks [c < 1] {
    %first = loop.load %at[0] : i64
    loop.let k = %first
    %all = loop.load %at[lane.id] : vector<4xi64>
    loop.let g = %all
    %one = arith.constant 1.0 : f32
    %ones = loop.splat %one : vector<4xf32>
    loop.store %ones, %y[lane.id]
    loop.store %ones, %sums[lane.id]
    %near = loop.alloc local : !four
    %common = loop.alloc shared : !four
    loop.store %ones, %near[lane.id]
    loop.store %ones, %common[lane.id]
    BODY
  }
  func.func @main(%x: !row, %at: !index) -> !four {
    hlir.require [n >= 8] else ValueError "x is too short"
    %y = loop.alloc output : !four
    %sums = loop.alloc scratch at (0) : !four
    %counter = loop.alloc semaphore at (64) : !counter
    loop.launch @probe(%x, %at, %y, %sums, %counter)
    func.return %y : !four
  }
}"""
LINE = LOOP[: LOOP.index("BODY")].count("\n") + 1
SCALAR, VECTOR = ": f32\nloop.store %v, %y[0]", ": vector<4xf32>\nloop.store %v, %y[lane.id]"

# The op, the greatest index that is in bounds, and the complaint. `x` has 7919 elements.
FAULTS = {
    "scalar": (f"%v = loop.load %x[k] {SCALAR}", 7918, r"reads outside %x, which is f32\[n\]"),
    "vector": (f"%v = loop.load %x[k + lane.id] {VECTOR}", 7915, "reads outside %x"),
    "masked": (f"%v = loop.load %x[k + lane.id] where [lane.id < 2] {VECTOR}", 7917, "reads outside %x"),
    "strided": (f"%v = loop.load %x[k + lane.id * 2] {VECTOR}", 7912, "reads outside %x"),
    "gather": (f"%v = loop.load %x[g] {VECTOR}", 7918, "reads outside %x"),
    "store": ("loop.store %ones, %y[k + lane.id]", 0, r"writes outside %y, which is f32\[4\]"),
    "scatter": ("loop.store %ones, %y[g]", 3, "writes outside %y"),
    "local": (f"%v = loop.load %near[k] {SCALAR}", 3, "reads outside %near"),
    "shared": ("loop.store %one, %common[k]", 3, "writes outside %common"),
    "scratch": ("loop.store %one, %sums[k]", 3, "writes outside %sums"),
}


def compiled(text, target, tmp_path):
    path = tmp_path / "probe.mlir"
    path.write_text(text)
    return cinn.compile(path, target=target, opt_level=0)


def indices(first):
    return np.int64([first, 1, 2, 0])


@on_each_target
@pytest.mark.parametrize("name", FAULTS)
def test_a_loaded_index_out_of_bounds(name, target, tmp_path):
    body, last, complaint = FAULTS[name]
    body = re.sub(r"\[([kg])", rf"[\1 * {RARELY}", body)
    program, x = compiled(LOOP.replace("BODY", body), target, tmp_path), np.arange(7919, dtype=np.float32)
    for index in (last + 1, -1, 2**40, -(2**40)):
        with pytest.raises(IndexError, match=rf"probe.mlir:{LINE}:\d+: error: @probe {complaint}"):
            program(x, indices(index))
    unchecked = cinn.compile(tmp_path / "probe.mlir")
    assert_identical(program(x, indices(last)), unchecked(x, indices(last)))


FOLD = """\
loop.kernel @fold(%x: !loop.buffer<f32[n]>, %y: !loop.buffer<f32[]>, %sums: !loop.buffer<f32[4]>,
                  %counter: !loop.buffer<i32[1]>) blocks [c < 4] {
  %v = loop.load %x[c] where [c < n] : f32
  loop.store %v, %sums[c]
  %last = loop.update_semaphore %counter[COUNTER] of (4)
  loop.if %last {
    %total = loop.grid_reduce add %sums[k] over [k < CHUNKS] : f32
    loop.store %total, %y[0]
  }
}
func.func @main(%x: !loop.buffer<f32[n]>) -> !loop.buffer<f32[]> {
  %y = loop.alloc output : !loop.buffer<f32[]>
  %sums = loop.alloc scratch at (0) : !loop.buffer<f32[4]>
  %counter = loop.alloc semaphore at (64) : !loop.buffer<i32[1]>
  loop.launch @fold(%x, %y, %sums, %counter)
  func.return %y : !loop.buffer<f32[]>
}"""


@on_each_target
@pytest.mark.parametrize(
    ("counter", "chunks", "complaint"),
    [("0", f"4 + {RARELY}", "7:.*reads outside %sums"), (RARELY, "4", "5:.*writes outside %counter")],
)
def test_a_fold_out_of_bounds_at_one_size(counter, chunks, complaint, target, tmp_path):
    text = FOLD.replace("COUNTER", counter).replace("CHUNKS", chunks)
    program = compiled(f'builtin.module attributes {{cinn.stage = "loop"}} {{ {text} }}', target, tmp_path)
    with pytest.raises(IndexError, match=f"probe.mlir:{complaint}"):
        program(np.ones(7919, np.float32))
    assert program(np.ones(7918, np.float32)) == 4


SCHED = """\
sched.kernel @shift(%x: !loop.buffer<f32[3, n]>, %by: !loop.buffer<i64[]>) -> (%y: !loop.buffer<f32[n]>) {
  sched.for j < n {
    sched.block shift {
      %loaded = sched.load %by[] : i64
      loop.let by = %loaded
      %v = sched.load %x[1, INDEX] : f32
      sched.store %v, %y[j]
    }
  }
}
func.func @main(%x: !hlir.tensor<f32[3, n]>, %by: !hlir.tensor<i64[]>) -> !hlir.tensor<f32[n]> {
  %y = sched.call [@shift](%x, %by) : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}"""


@on_each_target
@pytest.mark.parametrize(
    ("index", "length", "by", "complaint"),
    [
        (f"j + {RARELY}", 7919, 0, r"6:.*@shift reads outside axis 1 of %x, which is f32\[3, n\]"),
        (f"j + by * {RARELY}", 7919, 1, "6:.*@shift reads outside axis 1 of %x"),
        (f"j + by * {RARELY}", 7919, -1, "5:.*@shift has a negative value for the index by"),
    ],
)
def test_an_index_that_leaves_its_axis_but_not_its_buffer(index, length, by, complaint, target, tmp_path):
    program = compiled(SCHED.replace("INDEX", index), target, tmp_path)
    with pytest.raises(IndexError, match=f"probe.mlir:{complaint}"):
        program(np.ones((3, length), np.float32), np.int64(by))
    x = np.arange(150, dtype=np.float32).reshape(3, 50)
    assert_identical(program(x, np.int64(0)), x[1])


@pytest.mark.parametrize("target", ["cpu", "c"])
@pytest.mark.parametrize("name", ["cross_entropy", "rotary_embedding"])
def test_results_have_the_same_bits(name, target):
    function, arrays = getattr(workloads, name), workloads.inputs(name)
    specs = symbolic_specs(name, arrays)
    arrays = with_leading_extent(name, arrays, len(arrays[0]) // 8 + 1)
    debugged = cinn.jit(function, target=target, opt_level=0).compile(*specs)
    assert_identical(debugged(*arrays), cinn.jit(function).compile(*specs)(*arrays))


def test_checking_twice_changes_nothing():
    text = FOLD.replace("COUNTER", RARELY).replace("CHUNKS", "n")
    module = parse_module(
        f"builtin.module attributes {{cinn.options = {{opt_level = 0}}}} {{ {text} }}", "fold"
    )
    check_bounds(module)
    once = str(module)
    check_bounds(module)
    assert (str(module), once.count("loop.check")) == (once, 2)


def test_it_starts_no_thread():
    script = """if True:
        import os, numpy as np, cinn_xdsl as cinn
        cinn.set_num_threads(4)
        x = np.ones(1 << 20, np.float32)
        before = len(os.listdir("/proc/self/task"))
        for options in ({"opt_level": 0}, {"opt_level": 0, "target": "c"}, {"target": "c"}):
            assert cinn.jit(lambda x: (x + 1).sum(), **options)(x) == 1 << 21
            print(len(os.listdir("/proc/self/task")) - before)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["0", "0", "3"], done.stderr
