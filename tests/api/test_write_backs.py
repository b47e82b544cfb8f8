"""Results that are stored into the caller's arrays."""

import sys
from functools import cache

import numpy as np
import pytest
from modules import parse

import cinn_xdsl as cinn
from cinn_xdsl.api.jit.layouts import with_inputs_in
from cinn_xdsl.tools.run import main

TARGETS = ["reference", "cpu", "c", "cuda-sim"]

STEP = """
!x = !hlir.tensor<f32[n, m]>
func.func @main(%v: !x, %x: !x) -> (!x, !x) attributes {cinn.write_back = [[1, 1]]} {
  %new = hlir.add %x, %v : !x
  %old = hlir.neg %x : !x
  func.return %old, %new : !x, !x
}
"""


@cache
def step(target="cpu", deny=()):
    return cinn.compile(parse(STEP), target=target, deny=deny)


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def check_step(call, x):
    v, before = np.ones(x.shape, np.float32), np.array(x)
    old, new = call(v, x)
    assert new is x
    np.testing.assert_array_equal(x, before + 1)
    np.testing.assert_array_equal(old, -before)


@pytest.mark.parametrize("options", [*((target,) for target in TARGETS), ("cpu", ("hlir.neg",))])
def test_the_argument_becomes_the_result(options):
    program = step(*options)
    unaligned = np.zeros(4 * 35 + 1, np.uint8)[1:].view(np.float32).reshape(5, 7)
    strided = numbers(5, 7).T, numbers(10, 7)[::-2, 1:]
    for x in (numbers(5, 7), numbers(0, 3), numbers(5, 7, dtype=">f4"), unaligned, *strided):
        check_step(program, x)
    check_step(program.clone(), numbers(5, 7))
    check_step(lambda v, x: program.run({"v": v, "x": x}).values(), numbers(5, 7))


@pytest.mark.parametrize("target", TARGETS)
def test_an_argument_that_cannot_be_written_is_refused(target):
    x = numbers(6, 4)
    (frozen := x.copy()).flags.writeable = False
    with pytest.raises(ValueError, match="argument `x` is written to, but is read-only"):
        step(target)(x, frozen)
    for v, written in [(x, x), (x[1:], x[:-1]), (x[:-1], x[1:]), (x[::-1], x)]:
        assert step(target)._executable.direct(v, written) is NotImplemented
        with pytest.raises(ValueError, match="`x` is written to, but shares memory with argument `v`"):
            step(target)(v, written)
    with pytest.raises(ValueError, match="its elements share their memory"):
        step(target)(x, np.lib.stride_tricks.as_strided(x.copy(), strides=(4, 4)))
    np.testing.assert_array_equal(x, numbers(6, 4))


def test_neighbouring_and_interleaved_views_share_nothing():
    x, expected = numbers(6, 4), numbers(6, 4)
    for read, written in [(np.s_[:3], np.s_[3:]), (np.s_[3:], np.s_[:3]), (np.s_[:, ::2], np.s_[:, 1::2])]:
        step()(x[read], x[written])
        expected[written] += expected[read]
    np.testing.assert_array_equal(x, expected)


def test_another_librarys_array_is_written():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = numbers(5, 7)
    given = Foreign(x.T)
    if not np.from_dlpack(x).flags.writeable:
        pytest.skip("this NumPy imports every array as read-only")
    assert step()(np.ones((7, 5), np.float32), given)[1] is given
    np.testing.assert_array_equal(x, numbers(5, 7) + 1)


def test_a_device_array_is_written():
    x, v = (cinn.DeviceArray.from_numpy(numbers(5, 7), "cuda-sim") for _ in range(2))
    assert step("cuda-sim")(v, x)[1] is x
    np.testing.assert_array_equal(np.asarray(x), 2 * numbers(5, 7))
    with pytest.raises(ValueError, match="shares memory with argument `v`"):
        step("cuda-sim")(x, x)


def test_a_transposed_input_is_written_where_it_lies():
    program = cinn.compile(with_inputs_in(step()._module, [None, (1, 0)]))
    x = numbers(7, 5)
    assert program(numbers(5, 7), x)[1] is x
    np.testing.assert_array_equal(x.T, numbers(7, 5).T + numbers(5, 7))


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_profile_leaves_the_argument_alone(target):
    step(target).profile(numbers(5, 7), x := numbers(5, 7))
    np.testing.assert_array_equal(x, numbers(5, 7))


@pytest.mark.parametrize(
    ("pairs", "problem"),
    [
        ("[1, 1]", "must list pairs"),
        ("[[2, 0]]", "the function has 2 results and 2 inputs"),
        ("[[0, 1], [1, 1]]", "lists result 1 or input 1 twice"),
    ],
)
def test_a_wrong_attribute_is_explained(pairs, problem):
    with pytest.raises(cinn.CinnError, match=problem):
        cinn.compile(parse(STEP.replace("[[1, 1]]", pairs)))


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_the_native_entry_writes_a_dense_array_and_keeps_no_reference(target):
    x = numbers(5, 7)
    references = sys.getrefcount(x)
    check_step(step(target)._executable.direct, x)
    assert sys.getrefcount(x) == references


def test_the_command_checks_and_times_copies(tmp_path, capsys):
    (path := tmp_path / "step.mlir").write_text(STEP)
    assert main([str(path), "--check", "--bench", "--profile"]) == 0
    assert "kernel0" in capsys.readouterr().out
