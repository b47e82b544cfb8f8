"""Reductions across lanes, warps and blocks, at the extents where each of those ends."""

import re
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from execution.compare import (
    REDUCTION_ULPS,
    assert_close,
    assert_identical,
    eager,
    in_float64,
    normal,
    small_integers,
)
from gpus import TARGET, assert_no_spills, compile_for, gpu, in_every_order

import cinn_xdsl as cinn

# The shape and axes of a reduction whose spatial tiles are too few, for each layout.
LAYOUTS = {
    "R": ((300_007,), (0,)),
    "SR": ((3, 100_003), (1,)),
    "RS": ((10_007, 33), (0,)),
    "RS of three columns": ((100_003, 3), (0,)),
    "RSR": ((37, 5, 2001), (0, 2)),
    "SRS": ((3, 5003, 20), (1,)),
}


def exact(axes):
    """Reductions that are exact on small integers. Argmin takes one axis, so theirs are merged."""

    def function(x):
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        merged = x.transpose(*kept, *axes).reshape(*(x.shape[axis] for axis in kept), -1)
        return x.sum(axes), x.max(axes), x.min(axes), merged.argmin(-1), merged.argmax(-1)

    return function


def with_variance(axes):
    return lambda x: (*exact(axes)(x), x.var(axes))


def check(program, axes, x, orders=3):
    *found, variance = in_every_order(program, x, orders=orders)
    assert_identical(found, eager(exact(axes), x), f"for {x.shape}")
    assert_close(variance, in_float64(lambda x: x.var(axes), x), REDUCTION_ULPS, where=f"for {x.shape}")


def with_one_extreme(shape, seed):
    """Otherwise the first few elements would decide every argmin."""
    x = small_integers(shape, seed=seed)
    places = np.random.default_rng(seed).integers(0, x.size, 4)
    x.flat[[*places, -1]] = -7, 7, -7, 7, 9
    return x


def threads_of(program):
    return [int(count) for count in re.findall(r"__launch_bounds__\((\d+)", program.source())]


@cache
def across_blocks(layout, symbolic):
    shape, axes = LAYOUTS[layout]
    spec = cinn.Spec(("i", "j", "k")[: len(shape)] if symbolic else shape, np.float32)
    return cinn.jit(with_variance(axes), target=TARGET).compile(spec)


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("layout", LAYOUTS)
class TestAcrossBlocks:
    def test_six_reductions_take_one_launch_and_one_semaphore(self, layout, symbolic):
        program = across_blocks(layout, symbolic)
        (launch,) = program.kernels
        assert launch.cross_block
        assert all(text.count("update_semaphore") <= 1 for text in program.ir("loop").split("loop.kernel"))
        assert_no_spills(program)

    def test_repeated_launches_need_no_reset(self, layout, symbolic):
        shape, axes = LAYOUTS[layout]
        for seed in range(3):
            check(across_blocks(layout, symbolic), axes, with_one_extreme(shape, seed))

    def test_sums_do_not_drift_and_variances_survive_a_large_mean(self, layout, symbolic):
        (shape, axes), program = LAYOUTS[layout], across_blocks(layout, symbolic)
        x = np.full(shape, 0.1, np.float32)
        assert_close(program(x)[0], x.sum(axes, np.float64), REDUCTION_ULPS)
        x = normal(*shape) + 1e4
        np.testing.assert_allclose(program(x)[-1], x.var(axes, np.float64), 1e-3)

    @pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
    def test_a_special_value_reaches_only_its_own_results(self, layout, symbolic, special):
        shape, axes = LAYOUTS[layout]
        x = small_integers(shape)
        x.flat[[x.size // 3, x.size // 3 + 4000]] = special
        check(across_blocks(layout, symbolic), axes, x, orders=1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_without_grid_reduction_each_tile_has_one_block(layout):
    shape, axes = LAYOUTS[layout]
    x = with_one_extreme(shape, seed=0)
    program = cinn.jit(with_variance(axes), target=TARGET, grid_reduce=False).compile(x)
    assert not program.kernels[0].cross_block
    check(program, axes, x, orders=1)


def test_a_row_that_one_block_takes_whole_cascades_twice():
    def centred(x):
        return x - x.sum(1, keepdims=True)

    # With 16 additions to an accumulator, this row is as long as one of billions would be with 256.
    machine = gpu(threads=32, max_row_threads=32, max_additions=16)
    program = compile_for(machine, centred, cinn.Spec(("n", "m"), np.float32))
    x = np.full((1, 32 * 16**3 - 1), 0.1, np.float32)
    assert_close(program(x), in_float64(centred, x), ulps=6)


@pytest.mark.parametrize("warps", range(1, 33))
def test_every_count_of_warps(warps):
    machine = gpu(threads=32 * warps, max_row_threads=32 * warps, multiprocessors=2, min_bytes_per_task=4096)
    for shape, axes in (((512 * warps * 9 + 13,), (0,)), ((40 * warps + 7, 32), (0,))):
        x = with_one_extreme(shape, seed=warps)
        program = compile_for(machine, with_variance(axes), x)
        assert threads_of(program) == [32 * warps]
        check(program, axes, x, orders=2)


def near(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1, 2)})


@pytest.mark.parametrize("axis", [0, 1])
def test_one_symbolic_program_at_every_extent(axis):
    program = cinn.jit(with_variance((axis,)), target=TARGET).compile(cinn.Spec(("i", "j"), np.float32))
    for extent in (*range(1, 70), *near(96, 128, 256, 512, 1024, 2048, 4096, 8192, 32768)):
        for shape in ((extent, 5), (5, extent)):
            check(program, (axis,), with_one_extreme(shape, seed=extent), orders=1)


@pytest.mark.parametrize(
    "length", [1, 2, 3, 7, 10, 31, 33, 36, 63, 100, 127, 250, 513, 1000, 1028, 5001, 20_012]
)
def test_static_rows_that_are_no_multiple_of_a_warp(length):
    def normalised(x):
        top = x.max(1, keepdims=True)
        return *with_variance((1,))(x), np.where(x == top, x.sum(1, keepdims=True), x)

    x = with_one_extreme((max(100_000 // length, 140) + 1, length), seed=length)
    program = cinn.jit(normalised, target=TARGET).compile(x)
    check(lambda x: program(x)[:-1], (1,), x, orders=1)
    assert_identical(program(x)[-1], normalised(x)[-1])
    assert_no_spills(program)


@pytest.mark.parametrize("axes", [(None,), (0,), (1,), (None, 0, 1)], ids=str)
def test_symbolic_sums_of_nothing(axes):
    def sums(x):
        return tuple(x.sum(axis) for axis in axes)

    program = cinn.jit(sums, target=TARGET).compile(cinn.Spec(("i", "j"), np.float32))
    for shape in ((0, 5), (5, 0), (0, 0), (0, 100_000), (100_000, 0)):
        x = np.zeros(shape, np.float32)
        assert_identical(program(x), eager(sums, x), f"for {shape}")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("axis", [0, 1])
def test_narrow_floats_accumulate_in_float32(dtype, axis):
    x = np.moveaxis(np.full((8, 100_008), 0.1, dtype), 1, axis).copy()
    program = cinn.jit(lambda x: x.mean(axis), target=TARGET).compile(x)
    assert_close(program(x), x.astype(np.float64).mean(axis), ulps=1)
    assert re.search(r"ld\.global\.nc\.v4", assert_no_spills(program).ptx)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.int64, np.uint64, np.float64])
@pytest.mark.parametrize("layout", ["SR", "RS"])
def test_other_dtypes_cross_warps_and_blocks(dtype, layout):
    shape, axes = LAYOUTS[layout]
    x = np.abs(with_one_extreme(shape, seed=1)).astype(dtype)
    assert_identical(in_every_order(cinn.jit(exact(axes), target=TARGET), x), eager(exact(axes), x))
