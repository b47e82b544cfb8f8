"""`pad` makes a ragged tile whole, or says why the new iterations could change the result."""

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl import lang


def schedule_of(term, fold=lang.sum, shape=("n", "m")):
    x = lang.placeholder("x", shape, np.float64)
    r = lang.reduce_axis("r", x.shape[1])
    return cinn.Schedule(lang.lower([x], [lang.compute("C", x.shape[:1], lambda i: fold(term(x, i, r), r))]))


def square(x, i, r):
    return x[i, r] * x[i, r]


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_padded_rows_and_sums_give_the_same_results(target):
    s = schedule_of(square)
    (io, ii), (ro, ri) = s.split("i", 4), s.split("r", 8)
    s.reorder(io, ro, ri, ii)
    s.pad(ii, 4)
    s.pad(ri, 8)
    s.vectorize(ii)
    assert [str(loop.extent) for loop in s.loops("C")[-2:]] == ["8", "4"]
    program = cinn.compile(s.module, target=target)
    for shape in (0, 3), (3, 0), (1, 1), (8, 16), (9, 17):
        x = np.arange(np.prod(shape), dtype=np.float64).reshape(shape)
        assert np.array_equal(program(x), (x * x).sum(1))


def gathered(x, i, r):
    return x[i, lang.clip(lang.cast(x[i, r], np.int64), 0, 6)]


@pytest.mark.parametrize(
    ("term", "fold", "loop", "size", "message"),
    [
        (square, lang.sum, "r", 4, "its extent 7 may not be from 1 to 4"),
        (square, lang.sum, "i", 8, "block `C.result` writes the output C"),
        (square, lang.max, "r", 8, "is not a sum of loads and products"),
        (lambda x, i, r: x[i, r] + 1, lang.sum, "r", 8, "is not a sum of loads and products"),
        (gathered, lang.sum, "r", 8, "checks or indexes by loaded data"),
    ],
)
def test_a_refusal(term, fold, loop, size, message):
    s = schedule_of(term, fold, (5, 7))
    before = str(s)
    with pytest.raises(cinn.ScheduleError, match=message):
        s.pad(loop, size)
    assert str(s) == before
