"""The caller sees a write to an argument or a captured array, whatever else shares its memory."""

import numpy as np
import pytest
from frontends.differential import assert_same, values

import cinn_xdsl as cinn

STATE = np.zeros(3)


def test_a_written_argument_is_returned_as_itself(target):
    @cinn.jit(target=target)
    def add(x, y, out):
        return np.add(x, y, out=out), out, x

    x, out = values(3), np.empty(3, np.float32)
    for _ in range(2):
        first, second, third = add(x, x, out)
        assert first is out and second is out
        assert_same((out, third), (x * 2, x))


def test_a_function_that_only_writes(target):
    @cinn.jit(target=target)
    def step(parameters, gradients, rate):
        for name in parameters:
            parameters[name] -= rate * gradients[name]

    parameters, gradients = {"w": values(2, 3), "b": values(3)}, {"w": values(2, 3), "b": values(3) * 2}
    assert step(parameters, gradients, 0.5) is None and step(parameters, gradients, 0.25) is None
    assert_same(parameters, {"w": values(2, 3) / 4, "b": values(3) / -2})


def test_captured_arrays_and_attributes(target):
    class Model:
        def __init__(self):
            self.total = np.zeros(3)

        @cinn.jit(target=target)
        def add(self, x):
            self.total += x
            STATE[1:] = self.total[:2]

    model = Model()
    model.add(np.arange(3.0))
    model.add(np.arange(3.0))
    assert (model.total.tolist(), STATE.tolist()) == ([0, 2, 4], [0, 0, 2])
    model.add(model.total)
    model.add(STATE)
    assert (model.total.tolist(), STATE.tolist()) == ([0, 4, 12], [0, 0, 4])


def chain(a, b):
    a += 1
    b *= 2
    return a - b


PAIRS = [
    lambda m: (m[:6], m[6:12]),
    lambda m: (m[:6], m[:6]),
    lambda m: (m[:6], m[1:7]),
    lambda m: (m[:6], m[2:8]),
    lambda m: (m[:6], m[5::-1]),
    lambda m: (m[:12:2], m[1:12:2]),
    lambda m: (m[:12:2], m[:6]),
    lambda m: (m[6:12], m[:6]),
    lambda m: (m.reshape(4, 4), m.reshape(4, 4).T),
    lambda m: (m.reshape(4, 4)[1:, 1:], m.reshape(4, 4)[:-1, :-1]),
    lambda m: (m.reshape(4, 4), m[4:8]),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_function_follows_each_call_s_overlap(target):
    jitted = cinn.jit(chain, target=target)
    ours, theirs = values(16, dtype=np.int64), values(16, dtype=np.int64)
    for pair in PAIRS * 2:
        assert_same((jitted(*pair(ours)), ours), (chain(*pair(theirs)), theirs))


def test_a_read_only_view_sees_the_write():
    def function(view, a):
        a[0] = 7
        return view + 0

    a = np.zeros(3)
    assert cinn.jit(function)(np.broadcast_to(a, (2, 3)), a).tolist() == [[7, 0, 0]] * 2


def test_strides_decide_whether_a_reshape_is_a_view(target):
    def clear(a):
        a.reshape(-1)[1:] = 0

    jitted = cinn.jit(clear, target=target)
    for view in (lambda m: m[:2], lambda m: m[:, :2].T, lambda m: m[::2], lambda m: m[:2]):
        ours, theirs = values(4, 4), values(4, 4)
        jitted(view(ours))
        clear(view(theirs))
        assert_same(ours, theirs)


def test_a_read_only_argument_is_an_error(target):
    jitted, frozen = cinn.jit(chain, target=target), np.ones(3)
    frozen.flags.writeable = False
    for _ in range(2):
        other = np.ones(3)
        with pytest.raises(ValueError, match="read-only"):
            jitted(other, frozen)
        assert other.tolist() == [1, 1, 1]
        jitted(np.ones(3), np.ones(3))


def test_a_program_refuses_an_overlap_that_it_was_not_compiled_for(target):
    program, a = cinn.jit(chain, target=target).compile(*[cinn.Spec(("n",), np.float64)] * 2), np.ones(4)
    for call in (lambda: program(a, a), lambda: program.run({"a": a[1:], "b": a[:-1]})):
        with pytest.raises(ValueError, match="shares memory"):
            call()
    assert a.tolist() == [1, 1, 1, 1]
    assert program(a[:2], a[2:]).tolist() == [0, 0] and a.tolist() == [2, 2, 2, 2]


def test_overlaps_that_cannot_be_followed_are_refused():
    a = np.ones(4)
    with pytest.raises(cinn.CinnError, match=r"(?s)another dtype.*pass a copy"):
        cinn.jit(chain)(a, a.view(np.int64))
    with pytest.raises(cinn.CinnError, match="cannot write to the static argument `a`"):
        cinn.jit(chain, static=("a",))(a, a.copy())
    assert a.tolist() == [1, 1, 1, 1]


def test_asking_for_a_native_dtype_copies_a_byte_swapped_argument():
    def calibrate(image):
        np.asarray(image, float)[0] = 1
        image.astype("f8", copy=False)[1] = 2
        np.asarray(image)[2] = 3

    jitted = cinn.jit(calibrate, target="reference")
    for dtype in (np.dtype(float).newbyteorder(), float):
        ours, theirs = np.zeros(3, dtype), np.zeros(3, dtype)
        jitted(ours), calibrate(theirs)
        assert ours.tolist() == theirs.tolist()
