"""One program for every size."""

import numpy as np
import pytest
from execution.compare import as_tuple, assert_close, assert_identical, in_float64, normal, small_integers
from workloads import softmax

import cinn_xdsl as cinn

SHAPES = [
    *((n, m) for n in (0, 1, 2, 7) for m in (0, 1, 2, 7)),
    # Both sides of the lengths at which another schedule takes over.
    *((5, m) for m in (3, 4, 5, 8, 9, 8191, 8192, 8193)),
    (130, 257),
    (1, 600_001),
    (3, 200_003),
    (0, 200_003),
    (600_001, 1),
    (200_003, 3),
    (200_003, 0),
    (1025, 513),
]


def layer_norm(x):
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1)


def column_variance(x):
    return x.var(axis=0)


def centred_columns(x):
    return x - x.mean(axis=0)


def transpose(x):
    return x.T


def full_sums(x):
    return x.sum(), (x * x).sum(), x.mean()


@pytest.mark.parametrize(
    ("function", "ulps", "scale"),
    [
        (softmax, 16, 0),
        (layer_norm, 16, 1),
        (column_variance, 16, 1),
        (centred_columns, 16, 1),
        (transpose, 0, 0),
        (full_sums, 16, 1),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_every_size_runs_without_another_compile(function, ulps, scale):
    program = cinn.jit(function).compile(cinn.Spec(("n", "m"), np.float32))
    counts = cinn.stats()
    for shape in SHAPES:
        x = normal(*shape) + 1
        if function is softmax and not shape[1]:
            with pytest.raises(ValueError):
                program(x)
            continue
        found = as_tuple(program(x))
        assert {result.dtype for result in found} == {x.dtype}
        assert_close(found, in_float64(function, x), ulps, scale, where=f"for {shape}")
    assert cinn.stats() == counts


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize(
    "expression",
    [
        "x - x[:1], x[:, -1:] * x, x[:1, :1] + x, x[-1:] + x[:, :1], np.where(x[:1] > 0, x, x[:, :1])",
        "x[1:] - x[:1], x[:1] + x[-1:]",
        "x - x[:, 2:3]",
        "np.broadcast_to(x[:1], (3, x.shape[1]))",
    ],
)
def test_a_slice_of_one_element_broadcasts(expression, target):
    function = eval(f"lambda x: ({expression})", {"np": np})
    program = cinn.jit(function, target=target).compile(cinn.Spec(("n", "m"), np.float32))
    for shape in [(0, 0), (0, 3), (3, 0), (3, 2), (1, 3), (2, 3), (70, 131)]:
        x = normal(*shape)
        try:
            expected = function(x)
        except ValueError:
            with pytest.raises(ValueError, match="cannot broadcast"):
                program(x)
        else:
            assert_identical(program(x), expected, f"for {shape}")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: (x.T.ravel() * 2, x.sum(axis=1)), [(0, 3), (3, 5), (7, 70001), (3001, 40)]),
        (lambda x: (np.tile(x, 2), x.sum()), [(0,), (5,), (300_001,)]),
    ],
)
def test_a_sum_beside_a_scattered_store(function, shapes):
    program = cinn.jit(function).compile(cinn.Spec(("n", "m")[: len(shapes[0])], np.float32))
    for shape in shapes:
        x = small_integers(shape)
        assert_identical(program(x), function(x))
