"""Seeded cases that take each kind of kernel in turn, with a random dtype and extents that end in a tail."""

import random
from dataclasses import replace

import ml_dtypes
import numpy as np
from execution import kernels
from execution.compare import CRAMPED, as_tuple, assert_identical, eager, small_integers

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target

EXTENTS = [1, 2, 3, 4, 5, 7, 9, 15, 16, 17, 31, 33, 63, 65, 67, 127, 129, 255, 257, 1023, 4099]
MAX_SIZE = 60_000
HALVES = np.float16, ml_dtypes.bfloat16
SIZES_OF_ONE_PROGRAM = 12


def table(dtype):
    """A constant. An array that a function captures would be an input."""
    return np.array([[(row * column + row) % 9 - 4 for column in range(5)] for row in range(9)]).astype(dtype)


def casts(x):
    return tuple(abs(x).astype(dtype) for dtype in (np.int8, np.float16, np.int64, np.bool_, np.float32))


def strides(x):
    return x[:, 1::3], x[::-1, ::-2], x[:, ::4], x[:, ::7], np.stack([x, x, x], axis=-1), x.repeat(2, axis=1)


def constants(x):
    return table(x.dtype)[x.astype(np.int8) % 9], x[..., None] * table(x.dtype)[1]


def products(x):
    return x.T[:40] @ x, x[:40] @ x.T, x[0] @ x.T, x[:, 0] @ x


def packed_weights(x):
    return np.stack([x[:, 0]] * 9, axis=1) @ np.tile(table(x.dtype), 7)[:, :33]


def windows(x):
    padded = np.pad(x, 1)
    views = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))
    return views.max(axis=(2, 3)), np.einsum("ijkl,klm->ijm", views, table(x.dtype).reshape(3, 3, 5))


def scans(x):
    return np.cumsum(x > 0, axis=0), np.cumsum(x > 0), np.maximum.accumulate(x, axis=1)


def sorts(x):
    return np.sort(x, axis=1), np.argsort(x, axis=0, kind="stable")


def scatters(x):
    counts, rows = np.zeros(9, np.int32), x.copy()
    np.add.at(counts, x.astype(np.int8) % 9, 1)
    rows[x.argmax(axis=0)[:1]] = x[-1]
    return counts, rows


def patches(x):
    patched = x.copy()
    patched[1:, ::2] = x[:-1, ::2]
    patched[:, -1] = x[:, 0]
    return patched.T.copy(), np.tril(patched)


def written_argument(x):
    x[::2] = np.maximum(x[::2], x[:1])
    x[:, -1:] = x[:, :1]
    return x.max(axis=0)


def stored_values(x):
    top = np.maximum(x.max(axis=0), x.min(axis=1, keepdims=True))
    return np.sort(top, axis=0).T[::-1].max(axis=0), np.maximum.accumulate(top, axis=1)[:, ::-1] == x


def loops(x):
    def step(_, state):
        return np.maximum(np.roll(state[1], 1, axis=1), state[0]), np.minimum(state[0][::-1], x)

    return cinn.fori_loop(0, 3, step, (x, x[::-1]))[0].max(axis=1)


KERNELS = [
    *kernels.KERNELS,
    *(casts, strides, constants, products, packed_weights, windows, scans, sorts, scatters, patches),
    *(written_argument, stored_values, loops),
]


def case_of(seed):
    """The kernel, its dtype, its extents with `None` for a symbol, and its module."""
    chooser, kernel = random.Random(seed), KERNELS[seed % len(KERNELS)]
    dtype = chooser.choice([*DType, DType.f32, DType.f32, DType.u8]).numpy
    first = shape_within(chooser, (None, None))
    fixed = chooser.choice([first, first, first, (None, None), (first[0], None), (None, first[1])])
    module = cinn.jit(kernel).trace(cinn.Spec([extent or name for extent, name in zip(fixed, "nm")], dtype))
    if chooser.random() < 0.4:
        set_target(module, replace(Target.host(), **CRAMPED))
    return kernel, dtype, fixed, module


def check(seed, target="cpu"):
    """Half of the cases have symbolic extents, and run at many sizes."""
    kernel, dtype, fixed, module = case_of(seed)
    program, chooser = cinn.compile(module, target=target), random.Random(-seed)
    for shape in {shape_within(chooser, fixed) for _ in range(SIZES_OF_ONE_PROGRAM)}:
        x = small_integers(shape, dtype, seed)
        expected = expected_of(kernel, x)
        where = f"of seed {seed}: {kernel.__name__} of {dtype}{list(shape)}, compiled for {fixed}"
        # An argument that is written comes last.
        assert_identical(as_tuple(program(x))[: len(expected)], expected, where)


def shape_within(chooser, fixed):
    while True:
        shape = tuple(extent or chooser.choice(EXTENTS) for extent in fixed)
        if shape[0] * shape[1] <= MAX_SIZE:
            return shape


def expected_of(kernel, x):
    if x.dtype not in HALVES:
        return eager(kernel, x.copy())
    # NumPy rounds each partial sum.
    dtypes = [result.dtype for result in eager(kernel, x[:1, :1].copy())]
    return [result.astype(dtype) for result, dtype in zip(eager(kernel, x.astype(np.float32)), dtypes)]
