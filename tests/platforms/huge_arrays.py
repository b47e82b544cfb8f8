"""Arrays of more than 2**31 and 2**32 elements. Only `scripts/check_platforms.py` runs these, in 5 GB.

An input is untouched zero pages but for a few marks, which lie on each side of where 32 bits run out. So a
result is a few runs of equal values, and is checked in full with no second copy.
"""

import math
import mmap

import numpy as np
import pytest
from platforms.guards import reserved

import cinn_xdsl as cinn
from cinn_xdsl.runtime import native

WIDTH = 1027
PAST_INT32, PAST_UINT32 = (WIDTH * (limit // WIDTH + 5) for limit in (2**31, 2**32))
# Room for one result of the greater size. A program that wants more raises, and does not take the machine.
MEMORY_LIMIT = PAST_UINT32 + (400 << 20)


def untouched(size, dtype):
    """Zeros, which may be more than the machine could hold."""
    pages = reserved(size * np.dtype(dtype).itemsize)
    pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype)


def marked(size):
    """The array, and its marks by position. They rise, so the last is the greatest."""
    places = sorted({at for at in (3, 2**31 - 1, 2**31 + 2, 2**32 - 1, 2**32 + 2, size - 2) if at < size})
    marks, x = {at: value for value, at in enumerate(places, 1)}, np.zeros(size, np.uint8)
    x[places] = list(marks.values())
    return x, marks


def assert_runs(found, shape, starts):
    """`starts` has the flat position at which each run begins, and its value."""
    assert found.shape == shape
    flat, places = found.reshape(-1), sorted(at for at in starts if at < found.size)
    for start, stop in zip(places, [*places[1:], found.size]):
        run = flat[start:stop]
        assert run.min() == run.max() == starts[start], f"from {start} to {stop}"


def assert_marks(found, shape, marks, background=1):
    """The background is not 0, which a page that was never written would be."""
    after = {at + 1: background for at in marks}
    assert_runs(found, shape, {0: background, **after, **{at: v + background for at, v in marks.items()}})


def folded(marks, position, combine=np.add):
    """The marks at new positions, where several may meet."""
    moved = {}
    for at, value in marks.items():
        moved[position(at)] = combine(moved.get(position(at), 0), value)
    return moved


@pytest.fixture(params=[PAST_INT32, PAST_UINT32], ids=["2**31", "2**32"])
def size(request):
    return request.param


@pytest.fixture(params=["static-cpu", "symbolic-cpu", "static-c", "symbolic-c"])
def run(request, monkeypatch):
    monkeypatch.setattr(native.variable("cinn_memory_limit"), "value", MEMORY_LIMIT)
    kind, target = request.param.split("-")

    def run(function, x, *others):
        def spec(array):
            if kind == "static" or (array is not x and array.shape != x.shape):
                return array
            return cinn.Spec(tuple("nm"[: x.ndim]), array.dtype)

        return cinn.jit(function, target=target).compile(*map(spec, (x, *others)))(x, *others)

    return run


def test_elementwise(run, size):
    x, marks = marked(size)
    assert_marks(run(lambda x: x + 1, x), (size,), marks)


def test_positions_as_values(run, size):
    x, marks = marked(size)
    late, top = run(lambda x: ((np.arange(len(x)) >= 2**31).sum(), (x * np.arange(len(x))).max()), x)
    assert (late, top) == (size - 2**31, max(at * value for at, value in marks.items()))


def test_a_broadcast_result(run, size):
    x = np.zeros((size // WIDTH, 1), np.uint8)
    x[-2] = 5
    found = run(lambda x: x.max(axis=1, keepdims=True) + np.ones(WIDTH, np.uint8), x)
    assert_runs(found, (size // WIDTH, WIDTH), {0: 1, size - 2 * WIDTH: 6, size - WIDTH: 1})


def test_whole_reductions(run, size):
    x, marks = marked(size)
    found = run(lambda x: (x.sum(), (x == 0).sum(), x.max(), x.mean(), np.count_nonzero(x + 1)), x)
    total = sum(marks.values())
    assert found == (total, size - len(marks), len(marks), total / size, size)


def test_variance(run, size):
    x, marks = marked(size)
    expected = sum(value**2 for value in marks.values()) / size - (sum(marks.values()) / size) ** 2
    assert math.isclose(run(lambda x: x.var(), x), expected, rel_tol=1e-9)


def test_reductions_along_each_axis(run, size):
    x, marks = marked(size)
    columns, rows = run(lambda x: (x.sum(axis=0) + 1, x.sum(axis=1) + 1), x.reshape(-1, WIDTH))
    assert_marks(columns, (WIDTH,), folded(marks, lambda at: at % WIDTH))
    assert_marks(rows, (size // WIDTH,), folded(marks, lambda at: at // WIDTH))


def test_argmax(run, size):
    x, marks = marked(size)
    found = run(lambda x: (x.argmax(), (~x).argmin(), (x == 3).argmax(), x[::-1].argmax()), x)
    assert found == (size - 2, size - 2, list(marks)[2], 1)


def test_argmax_of_a_matrix(run, size):
    x, _ = marked(size)
    whole, columns = run(lambda x: (x.argmax(), x.argmax(axis=0)), x.reshape(-1, WIDTH))
    assert (whole, columns[-2]) == (size - 2, size // WIDTH - 1)


def test_argmax_down_a_long_column(run, size):
    x, _ = marked(size)
    assert run(lambda x: x.argmax(axis=0), x[:, None]).tolist() == [size - 2]


def test_transpose(run, size):
    (x, marks), rows = marked(size), size // WIDTH
    found = run(lambda x: np.ascontiguousarray(x.T + 1), x.reshape(rows, WIDTH))
    assert_marks(found, (WIDTH, rows), folded(marks, lambda at: at % WIDTH * rows + at // WIDTH))


def test_gather(run, size):
    x, marks = marked(size)
    places = np.array([*marks, *(at - size for at in marks), 0] * 9)
    assert run(lambda x, places: x[places], x, places).tolist() == x[places].tolist()
    with pytest.raises(IndexError):
        run(lambda x, places: x[places], x, places + 2)


def test_gather_of_rows_by_narrow_indices(run, size):
    x, marks = marked(size)
    x, rows = x.reshape(-1, WIDTH), np.int32([*(at // WIDTH for at in marks), -1] * 9)
    for found, expected in zip(run(lambda x, i: (x[i], x[i, -2]), x, rows), (x[rows], x[rows, -2])):
        np.testing.assert_array_equal(found, expected)


def test_narrow_indices_count_from_the_end(run, size):
    x, _ = marked(size)
    places = np.int32([-2, 3, 2**31 - 1, -(2**31)] * 9)
    assert run(lambda x, places: x[places], x, places).tolist() == x[places].tolist()


def test_as_many_indices_as_elements(run, size):
    x, marks = marked(size)
    assert_marks(run(lambda x, table: table[x], x, np.arange(1, 9, dtype=np.uint8)), (size,), marks)


def test_scatter_in_place(run, size):
    def scatter(x, places):
        x[places] = 9
        np.add.at(x, places - 1, 2)
        return x[-2]

    x, marks = marked(size)
    assert run(scatter, x, np.array(list(marks))) == 9
    assert_marks(x, (size,), dict.fromkeys(marks, 9) | {at - 1: 2 for at in marks}, background=0)


def test_scatter_into_a_new_array(run, size):
    def scatter(x, places):
        y = x + 1
        y[places] = 8
        return y

    x, marks = marked(size)
    places = [at - 1 for at in marks]
    assert_marks(run(scatter, x, np.array(places)), (size,), marks | dict.fromkeys(places, 7))


def test_scatter_of_every_element(run, size):
    def bin_sums(x, bins):
        sums = np.zeros(8, np.uint8)
        np.add.at(sums, bins, x)
        return sums

    (x, marks), bins = marked(size), untouched(size, np.int64)
    bins[list(marks)] = list(marks.values())
    assert run(bin_sums, x, bins).tolist() == [0, *marks.values(), *[0] * (7 - len(marks))]


def test_cumsum(run, size):
    x, marks = marked(size)
    x[0] = 1
    sums = dict(zip(marks, np.cumsum([*marks.values()]) + 1))
    assert_runs(run(lambda x: np.cumsum(x, dtype=np.uint8), x), (size,), {0: 1, **sums})


def test_cumsum_of_rows(run, size):
    x, _ = marked(size)
    x = x.reshape(-1, WIDTH)
    found, rows = run(lambda x: np.cumsum(x, axis=1, dtype=np.uint8), x), np.flatnonzero(x.max(axis=1))
    np.testing.assert_array_equal(found[rows], np.cumsum(x[rows], axis=1))
    assert np.count_nonzero(found) == np.count_nonzero(found[rows])


def test_short_slices(run, size):
    def slices(x):
        return x[2**31 - 40 : 2**31 + 40], x[-70:], x[3 :: 2**31 - 1], x[-2 :: -(2**31) - 1], x[2 :: 2**26]

    x, _ = marked(size)
    for found, expected in zip(run(slices, x), slices(x)):
        np.testing.assert_array_equal(found, expected)


def test_a_reversal(run, size):
    x, marks = marked(size)
    assert_marks(run(lambda x: x[::-1] + 1, x), (size,), folded(marks, lambda at: size - 1 - at))


def test_every_other_element(run, size):
    x, marks = marked(size)
    odd = {at // 2: value for at, value in marks.items() if at % 2}
    assert_marks(run(lambda x: x[1::2] + 1, x), (size // 2,), odd)


def test_roll(run, size):
    x, marks = marked(size)
    assert_marks(run(lambda x: np.roll(x, 7) + 1, x), (size,), folded(marks, lambda at: (at + 7) % size))


def test_concatenate(run, size):
    x, marks = marked(size)
    found = run(lambda x: np.concatenate([x[-5:], x, x[:5]]) + 1, x)
    assert_marks(found, (size + 10,), {3: len(marks), size + 8: 1} | folded(marks, lambda at: at + 5))


def test_pad_each_row(run, size):
    x, marks = marked(size)
    found = run(lambda x: np.pad(x, ((0, 0), (2, 1))) + 1, x.reshape(-1, WIDTH))
    assert_marks(found, (size // WIDTH, WIDTH + 3), folded(marks, lambda at: at + at // WIDTH * 3 + 2))


def test_a_patch_in_place(run, size):
    def patch(x):
        x[-40:-10] = x[-2]
        return x[-11]

    x, marks = marked(size)
    assert run(patch, x) == len(marks)
    assert_marks(x, (size,), marks | dict.fromkeys(range(size - 40, size - 10), len(marks)), background=0)


def test_matmul_of_a_huge_operand(run, size):
    (x, _), weights = marked(size), np.random.default_rng(0).integers(1, 9, (WIDTH, 3), np.uint8)
    x = x.reshape(-1, WIDTH)
    found, rows = run(lambda x, w: x[:, :WIDTH] @ w, x, weights), np.flatnonzero(x.max(axis=1))
    np.testing.assert_array_equal(found[rows], x[rows] @ weights)
    assert np.count_nonzero(found) == found[rows].size


def test_matmul_with_a_huge_result(run, size):
    x = np.zeros((size // WIDTH, 2), np.uint8)
    x[:, 0], x[-2, 1] = 1, 5
    found = run(lambda x, w: x[:, :2] @ w, x, np.ones((2, WIDTH), np.uint8))
    assert_runs(found, (size // WIDTH, WIDTH), {0: 1, size - 2 * WIDTH: 6, size - WIDTH: 1})


def test_a_dot_product(run, size):
    x, marks = marked(size)
    assert run(lambda x: x @ x, x) == sum(value**2 for value in marks.values())
