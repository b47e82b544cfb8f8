"""The matmuls and convolutions that `gpu.py` times. Arithmetic bounds them, and not memory."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def matmul(a, b):
    return a @ b


def linear_relu(x, weight, bias):
    return np.maximum(x @ weight.T + bias, 0)


def attention_scores(q, k):
    return q @ k.swapaxes(-1, -2) * 0.125


def gram(x):
    return x.T @ x


def conv3x3_relu(x, weight):
    """Channels last, as a model is run, with a weight of [3, 3, inputs, outputs]."""
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    return np.maximum(np.einsum("nhwcij,ijco->nhwo", windows, weight, optimize=True), 0)


# The shapes of the inputs on a card and in a rehearsal, and the multiply-adds that those on a card take.
_CASES = {
    "matmul": ([(4096, 4096)] * 2, [(64, 64)] * 2, (4096, 4096, 4096)),
    "linear_relu": ([(8192, 768), (3072, 768), (3072,)], [(40, 24), (48, 24), (48,)], (8192, 768, 3072)),
    "attention_scores": ([(16, 12, 384, 64)] * 2, [(2, 2, 24, 8)] * 2, (16, 12, 384, 384, 64)),
    "gram": ([(1 << 20, 64)], [(1024, 16)], (1 << 20, 64, 64)),
    "conv3x3_relu": (
        [(64, 28, 28, 128), (3, 3, 128, 128)],
        [(2, 7, 7, 8), (3, 3, 8, 16)],
        (64, 28, 28, 9, 128, 128),
    ),
}
NAMES = list(_CASES)


def inputs(name, rehearsal):
    rng = np.random.default_rng(0)
    return tuple(rng.standard_normal(shape, dtype=np.float32) for shape in _CASES[name][rehearsal])


def operations(name):
    """On a card. A multiply-add is two."""
    return 2 * math.prod(_CASES[name][2])


def torch_form(name):
    """In f32 throughout, as ours are."""
    import torch
    from torch.nn import functional

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

    def convolve(x, weight):
        y = functional.conv2d(x.permute(0, 3, 1, 2), weight.permute(3, 2, 0, 1), padding=1)
        return y.relu_().permute(0, 2, 3, 1)

    forms = {"linear_relu": lambda *inputs: functional.linear(*inputs).relu_(), "conv3x3_relu": convolve}
    return forms.get(name) or globals()[name]
