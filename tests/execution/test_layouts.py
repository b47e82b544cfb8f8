"""Where an input lies in memory changes no result, and nothing around it is touched."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from execution.compare import assert_identical, eager, runnable, small_integers

import cinn_xdsl as cinn

SHAPE = (301, 259)


def function(x, y):
    return x * y, x.sum(axis=0), x.argmax(axis=1), x.T + 1


def at_offset(x, offset):
    """A copy that starts `offset` bytes into a cache line."""
    memory = np.zeros(x.nbytes + 128, np.uint8)
    start = -memory.ctypes.data % 64 + offset
    placed = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    placed[...] = x
    return placed


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


LAYOUTS = {
    "strided": lambda x: x.repeat(2, axis=1)[:, ::2],
    "padded rows": lambda x: np.pad(x, ((0, 0), (0, 5)))[:, :-5],
    "reversed": lambda x: x[::-1, ::-1],
    "fortran": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "aligned to an element": lambda x: at_offset(x, 4),
    "unaligned": lambda x: at_offset(x, 1),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "read-only": read_only,
}


@pytest.fixture(scope="module", params=["jit", "symbolic"])
def compiled(request):
    jitted, spec = cinn.jit(function), cinn.Spec(("n", "m"), np.float32)
    return jitted if request.param == "jit" else jitted.compile(spec, spec)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(compiled, layout):
    x, y = LAYOUTS[layout](small_integers(SHAPE)), small_integers(SHAPE, seed=1)
    before = x.copy()
    for arguments in ((x, y), (y, x), (x, x)):
        results = compiled(*arguments)
        assert_identical(results, eager(function, *arguments))
        assert all(result.flags.c_contiguous and result.flags.writeable for result in results)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0), (0, 2, 1)])
def test_a_transposed_array_is_read_in_place(axes):
    captured, x = (small_integers((61, 61, 61), seed=seed).transpose(axes) for seed in range(2))

    def mixed(x, scale):
        return x, (x * captured * scale).sum(axis=0), x.argmax()

    jitted, dense = cinn.jit(mixed), np.ascontiguousarray(x)
    for argument in (x, dense, x, x.transpose(np.argsort(axes))):
        assert_identical(jitted(argument, 2.0), eager(mixed, argument, 2.0))
    tracemalloc.start()
    try:
        jitted(x, 3.0)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes // 4
    finally:
        tracemalloc.stop()


def test_inputs_may_overlap(compiled):
    memory = small_integers(SHAPE[0] * SHAPE[1] + 1)
    x, y = memory[1:].reshape(SHAPE), memory[:-1].reshape(SHAPE)
    assert_identical(compiled(x, y), eager(function, x, y))


@pytest.mark.skipif(os.name != "posix", reason="calls mprotect")
@pytest.mark.parametrize("machine", ["host", "avx2", "sse"])
def test_nothing_outside_an_array_is_read_or_written(machine):
    runnable(machine)
    script = Path(__file__).with_name("guard_pages.py")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script, machine], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["done"]), done.stderr
