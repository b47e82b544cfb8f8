"""The builder's layers, against their definitions written as loops."""

import itertools

import numpy as np
import pytest
from modules import build

import cinn_xdsl as cinn
from cinn_xdsl.frontends.builder.pooling import slides_of


def run(function, *arrays, target="reference"):
    return cinn.compile(build(function, *arrays), target=target)(*arrays)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("size", "stride", "dilation"), [*itertools.product([1, 2, 5], [1, 2, 3, 4], [1, 2, 3])]
)
def test_transposed_convolution_adds_each_product_where_it_lands(size, stride, dilation):
    x, w = normal(2, 4, 5), normal(4, 3, size)
    full = np.zeros((2, 6, 4 * stride + (size - 1) * dilation + 1 + 2), np.float32)
    for i, k, c in np.ndindex(5, size, 4):
        full[:, c // 2 * 3 :, i * stride + k * dilation][:, :3] += np.outer(x[:, c, i], w[c, :, k])
    options = {"strides": [stride], "dilations": [dilation], "low": [1], "output_padding": [2], "groups": 2}
    found = run(lambda b, x, w: b.conv_transpose(x, w, **options), x, w)
    np.testing.assert_allclose(found, full[..., 1:], atol=1e-5)


def test_an_infinity_spreads_no_farther_than_the_transposed_kernel():
    x, w = np.ones((1, 1, 4), np.float32), np.ones((1, 1, 3), np.float32)
    x[0, 0, 1] = np.inf
    found = run(lambda b, x, w: b.conv_transpose(x, w, strides=[2]), x, w, target="cpu")
    assert found.ravel().tolist() == [1, 1, np.inf, np.inf, np.inf, 1, 2, 1, 1]


@pytest.mark.parametrize(("kind", "fold"), [("average", np.mean), ("max", np.max)])
@pytest.mark.parametrize("bins", [(1, 1), (3, 5), (4, 3), (7, 11)])
def test_adaptive_pool(kind, fold, bins):
    x = normal(2, 6, 10)
    expected = np.empty((2, *bins), np.float32)
    for index in np.ndindex(bins):
        spans = (slice(i * n // m, -(-(i + 1) * n // m)) for i, n, m in zip(index, (6, 10), bins))
        expected[:, *index] = fold(x[:, *spans], axis=(1, 2))
    np.testing.assert_allclose(run(lambda b, x: b.adaptive_pool(x, bins, kind), x), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["average", "max"])
def test_adaptive_pool_over_symbolic_extents(kind):
    def pooled(b, x):
        return b.adaptive_pool(x, [3, 1], kind)

    program = cinn.compile(build(pooled, cinn.Spec(("n", "h", "w"), np.float32)))
    for x in (normal(2, 7, 5), normal(1, 2, 1), normal(3, 9, 4)):
        np.testing.assert_allclose(program(x), run(pooled, x), atol=1e-6)


def test_the_index_of_a_maximum_is_never_in_the_padding():
    x = np.float32([[-np.inf, -np.inf, 3, np.nan, 3]])
    top, index = run(lambda b, x: b.max_pool_with_indices(x, slides_of([2], low=[1], high=[1])), x)
    np.testing.assert_array_equal(top, [[-np.inf, -np.inf, 3, np.nan, np.nan, 3]])
    assert index.tolist() == [[0, 0, 2, 3, 3, 4]]


@pytest.mark.parametrize(("count_padding", "expected"), [(False, [1.5, 3, 4.5]), (True, [1, 3, 3])])
def test_average_pool_counts_the_padding_on_request(count_padding, expected):
    slides = slides_of([3], [2], low=[1], high=[1])
    found = run(
        lambda b, x: b.average_pool(x, slides, count_padding=count_padding), np.float32([1, 2, 3, 4, 5])
    )
    assert found.tolist() == expected


def test_linear_resize_is_numpys_interp():
    x = normal(7)
    found = run(lambda b, x: b.resize(x, [12], mode="linear", coordinates="align_corners"), x, target="cpu")
    np.testing.assert_allclose(found, np.interp(np.linspace(0, 6, 12), np.arange(7), x), atol=1e-6)


def test_growing_by_a_whole_factor_gathers_nothing():
    module = build(
        lambda b, x: b.resize(x, scales=[2, 3], coordinates="asymmetric", rounding="floor"), normal(2, 2)
    )
    assert "gather" not in str(module)
    found = cinn.compile(module, target="reference")(normal(2, 2))
    np.testing.assert_array_equal(found, normal(2, 2).repeat(2, 0).repeat(3, 1))
