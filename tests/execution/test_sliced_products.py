"""Products of which only a slice is needed, against NumPy."""

import numpy as np
import pytest
from execution.compare import assert_close, assert_identical, in_float64, normal, small_integers

import cinn_xdsl as cinn


def flops(program, **symbols):
    return sum(launch.flops.evaluate(symbols) for launch in program.kernels)


def block(x, qkv, w):
    batch, length, width = x.shape
    q, k, v = ((x @ m).reshape(batch, length, 2, width // 2).transpose(0, 2, 1, 3) for m in qkv)
    e = np.exp(q @ k.transpose(0, 1, 3, 2) / 64)
    x = x + (e / e.sum(-1, keepdims=True) @ v).transpose(0, 2, 1, 3).reshape(x.shape)
    y = np.tanh(x.reshape(batch * length, width) @ w).reshape(batch, length, -1)
    return y - y.mean(-1, keepdims=True)


@pytest.mark.parametrize("token", [0, -1])
def test_one_token_of_a_block_needs_only_the_keys_and_values_of_the_others(token):
    def head(x, qkv, w):
        return block(x, qkv, w)[:, token]

    weights = normal(3, 24, 24, seed=1) / 4, normal(24, 200, seed=2) / 8
    program = cinn.jit(head).compile(cinn.Spec(("b", "n", 24), np.float32), *weights)
    assert flops(program, b=1, n=100) < 3 * 2 * 100 * 24 * 24
    for shape in [(1, 1, 24), (3, 13, 24)]:
        args = normal(*shape), *weights
        assert_close(program(*args), in_float64(head, *args), ulps=64, scale=1)


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_a_whole_block(target):
    args = normal(2, 13, 24), normal(3, 24, 24, seed=1) / 4, normal(24, 20, seed=2) / 8
    program = cinn.jit(block, target=target).compile(*args)
    assert_close(program(*args), in_float64(block, *args), ulps=64, scale=1)


@pytest.mark.parametrize(
    "take",
    [
        lambda y: y[1],
        lambda y: y[:, ::-3, 5:8],
        lambda y: y[::-1, 2:4, ::-1],
        lambda y: (y[:, 2, :3], y[:, 2, 4:]),
        lambda y: (y[:, 2], y.sum(1)),
        lambda y: (y.max(2)[:, 3], y.argmax(2)[:, 3], y.transpose(1, 0, 2)[3]),
        lambda y: y.reshape(4, 9, 2, 5)[:, 4, 1],
        lambda y: y.reshape(4, 3, 3, 10)[2, :, 1],
        lambda y: (y.reshape(12, 30)[:2], y.reshape(6, 6, 10)[:, 1]),
        lambda y: (y * y[:, :1])[:, 5],
        lambda y: (y @ y.transpose(0, 2, 1))[3, 1:3, 7],
        lambda y: y[:, 4:4],
    ],
)
@pytest.mark.parametrize("right", [(7, 10), (4, 7, 10)])
def test_any_slice(take, right):
    def function(a, b):
        return take(a @ b + np.arange(10, dtype=np.int32))

    args = small_integers((4, 9, 7), np.int32), small_integers(right, np.int32, seed=1)
    assert_identical(cinn.jit(function)(*args), function(*args))


def test_a_slice_that_may_be_empty_or_moves_with_a_loop():
    def function(a, b):
        return (a @ b)[:2], cinn.fori_loop(0, len(a), lambda i, row: (a @ (b + row))[i] % 5, b[0])

    b = small_integers((6, 6), seed=1)
    program = cinn.jit(function).compile(cinn.Spec(("n", 6), np.float32), b)
    for a in (small_integers((n, 6)) for n in (0, 1, 9)):
        assert_close(program(a, b), function(a, b), ulps=0)
