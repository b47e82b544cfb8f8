"""Runs kernels on arrays that lie against inaccessible pages. A stray read kills it, so it is a script.

Usage: guard_pages.py MACHINE
"""

import ctypes
import faulthandler
import math
import mmap
import sys
from unittest import mock

import numpy as np
from execution.compare import assert_identical, compile_for, eager, small_integers
from execution.kernels import KERNELS

import cinn_xdsl as cinn
from cinn_xdsl.runtime import memory

PAGE, PROT_NONE, FILLER = mmap.PAGESIZE, 0, 0xA5
mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def fenced(size):
    """At least `size` bytes of filler, between two inaccessible pages."""
    region = np.frombuffer(mmap.mmap(-1, (size // PAGE + 3) * PAGE), np.uint8)
    region[:] = FILLER
    for page in (region[:PAGE], region[-PAGE:]):
        assert mprotect(page.ctypes.data, PAGE, PROT_NONE) == 0
    return region[PAGE:-PAGE]


def against_the_fence(x, at_end):
    region = fenced(x.nbytes)
    start = region.size - x.nbytes if at_end else 0
    placed = region[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    placed[...] = x
    return placed


def run(program, x):
    """Outputs and scratch are aligned, so they cannot end at a page. The filler around them must survive."""
    margins = []

    def empty(shape, dtype):
        size = math.prod(shape) * dtype.bytes
        region = fenced(size + 64)
        start = (region.size - size) // 64 * 64
        margins.extend([region[:start], region[start + size :]])
        return region[start : start + size].view(dtype.numpy).reshape(shape)

    with mock.patch.object(memory, "empty", empty):
        results = program._executable.boxed(x)
    assert margins
    assert all((margin == FILLER).all() for margin in margins), "a write outside an output"
    return results


def check(kernel, program, shape, dtype):
    print(kernel.__name__, shape, np.dtype(dtype), flush=True)
    x = small_integers(shape, dtype)
    for at_end in (False, True):
        assert_identical(run(program, against_the_fence(x, at_end)), eager(kernel, x))


def main(machine):
    for kernel in KERNELS:
        program = compile_for(machine, kernel, cinn.Spec((3, "m"), np.float32))
        for length in (*range(1, 70), 131, 20001):
            check(kernel, program, (3, length), np.float32)
        for shape, dtype in [((20001, 3), np.float32), ((17, 37), np.int8)]:
            check(kernel, compile_for(machine, kernel, cinn.Spec(shape, dtype)), shape, dtype)
    print("done")


if __name__ == "__main__":
    faulthandler.enable()
    main(sys.argv[1])
