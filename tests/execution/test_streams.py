"""Streamed rows that start within a cache line, whose first elements are peeled."""

from dataclasses import replace

import numpy as np
import pytest
from execution.compare import assert_identical, eager, runnable, small_integers
from execution.guard_pages import check as check_against_guard_pages

import cinn_xdsl as cinn
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.passes.pipelines import run_pipeline


def compile_streaming(machine, function, *args, **options):
    module = cinn.jit(function).trace(*args)
    set_target(module, replace(runnable(machine), streaming_bytes=1024))
    return cinn.compile(module, **options)


def scaled_rows(x):
    return x * x[0] + x[:, :1]


def centred(x):
    return x - x.max(axis=1, keepdims=True)


def stencil(x):
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] - x[1:-1, 2:]


def two_widths(x):
    return x + x[0], (x - x[:, :1]).astype(np.float64), (x > x[0])[:, ::-1]


def with_column_sums(x):
    return x + x[0], x.max(axis=0)


def rolled(x):
    return np.roll(x, 3, axis=1) + np.pad(x[:, 2:], ((0, 0), (1, 1)))


def positions(x):
    return x + (np.arange(x.shape[1]) % 5).astype(x.dtype)


KERNELS = [scaled_rows, centred, stencil, two_widths, with_column_sums, rolled, positions]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)
@pytest.mark.parametrize(
    ("machine", "dtype", "shape"),
    [("host", np.float32, (37, 131)), ("avx2", np.int8, (67, 517)), ("sse", np.float64, (19, 67))],
)
def test_every_alignment_stays_within_the_arrays(kernel, machine, dtype, shape):
    check_against_guard_pages(
        kernel, compile_streaming(machine, kernel, cinn.Spec(shape, dtype)), shape, dtype
    )


@pytest.mark.parametrize("kernel", [scaled_rows, centred, stencil], ids=lambda kernel: kernel.__name__)
def test_symbolic_lengths(kernel):
    program = compile_streaming("host", kernel, cinn.Spec(("n", "m"), np.float32))
    for length in (3, 65, 95, 96, 97, 111, 113, 161, 9001):
        check_against_guard_pages(kernel, program, (19, length), np.float32)


@pytest.mark.parametrize("options", [{"target": "c"}, {"opt_level": 0}])
def test_in_c_and_with_checked_bounds(options):
    x = small_integers((37, 131))
    assert_identical(compile_streaming("host", centred, x, **options)(x), eager(centred, x))


def test_an_argument_that_is_updated_in_place():
    def add_row(x, row):
        x += row

    x, row = small_integers((37, 131)), small_integers(131, seed=1)
    expected = x + row
    compile_streaming("host", add_row, x, row)(x, row)
    assert_identical(x, expected)


@pytest.mark.parametrize(("length", "is_peeled"), [(131, True), (128, False), (67, False)])
def test_only_long_rows_that_are_not_aligned_are_peeled(length, is_peeled):
    program = compile_streaming("host", scaled_rows, cinn.Spec((37, length), np.float32))
    assert ("mod 16" in program.ir("loop")) == is_peeled


def test_a_row_of_many_outputs_is_peeled_once():
    def multiples(x):
        return *(x * factor + x[0] for factor in range(2, 8)), x > x[0]

    rows = cinn.Spec((37, 517), np.float32)
    check_against_guard_pages(multiples, compile_streaming("host", multiples, rows), (37, 517), np.float32)
    # Only so wide a vector holds more bools than a line holds floats, which shows the output that decided.
    module = cinn.jit(multiples).trace(rows)
    set_target(module, replace(Target.named("x86-64-v4"), streaming_bytes=1024))
    run_pipeline(module)
    assert "mod 64" in str(module) or "mod 32" in str(module)
    assert "mod 16" not in str(module)
