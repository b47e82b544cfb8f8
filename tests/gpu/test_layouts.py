"""Each way that a kernel's loops are given to blocks, threads and lanes, on shapes that leave some idle."""

import ml_dtypes
import numpy as np
import pytest
from execution.compare import assert_identical, eager, small_integers
from execution.kernels import KERNELS, needs_elements
from gpus import TARGET, assert_no_spills, compile_for, gpu, in_every_order

import cinn_xdsl as cinn


def name_of(value):
    return getattr(value, "__name__", None) or str(value)


def check(function, *arrays, program=None):
    program = program or cinn.jit(function, target=TARGET).compile(*arrays)
    assert_identical(in_every_order(program, *arrays), eager(function, *arrays), f"for {arrays[0].shape}")
    return program


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        *((np.float32, shape) for shape in ((1, 1), (67, 3), (5, 131), (260, 132), (40, 4100))),
        (np.float16, (72, 136)),
        (np.int8, (48, 272)),
        (np.bool_, (33, 65)),
        (np.int64, (19, 34)),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("kernel", KERNELS, ids=name_of)
def test_static_shapes(kernel, dtype, shape):
    assert_no_spills(check(kernel, small_integers(shape, dtype)), ["sm_90"])


@pytest.mark.parametrize("kernel", KERNELS, ids=name_of)
def test_one_symbolic_program_in_every_bucket(kernel):
    program = cinn.jit(kernel, target=TARGET).compile(cinn.Spec(("n", "m"), np.float32))
    for columns in (0, 1, 7, 8, 9, 32, 33, 36, 255, 256, 260, 1024, 1025, 1028, 8192, 8193, 8196):
        x = small_integers((11, columns), seed=columns)
        if columns or not needs_elements(kernel):
            check(kernel, x, program=program)
        else:
            with pytest.raises(ValueError):
                program(x)


def from_the_top(axis):
    def function(x):
        shifted = x - x.max(axis, keepdims=True)
        return shifted * shifted.sum(axis, keepdims=True)

    return function


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((4, 70_001), 0),
        ((64, 9000), 0),
        ((1000, 140), 0),
        ((20_000, 3), 0),
        ((140, 16_388), 1),
        ((135, 33_001), 1),
        ((3, 100_004), 1),
        ((50, 30, 20), 1),
        ((6, 140, 49), (0, 2)),
    ],
    ids=str,
)
def test_a_reduction_that_is_broadcast_back(shape, axis):
    assert_no_spills(check(from_the_top(axis), small_integers(shape)), ["sm_90"])


TRANSPOSES = {
    "of an input": lambda x: x.T + 1,
    "of one of two outputs": lambda x: (x.T + 1, x * 2),
    "of two inputs": lambda x: x.T * x[::-1].T,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16, np.uint8], ids=name_of)
@pytest.mark.parametrize("shape", [(128, 192), (131, 77)], ids=str)
@pytest.mark.parametrize("kind", TRANSPOSES)
def test_a_transpose_goes_through_shared_memory(kind, shape, dtype):
    assert "__shared__" in check(TRANSPOSES[kind], small_integers(shape, dtype)).source()


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1, 3), (3, 2, 1, 0)], ids=str)
def test_a_change_of_layout(order):
    check(lambda x: x.transpose(order) + 1, small_integers((17, 20, 3, 36)))


@pytest.mark.parametrize(("columns", "kernels"), [(768, 1), (40_000, 2)])
def test_row_and_column_sums_part_when_a_block_cannot_hold_a_row(columns, kernels):
    program = check(lambda x: (x.sum(0), x.sum(1)), small_integers((70, columns)))
    assert len(program.kernels) == kernels


def test_a_strided_read_of_shared_memory_touches_only_its_own_elements():
    def function(x):
        picked = np.where(x > 0, x.all(0), x.any(0))
        return (picked - picked.argmin(1, keepdims=True)).min(0).sum()

    check(function, small_integers((3, 128), np.uint8))


def test_blocks_beyond_the_limit_of_a_grid_wrap_into_its_second_axis():
    x = small_integers((1001, 36))
    program = compile_for(gpu(max_grid_x=5), from_the_top(1), x)
    assert "blockIdx.y" in check(from_the_top(1), x, program=program).source()


LOOKUPS = {
    "elements": lambda table, index: table[:, 0][index],
    "rows": lambda table, index: table[index],
    "summed": lambda table, index: table[index].sum(),
}


@pytest.mark.parametrize("count", [5, 100_003])
@pytest.mark.parametrize("lookup", LOOKUPS)
def test_an_index_out_of_range_raises_and_the_next_call_works(lookup, count):
    table, index = np.arange(28, dtype=np.float32).reshape(7, 4) % 5, np.arange(count) % 14 - 7
    program = check(LOOKUPS[lookup], table, index)
    for place, wrong in ((0, 7), (count // 2, -8), (count - 1, 2**32), (1, -(2**63))):
        bad = index.copy()
        bad[place] = wrong
        with pytest.raises(IndexError):
            program(table, bad)
        assert_identical(program(table, index), eager(LOOKUPS[lookup], table, index))


def test_arithmetic_rounds_once_for_each_operation():
    def arithmetic(a, b, c):
        return a * b + c, a * b - a * b, a / 3, a / b[0], 1 / np.sqrt(abs(a)), (a + b) - a

    program = check(arithmetic, *np.random.default_rng(0).standard_normal((3, 1003), np.float32))
    assert "fma" not in assert_no_spills(program).ptx


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16], ids=name_of)
def test_a_zero_divides_as_any_number_does(dtype):
    limits = ml_dtypes.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 3, limits.max, np.inf, np.nan], dtype)
    x, y = np.array([[0.0], [-0.0], [1]], dtype), np.concatenate([sizes, -sizes])
    found = cinn.jit(lambda x, y: x / y, target=TARGET)(x, y).astype(np.float64)
    with np.errstate(all="ignore"):
        expected = (x / y).astype(np.float64)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def test_loads_start_before_the_divisions_that_would_hold_them_up():
    x = np.random.default_rng(0).standard_normal((2, 1 << 14), np.float32)
    program = compile_for(gpu(multiprocessors=1), lambda x: x / 3, x)
    assert "%early_x" in program.ir("loop")
    check(lambda x: x / 3, x, program=program)


def test_offsets_past_31_bits():
    def function(x, rows):
        return x[-1], x[:, -1], x[rows, 5], x[::4096].max(axis=1), x[::4096].sum(axis=0)

    x, rows = np.zeros((2**12 + 1, 2**19 + 1), np.uint8), np.int32([4096, -1, 0])
    x[-1] = np.arange(x.shape[1]) % 251
    assert_identical(cinn.jit(function, target=TARGET)(x, rows), eager(function, x, rows))
