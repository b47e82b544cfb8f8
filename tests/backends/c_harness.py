"""Builds the C back end's files as a user would, with warnings as errors, and calls them with no runtime."""

import ctypes
import itertools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl.tools.c_formats import CSource

CC = os.environ.get("CC", "gcc")
EVERYTHING = bool(os.environ.get("CINN_TEST_EVERYTHING"))
WARNINGS = "-Wall -Wextra -Werror"
# Whether the file has vectors, and the compiler's flags.
BUILDS = {
    "portable": (False, "-O2 -std=c11 -pedantic"),
    "portable native": (False, "-O2 -march=native"),
    "simd": (True, "-O2 -march=native -fopenmp"),
    "simd plain": (True, "-O2"),
}


def some_of(names, variants, every=1):
    """Each of `names` with one of `variants`, in turn. With CINN_TEST_EVERYTHING set, with all of them."""
    if EVERYTHING:
        return [(name, *variant) for name in names for variant in variants]
    return [(name, *variant) for name, variant in zip(list(names)[::every], itertools.cycle(variants))]


def run_compiler(*arguments):
    command = [CC, *WARNINGS.split(), *os.environ.get("CFLAGS", "").split(), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


class CProgram:
    def __init__(self, module, build, linked=""):
        """`linked` is more C for the same library, which may include "test.h"."""
        simd, flags = BUILDS[build]
        self.c = CSource(simd, "test").translate(module.clone())
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(folder, "test.c"), Path(folder, "test.so")
            source.write_text(self.c.source)
            source.with_suffix(".h").write_text(self.c.header)
            if linked:
                Path(folder, "linked.c").write_text(linked)
            run_compiler(*flags.split(), "-shared", "-fPIC", *Path(folder).glob("*.c"), "-o", library, "-lm")
            self.library = ctypes.CDLL(str(library))
        self.library.test_error.restype = ctypes.c_char_p

    @classmethod
    def of(cls, function, args, build):
        return cls(cinn.jit(function).trace(*args), build)

    def __call__(self, *inputs):
        signature = self.c.signature
        inputs = [np.array(array, order="C") for array in inputs]
        sizes = {
            e.symbol: n
            for p, a in zip(signature.inputs, inputs, strict=True)
            for e, n in zip(p.shape, a.shape)
        }
        shapes = ([max(extent.evaluate(sizes), 0) for extent in p.shape] for p in signature.outputs)
        outputs = [np.empty(shape, p.dtype.numpy) for shape, p in zip(shapes, signature.outputs)]
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*inputs, *outputs)]
        if status := self.library.test_run(
            *pointers, *(ctypes.c_int64(sizes[s]) for s in signature.symbols), None
        ):
            raise RuntimeError(self.library.test_error(status).decode())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)
