"""What every target promises of the benchmarks' workloads."""

from execution.compare import as_tuple, assert_close

import cinn_xdsl as cinn

MAY_HAVE_TWO_KERNELS = {"batch_norm_nhwc", "batch_norm_nchw", "layer_norm_backward", "cross_entropy"}

# Results are near 1, but for those that add this many terms of both signs.
TERMS = {"layer_norm_backward": (1, 4096, 4096), "summary_stats": (2**24, 1, 1, 1)}

# Each argument's axes that have the first argument's leading extent, where that is not just its own.
LEADING_AXES = {
    "attention_softmax": (0, 0),
    "residual_layer_norm": (0, 0),
    "layer_norm_backward": (0, 0, 0, 0),
    "cross_entropy": (0, 0),
    "adam_step": (0, 0, 0, 0),
    "transpose_add": (0, 1),
    "haversine": (0, 0, 0, 0),
}


def leading_axes(name):
    return dict(enumerate(LEADING_AXES.get(name, (0,))))


def symbolic_specs(name, arrays):
    axes = leading_axes(name)
    return [
        cinn.Spec(["n" if axis == axes.get(i) else n for axis, n in enumerate(array.shape)], array.dtype)
        for i, array in enumerate(arrays)
    ]


def with_leading_extent(name, arrays, extent):
    axes = leading_axes(name)
    return [a.take(range(extent), axes[i]) if i in axes else a for i, a in enumerate(arrays)]


def most_kernels(name):
    return 2 if name in MAY_HAVE_TWO_KERNELS else 1


def assert_right(name, found, expected):
    found = as_tuple(found)
    for result, exact, terms in zip(found, expected, TERMS.get(name, [1] * len(found)), strict=True):
        # Near the antipode, arcsin magnifies the rounding of its argument.
        assert_close(result, exact, ulps=4096 if name == "haversine" else 16, scale=scale(name, terms))


def scale(name, terms):
    """Probabilities are judged against their own size, since nothing cancels in them."""
    return 0 if name.endswith("softmax") else terms**0.5
