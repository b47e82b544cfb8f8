"""Rows shorter than a few vectors, which are transposed in registers or grouped several to a vector."""

import numpy as np
import pytest
from execution.compare import (
    assert_close,
    assert_identical,
    compile_for,
    eager,
    in_float64,
    normal,
    small_integers,
)
from execution.guard_pages import check as check_against_guard_pages

import cinn_xdsl as cinn


def along_rows(x):
    return x - x.max(axis=1, keepdims=True), x.sum(axis=1), x.argmin(axis=1)


def down_columns(x):
    return x.sum(axis=0), x.max(axis=0), x.argmax(axis=0)


def scaled_columns(x):
    return x * x[0] + x[:, :1]


def to_planes(x):
    return x.T + x.T


def from_planes(x):
    return x.reshape(x.shape[::-1]).T * 2


def some_columns(x):
    return x[:, 1:].min(axis=1), np.repeat(x[:, ::-1], 2, axis=1)


def between_rows(x):
    return np.concatenate([x[:1], x[1:] + x[:-1, :1]]) + np.roll(x, 1, axis=0)


KERNELS = [along_rows, down_columns, scaled_columns, to_planes, from_planes, some_columns, between_rows]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)
@pytest.mark.parametrize(
    ("machine", "dtype", "shape"),
    [
        ("host", np.float32, (20011, 3)),
        ("host", np.float32, (517, 10)),
        ("host", np.float64, (333, 21)),
        ("host", np.uint8, (1001, 5)),
        ("cramped", np.int32, (1001, 7)),
        ("avx2", np.float32, (1001, 13)),
        ("sse", np.int16, (1001, 4)),
    ],
)
def test_short_rows_match_numpy(kernel, machine, dtype, shape):
    x = small_integers(shape, dtype)
    program = compile_for(machine, kernel, x)
    assert_identical(program(x), eager(kernel, x))
    check_against_guard_pages(kernel, program, shape, dtype)


@pytest.mark.parametrize("kernel", [along_rows, down_columns, scaled_columns, between_rows])
@pytest.mark.parametrize("width", [3, 10])
def test_the_last_tile_may_have_any_number_of_rows(kernel, width):
    program = cinn.jit(kernel).compile(cinn.Spec(("n", width), np.float32))
    for height in [*range(1, 35), 9999]:
        x = small_integers((height, width), seed=height)
        assert_identical(program(x), eager(kernel, x), f"for {height} rows")


def test_two_passes_over_the_rows_take_two_vectors_of_them():
    def gradient(x, weights):
        return np.tanh(x @ weights) @ x, x - x.max(axis=1, keepdims=True)

    program = cinn.jit(gradient).compile(cinn.Spec(("n", 6), np.float64), cinn.Spec((6,), np.float64))
    weights = np.linspace(-1, 1, 6)
    for height in [*range(1, 19), 9999]:
        x = normal(height, 6, seed=height).astype(np.float64)
        assert_close(program(x, weights), eager(gradient, x, weights), ulps=64, scale=height)


def test_grouped_rows_keep_sums_and_variances_accurate():
    def moments(x):
        return x.mean(axis=0), x.var(axis=0)

    x = normal(1_000_003, 3) + np.float32(100)
    assert_close(cinn.jit(moments)(x), in_float64(moments, x), ulps=64)


def flipped_colours(x):
    return x[..., ::-1].copy()


def doubled_pixels(x):
    return x.repeat(2, axis=1)


def dropped_alpha(x):
    return x[..., :-1] * x[..., -1:]


def small_matrices(x):
    return x[:, :5].transpose(0, 2, 1).copy(), x[:, :2].transpose(0, 2, 1) + x[0, :2].T


def pooled_pixels(x):
    return x[:, :-1].reshape(len(x), -1, 2, x.shape[-1]).max(axis=2)


def interleaved_planes(x):
    return x.reshape(x.shape[::-1]).transpose(2, 1, 0) * 2


@pytest.mark.parametrize(
    "kernel",
    [flipped_colours, doubled_pixels, dropped_alpha, small_matrices, pooled_pixels, interleaved_planes],
    ids=lambda kernel: kernel.__name__,
)
@pytest.mark.parametrize(
    ("machine", "dtype", "shape"),
    [
        ("host", np.uint8, (131, 45, 3)),
        ("host", np.float32, (131, 7, 4)),
        ("avx2", np.int16, (139, 133, 3)),
        ("sse", np.float32, (131, 5, 2)),
    ],
)
def test_pixels_and_small_matrices_are_shuffled_within_their_arrays(kernel, machine, dtype, shape):
    check_against_guard_pages(kernel, compile_for(machine, kernel, cinn.Spec(shape, dtype)), shape, dtype)


@pytest.mark.parametrize("machine", ["host", "cramped", "avx2"])
def test_short_rows_of_a_symbolic_length_fold_in_groups(machine):
    def folds(x):
        return x.sum(axis=0), (x * x).sum(axis=0), x.min(axis=0)

    program = compile_for(machine, folds, cinn.Spec(("n", "m"), np.float32))
    for shape in [(1, 1), (15, 2), (16, 3), (4099, 7), (531, 16), (67, 17), (20011, 33), (130, 64), (33, 65)]:
        check_against_guard_pages(folds, program, shape, np.float32)


def test_a_transposition_has_a_schedule_for_short_rows_on_either_side():
    program = compile_for("host", to_planes, cinn.Spec(("n", "m"), np.float32))
    assert "when [m < 17]" in program.ir("sched") and "when [n < 17]" in program.ir("sched")
    for shape in [(2, 9001), (16, 1001), (17, 17), (1001, 16), (131, 259), (3, 3), (0, 20)]:
        check_against_guard_pages(to_planes, program, shape, np.float32)


def test_tiles_of_two_vectors_of_symbolic_rows_are_shared_among_tasks(caplog):
    def shares(x):
        powers = np.exp(x - x.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    with caplog.at_level("INFO", "cinn_xdsl"):
        program = compile_for("avx2", shares, cinn.Spec(("n", "m"), np.float32))
    assert "omits" not in caplog.text
    for shape in [(1, 1), (4099, 7), (1001, 25)]:
        x = normal(*shape)
        assert_close(program(x), in_float64(shares, x), ulps=16)
