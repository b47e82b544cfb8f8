"""Convolutions in Winograd's form against float64, and what that form does to special values."""

import numpy as np
import pytest
import random_networks
from execution.compare import assert_identical, normal, runnable
from execution.guard_pages import against_the_fence
from modules import build

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.context import new_context
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.passes.hlir_apply_winograd import HlirApplyWinograd


def layer(w, low, high):
    """A convolution with a bias and a ReLU: for the builder, and in float64."""
    ones, bias = [1] * len(low), normal(len(w), *[1] * len(low))
    options = {"strides": ones, "dilations": ones, "low": low, "high": high, "groups": 1}

    def built(b, x):
        y = b.conv(x, b.constant(Weight.of(w), DType.f32, w.shape), **options)
        return b.apply(hlir.MaxOp, b.apply(hlir.AddOp, y, b.constant(bias, DType.f32)), 0)

    return built, lambda x: np.maximum(random_networks.conv(x.astype(np.float64), w, **options) + bias, 0)


def compiled(function, *shape, machine="host", **options):
    module = build(function, cinn.Spec(shape, np.float32))
    set_target(module, runnable(machine))
    program = cinn.compile(module, **options)
    assert "hlir.conv" not in program.ir("fused")
    return program


def assert_accurate(found, exact):
    assert found.shape == exact.shape
    assert np.abs(found - exact).max(initial=0) <= 5e-6 * np.abs(exact).max(initial=0)


@pytest.mark.parametrize(
    ("image", "weights", "low", "high", "options"),
    [
        ((2, 64, 24, 24), (64, 64, 3, 3), [1, 1], [1, 1], {}),
        ((1, 67, 23, 29), (101, 67, 3, 3), [0, 1], [1, 2], {"machine": "avx2"}),
        ((1, 200, 10, 10), (260, 200, 3, 3), [1, 1], [1, 1], {"machine": "sse"}),
        ((3, 130, 9, 9), (130, 130, 3, 3), [1, 1], [1, 1], {"target": "c"}),
        ((1, 48, 21, 30), (80, 48, 5, 4), [0, 0], [0, 0], {}),
        ((1, 128, 3, 9, 17), (128, 128, 1, 3, 2), [0, 1, 0], [0, 1, 1], {}),
    ],
)
def test_awkward_shapes(image, weights, low, high, options):
    built, exact = layer(normal(*weights, seed=1), low, high)
    x = normal(*image)
    assert_accurate(compiled(built, *image, **options)(x), exact(x))


@pytest.mark.parametrize(
    ("image", "channels", "tile"), [(56, 64, 4), (7, 512, 2), (56, 16, None), (2, 512, None)]
)
def test_small_images_have_small_tiles_and_few_channels_none(image, channels, tile):
    built, _ = layer(normal(channels, channels, 3, 3), [1, 1], [1, 1])
    module = build(built, cinn.Spec(("n", channels, image, image), np.float32))
    HlirApplyWinograd().apply(new_context(), module)
    strides = [op.strides.data for op in module.walk() if isinstance(op, hlir.WindowsOp)]
    assert strides == ([(tile, tile)] if tile else [])


def test_one_program_serves_every_image_with_the_same_bits_for_any_threads(set_num_threads):
    built, exact = layer(normal(64, 64, 3, 3, seed=1), [1, 1], [1, 1])
    program = compiled(lambda b, x: built(b, b.transpose(x, [0, 3, 1, 2])), "n", "h", "w", 64)
    for n, h, w in [(1, 1, 1), (2, 4, 5), (1, 2, 31), (3, 19, 14)]:
        x, results = normal(n, 64, h, w), []
        for count in (1, 3):
            set_num_threads(count)
            results.append(program(against_the_fence(x.transpose(0, 2, 3, 1), at_end=count == 1)))
        assert_identical(*results)
        assert_accurate(results[0], exact(x))
    assert program(normal(0, 5, 5, 64)).shape == (0, 64, 5, 5)


def test_planes_of_a_symbolic_width_keep_the_plain_form():
    built, exact = layer(normal(64, 64, 3, 3, seed=1), [1, 1], [1, 1])
    program, x = cinn.compile(build(built, cinn.Spec((1, 64, "h", "w"), np.float32))), normal(1, 64, 9, 14)
    assert "hlir.conv" in program.ir("fused")
    assert_accurate(program(x), exact(x))


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_special_value_stays_in_the_tiles_that_read_it(special):
    built, exact = layer(normal(64, 64, 3, 3, seed=1), [1, 1], [1, 1])
    x = normal(2, 64, 24, 24)
    x[0, 7, 9, 12] = special
    with np.errstate(invalid="ignore"):
        expected = exact(x)
    found = compiled(built, *x.shape)(x)
    assert np.isnan(found[0, :, 8:12, 8:16]).all()
    plain = cinn.compile(build(built, x), opt_level=1)(x)
    assert_identical(np.isfinite(plain), np.isfinite(expected))
    found[0, :, 8:12, 8:16] = expected[0, :, 8:12, 8:16] = 0
    assert_accurate(found, expected)


def convolution(w, x, low, high):
    """The program, and its result for `x` in float64."""
    ones = [1] * len(low)
    options = {"strides": ones, "dilations": ones, "low": low, "high": high, "groups": 1}
    module = build(lambda b, x: b.conv(x, b.constant(Weight.of(w), DType.f32, w.shape), **options), x)
    return cinn.compile(module), random_networks.conv(x.astype(np.float64), w, **options)


@pytest.mark.parametrize("grid", [np.sign, np.ones_like, lambda w: np.rint(w * 30) / 128])
def test_whole_and_fixed_point_weights_give_exact_sums(grid):
    x = np.sign(normal(1, 64, 24, 24))
    program, exact = convolution(grid(normal(64, 64, 3, 3, seed=1)), x, [1, 1], [1, 1])
    np.testing.assert_array_equal(program(x), exact)


def test_an_infinite_weight_gives_infinities():
    w, x = normal(64, 64, 3, 3, seed=1), 1 + np.abs(normal(1, 64, 26, 26))
    w[5, 7, 1, 2] = -np.inf
    program, _ = convolution(w, x, [0, 0], [0, 0])
    assert (program(x)[0, 5] == -np.inf).all()


@pytest.mark.parametrize(
    ("image", "weights", "low", "high"),
    [((1, 170, 301), (200, 170, 3), [2], [2]), ((1, 64, 24, 24), (64, 64, 3, 3), [2, 1], [0, 1])],
)
def test_a_later_position_does_not_reach_an_earlier_one(image, weights, low, high):
    x = normal(*image)
    program, _ = convolution(normal(*weights, seed=1), x, low, high)
    before = program(x)[:, :, :14]
    for later in (-1e9, np.nan):
        x[:, :, 14:] = later
        assert_identical(program(x)[:, :, :14], before)
