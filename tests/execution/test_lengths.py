"""Every way that a row can end within a vector."""

import ml_dtypes
import numpy as np
import pytest
from execution.compare import assert_identical, compile_for, eager, small_integers
from execution.kernels import KERNELS, needs_elements

import cinn_xdsl as cinn

WIDEST_VECTOR_BYTES = 4 * 64


def name_of(value):
    return getattr(value, "__name__", None)


def lengths(dtype):
    return range(2 * WIDEST_VECTOR_BYTES // np.dtype(dtype).itemsize + 4)


def check(program, kernel, x):
    if not x.size and needs_elements(kernel):
        with pytest.raises(ValueError):
            program(x)
        return
    expected = eager(kernel, x)
    if x.dtype == ml_dtypes.bfloat16:
        # NumPy rounds each partial sum.
        expected = [a.astype(b.dtype) for a, b in zip(eager(kernel, x.astype(np.float32)), expected)]
    assert_identical(program(x), expected, f"for {x.shape}")


@pytest.mark.parametrize(
    ("machine", "dtype"),
    [
        *(("host", t) for t in (np.float32, np.float64, ml_dtypes.bfloat16, np.int8, np.bool_)),
        ("avx2", np.float32),
        ("sse", np.float32),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("kernel", KERNELS, ids=name_of)
def test_one_symbolic_program_at_every_length(kernel, machine, dtype):
    program = compile_for(machine, kernel, cinn.Spec((3, "m"), dtype))
    for length in lengths(dtype):
        check(program, kernel, small_integers((3, length), dtype, seed=length))


@pytest.mark.parametrize("kernel", KERNELS, ids=name_of)
@pytest.mark.parametrize("columns", [3, 20])
def test_one_symbolic_program_at_every_height(kernel, columns):
    program = cinn.jit(kernel).compile(cinn.Spec(("n", columns), np.float32))
    for height in lengths(np.float32)[1:]:
        check(program, kernel, small_integers((height, columns), seed=height))


@pytest.mark.parametrize(
    ("machine", "dtype", "shape"),
    [
        *(("host", np.float32, (5, length)) for length in (0, 1, 17, 64, 131)),
        ("host", np.float32, (67, 3)),
        ("avx2", np.float16, (17, 7)),
        ("avx2", np.uint16, (33, 65)),
        ("sse", np.int64, (19, 35)),
    ],
    ids=lambda value: name_of(value) or str(value),
)
@pytest.mark.parametrize("kernel", KERNELS, ids=name_of)
def test_static_shapes(kernel, machine, dtype, shape):
    check(lambda x: compile_for(machine, kernel, x)(x), kernel, small_integers(shape, dtype))
