"""One of `huge_arrays.py`'s kind, which only reads zero pages and so takes no memory."""

import numpy as np
from platforms.huge_arrays import PAST_INT32, marked

import cinn_xdsl as cinn


def test_more_than_2_to_the_31_elements():
    x, marks = marked(PAST_INT32)
    function = cinn.jit(lambda x, places: (x.argmax(), (x == 0).sum(), x[places], x[-40:] + 1))
    top, zeros, gathered, tail = function(x, np.array(list(marks)))
    assert (top, zeros) == (PAST_INT32 - 2, PAST_INT32 - len(marks))
    assert gathered.tolist() == list(marks.values())
    assert tail.tolist() == [1] * 38 + [len(marks) + 1, 1]
