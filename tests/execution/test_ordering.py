"""Scans, sorts and scatters on every target, against plain Python and NumPy."""

import numpy as np
import pytest
from gpus import TARGET as GPU
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.frontends.builder import Builder

TARGETS = ["reference", "cpu", "c", GPU]
UFUNCS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
SCANS = {"add": hlir.SumOp, "mul": hlir.ProdOp, "min": hlir.ReduceMinOp, "max": hlir.ReduceMaxOp}


def module_of(function, *specs):
    """Of `function(builder, *values)`. A spec is a dtype and a shape, which may have symbols."""
    block = Block(arg_types=[hlir.TensorType.of(DType.of(dtype), shape) for dtype, shape in specs])
    block.add_op(end := ReturnOp(*function(Builder(block.add_op), *block.args)))
    return ModuleOp([FuncOp("main", (block.arg_types, end.operand_types), Region(block))])


def compiled(function, *specs, target, **options):
    program = cinn.compile(module_of(function, *specs), target=target, **options)
    return lambda *arrays: list(program.run(dict(zip(program.inputs, arrays))).values())


def run(function, *arrays, target, **options):
    return compiled(function, *((x.dtype, x.shape) for x in arrays), target=target, **options)(*arrays)


def awkward(shape, dtype=np.float32, seed=0):
    """Many ties, and the ends of the dtype's range."""
    random, kind = np.random.default_rng(seed), DType.of(dtype).kind
    if kind == "b":
        return random.random(shape) < 0.5
    if kind == "f":
        odd = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0]).astype(dtype)
    else:
        odd = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    plain = random.integers(-40, 40, shape).astype(dtype)
    return np.where(random.random(shape) < 0.2, random.choice(odd, shape), plain)


def assert_identical(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        if DType.of(one.dtype).kind == "f":
            one, other = one.astype(float), other.astype(float)
            np.testing.assert_array_equal(np.signbit(one[one == 0]), np.signbit(other[other == 0]))
        np.testing.assert_array_equal(one, other)


def top(x, k, axis, largest):
    """Python's stable sort of each row."""
    rows = np.moveaxis(x, axis, -1)
    order = np.empty(rows.shape, np.int64)
    for at in np.ndindex(rows.shape[:-1]):
        row = [float(v) for v in rows[at]] if DType.of(x.dtype).kind == "f" else rows[at].tolist()
        numbers = sorted((j for j, v in enumerate(row) if v == v), key=row.__getitem__, reverse=largest)
        order[at] = numbers + [j for j, v in enumerate(row) if v != v]
    order = np.moveaxis(order[..., :k], -1, axis)
    return [np.take_along_axis(x, order, axis), order]


def scanned(reducer, x, axis, reverse=False, exclusive=False):
    wide = DType.of(x.dtype).accumulator.numpy
    rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1].astype(wide)
    if exclusive:
        rows = np.concatenate([np.full((1, *rows.shape[1:]), UFUNCS[reducer].identity, wide), rows])[:-1]
    with np.errstate(all="ignore"):
        totals = UFUNCS[reducer].accumulate(rows, 0, wide).astype(x.dtype)
    return np.moveaxis(totals[:: -1 if reverse else 1], 0, axis)


def scattered(x, indices, updates, axis, combine):
    result, indices = x.copy(), np.broadcast_to(indices, updates.shape)
    with np.errstate(all="ignore"):
        for at in np.ndindex(updates.shape):
            place = (*at[:axis], indices[at], *at[axis + 1 :])
            result[place] = updates[at] if combine is None else UFUNCS[combine](result[place], updates[at])
    return result


@pytest.mark.parametrize(
    ("dtype", "target"),
    [
        *((dtype, target) for dtype in DType for target in TARGETS[:2]),
        *((dtype, target) for dtype in (DType.bool, DType.f16) for target in TARGETS[2:]),
    ],
)
def test_every_dtype(dtype, target):
    x, updates = awkward((3, 70), dtype.numpy), awkward((3, 9), dtype.numpy, 1)
    indices = np.random.default_rng(0).integers(-3, 3, updates.shape)

    def function(b, x, indices, updates):
        scans = b.scan(hlir.SumOp, x, 1), b.scan(hlir.ReduceMaxOp, x, 0)
        sorts = b.emit(hlir.SortOp(x, 1)), *b.sort(x, 1, descending=True)
        return *scans, *sorts, b.scatter(x, indices, updates, 1, "add")

    found = run(function, x, indices, updates, target=target)
    np.testing.assert_array_equal(found.pop(1).astype(float), scanned("max", x, 0).astype(float))
    sorts = top(x, 70, 1, False)[0], *top(x, 70, 1, True)
    assert_identical(found, [scanned("add", x, 1), *sorts, scattered(x, indices, updates, 1, "add")])


@pytest.mark.parametrize("target", TARGETS)
def test_one_sort_for_every_length(target):
    program = compiled(lambda b, x: b.sort(x, 1), (np.float32, ["m", "n"]), target=target)
    for shape in [(0, 5), (2, 0), (1, 1), (40, 3), (2, 31), (2, 32), (3, 33), (2, 64), (2, 65), (3, 1025)]:
        x = awkward(shape)
        assert_identical(program(x), top(x, shape[1], 1, False))


@pytest.mark.parametrize("target", TARGETS)
def test_sorts_along_each_axis(target):
    x = awkward((5, 37, 3), np.int16)
    found = run(lambda b, x: [b.sort(x, axis)[1] for axis in range(3)], x, target=target)
    assert_identical(found, [np.argsort(x, axis, kind="stable") for axis in range(3)])


def test_fast_math_keeps_the_padding_last():
    x = np.random.default_rng(0).standard_normal((2, 3001), np.float32)
    assert_identical(run(lambda b, x: b.top_k(x, 5, 1), x, target="cpu", fast_math=True), top(x, 5, 1, True))


def test_a_long_row_sorts_in_many_tasks():
    x = awkward(300_001)
    assert_identical([cinn.jit(np.argsort)(x)], [np.argsort(x, kind="stable")])


@pytest.mark.parametrize("target", TARGETS)
def test_top_k_of_long_rows(target):
    x = awkward((4, 3001))
    x[1], x[2], x[2, -3:], x[3] = 7, np.nan, -np.inf, np.arange(3001)
    assert_identical(run(lambda b, x: b.top_k(x, 5, 1), x, target=target), top(x, 5, 1, True))


@pytest.mark.parametrize(
    ("dtype", "target"), [(np.float16, "cpu"), *((dtype, "reference") for dtype in (bool, np.uint8, int))]
)
def test_top_k_of_any_length(dtype, target):
    program = compiled(lambda b, x: b.top_k(x, 3, 0, largest=False), (dtype, ["n", 2]), target=target)
    for length in (3, 4, 17, 50, 700):
        x = awkward((length, 2), dtype)
        x[:, 1] = x[:, 1].max()
        assert_identical(program(x), top(x, 3, 0, False))
    with pytest.raises(ValueError, match="cannot take the top 3 along axis 0"):
        program(x[:2])


@pytest.mark.parametrize("target", TARGETS)
def test_scans_of_any_shape(target):
    forms = [
        ("add", 0, True, True),
        ("add", 2, False, False),
        ("mul", 1, False, True),
        ("min", 2, True, False),
    ]

    def function(b, x):
        return [b.scan(SCANS[name], x, axis, reverse=r, exclusive=e) for name, axis, r, e in forms]

    program = compiled(function, (np.int32, ["a", "b", "c"]), target=target)
    for shape in [(0, 2, 3), (2, 0, 3), (2, 3, 0), (1, 1, 1), (3, 5, 70), (130, 2, 3), (1, 1, 4200)]:
        x = awkward(shape, np.int32) | 1
        assert_identical(program(x), [scanned(name, x, *how) for name, *how in forms])


@pytest.mark.parametrize("length", [300, "n"])
def test_threads_share_a_long_row_in_either_direction(length):
    forms = [{"reverse": True}, {"exclusive": True}, {"reverse": True, "exclusive": True}]
    program = compiled(
        lambda b, x: [b.scan(hlir.SumOp, x, 1, **form) for form in forms], (int, [2, length]), target=GPU
    )
    for size in [0, 1, 65, 4097] if length == "n" else [length]:
        x = awkward((2, size), np.int64)
        assert_identical(program(x), [scanned("add", x, 1, **form) for form in forms])


@pytest.mark.parametrize("target", TARGETS)
def test_scans_of_floats_are_as_accurate_as_numpys(target):
    x = np.random.default_rng(0).random(5000, np.float32)
    x[0], factors = -0.0, np.float32([0] + [1e30] * 499)

    def function(b, x, halves, factors):
        return b.scan(hlir.SumOp, x, 0), b.scan(hlir.SumOp, halves, 0), b.scan(hlir.ProdOp, factors, 0)

    sums, counts, products = run(function, x, np.ones(5000, np.float16), factors, target=target)
    exact = x.cumsum(dtype=float)
    assert np.signbit(sums[0]) and np.abs(sums - exact).max() <= np.abs(x.cumsum() - exact).max()
    assert_identical([counts, products], [np.arange(1, 5001).astype(np.float16), factors * 0])


@pytest.mark.parametrize("target", TARGETS)
def test_scatters_of_any_shape(target):
    def function(b, x, indices, updates):
        rows = b.scatter(x, b.slice(indices, 2, 0, 1), updates, 1)
        return rows, *(b.scatter(x, indices, updates, 1, combine) for combine in (None, "mul", "min", "max"))

    shapes = ["a", "n", 70], ["a", "m", 70], ["a", "m", 70]
    program = compiled(function, *zip([np.int32, np.int8, np.int32], shapes), target=target)
    for a, n, m in [(0, 0, 2), (2, 0, 0), (2, 3, 0), (1, 1, 4), (3, 5, 11)]:
        x, updates = awkward((a, n, 70), np.int32), awkward((a, m, 70), np.int32, 1)
        indices = np.random.default_rng(0).integers(-n, max(n, 1), updates.shape, np.int8)
        expected = [scattered(x, indices, updates, 1, combine) for combine in (None, "mul", "min", "max")]
        assert_identical(
            program(x, indices, updates), [scattered(x, indices[..., :1], updates, 1, None), *expected]
        )
    for size, index in [(5, 5), (5, -6), (0, 0)]:
        indices[-1, -1, -1] = index
        with pytest.raises(IndexError, match="out of bounds"):
            program(x[:, :size], indices, updates)


@pytest.mark.parametrize("target", TARGETS)
def test_scatter_nd(target):
    x, updates = awkward((3, 4, 5), np.int64), awkward((2, 6, 5), np.int64)
    indices, expected = np.random.default_rng(0).integers(-3, 3, (2, 6, 2)), x.copy()
    specs = [(np.int64, array.shape) for array in (x, indices, updates)]
    program = compiled(lambda b, *values: [b.scatter_nd(*values, "add")], *specs, target=target)
    np.add.at(expected, (indices[..., 0], indices[..., 1]), updates)
    assert_identical(program(x, indices, updates), [expected])
    indices[0, 0] = 0, 4
    with pytest.raises(IndexError, match="size 4"):
        program(x, indices, updates)


def everything(b, x, indices):
    return *b.sort(x, 1), b.scan(hlir.SumOp, x, 1), b.scatter(x, indices, x, 0, "max")


@pytest.mark.parametrize("shape", [(0, 40), (3, 0), (1, 1)])
def test_empty_and_single_arrays(shape, target):
    x, indices = np.ones(shape), np.zeros(shape, np.int64)
    assert_identical(run(everything, x, indices, target=target), [x, indices, x, x])


@pytest.mark.parametrize("target", ["cpu", GPU])
def test_each_stage_resumes_from_its_text(target):
    shape = [2, "n"] if target == "cpu" else ["m", 300]
    program = cinn.compile(module_of(everything, (float, shape), (int, shape)), target=target)
    for stage in ("fused", "sched", "loop"):
        resumed = cinn.compile(parse_module(program.ir(stage), stage), target=target)
        assert resumed.source() == program.source()


def test_the_kernels_stay_in_bounds_and_mean_what_they_say():
    x, indices = np.abs(awkward((2, 70), float)), np.ones((2, 70), np.int64)
    module = module_of(everything, (x.dtype, x.shape), (int, x.shape))
    expected = cinn.compile(module, target="reference")(x, indices)
    checked = cinn.compile(module, opt_level=0)
    assert_identical(checked(x, indices), expected)
    written = cinn.compile(parse_module(checked.ir("sched"), "sched"), target="reference")
    assert_identical(written(x, indices), expected)


def test_explain_says_why_they_do_not_fuse():
    table = str(cinn.jit(lambda x: np.cumsum(x * 2) + 1).compile(np.ones(9)).explain())
    assert "a kernel of its own" in table and "reads the result of hlir.scan" in table


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda b, x, i: b.top_k(x, 4, 1), ValueError, "cannot take the top 4"),
        (lambda b, x, i: b.top_k(x, -1, 1), ValueError, "cannot take the top -1"),
        (lambda b, x, i: b.sort(x, 2), IndexError, "axis 2 is out of bounds"),
        (lambda b, x, i: b.scan(hlir.ArgMaxOp, x, 0), ValueError, "cannot scan with argmax"),
        (lambda b, x, i: b.scatter(x, x, x, 0), IndexError, "indices must be integers"),
        (lambda b, x, i: b.scatter(x, i, i, 0), TypeError, "cannot scatter i64 into"),
        (lambda b, x, i: b.scatter(x, i, x, 0, "mean"), ValueError, "cannot combine with 'mean'"),
        (lambda b, x, i: b.scatter(x, b.ravel(i), x, 0), ValueError, "need as many axes"),
        (lambda b, x, i: b.scatter(x, b.transpose(i), x, 0), IndexError, "cannot broadcast"),
        (lambda b, x, i: b.scatter_nd(x, i, x), ValueError, "must be a known number of axes"),
    ],
)
def test_mistakes(function, error, cause):
    with pytest.raises(cinn.CinnError, match=cause) as caught:
        module_of(function, (float, [2, 3]), (int, [2, 3]))
    assert isinstance(caught.value, error)
