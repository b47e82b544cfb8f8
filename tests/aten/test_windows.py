"""Convolutions and pools, against eager PyTorch."""

import math

import pytest
import torch
from torch.nn import functional as F
from torches import check

REFERENCE = {"target": "reference"}
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def leaves(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def test_a_channels_last_convolution():
    def f(x, w, bias):
        return F.conv2d(x.contiguous(memory_format=torch.channels_last), w, bias, stride=2, padding=1)

    check(f, *leaves((2, 3, 8, 7), (4, 3, 3, 3), (4,)), **CLOSE)


def test_convolutions_of_every_kind():
    def f(x, w, bias):
        return (
            F.conv1d(x[:, :, 0], w[:, :, 0], bias, stride=3, padding=4, groups=2),
            F.conv2d(x, w, padding="same", dilation=(2, 1), groups=2),
            F.conv2d(x, w[:, :1], stride=(1, 2), groups=4),
            F.conv3d(x[:, None], w[:, None], bias, stride=(2, 1, 3), padding=(0, 3, 1)),
            F.conv_transpose2d(x, w, bias, stride=(2, 3), padding=1, output_padding=(1, 2), groups=2),
            F.conv_transpose1d(x[:, :, 0], w[:, :, 0], padding=2, output_padding=1, dilation=2),
        )

    check(f, *leaves((2, 4, 6, 7), (4, 2, 3, 3), (4,)), options=REFERENCE, **CLOSE)


def test_symbolic_images():
    layers = torch.nn.Sequential(
        torch.nn.Conv2d(3, 4, 3, stride=2, padding=1), torch.nn.MaxPool2d(3, 2, 1), torch.nn.AvgPool2d(2)
    )
    check(layers, *leaves((2, 3, 21, 18)), dynamic=True, options=REFERENCE, **CLOSE)


def test_max_pools_choose_the_same_element():
    def f(x):
        strided = F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        return strided, F.max_pool2d(x, 2, 1, dilation=2), F.adaptive_max_pool2d(x, (4, 3), True)

    x = torch.randn(2, 6, 7, generator=torch.Generator().manual_seed(0)).round()
    x[0, :3], x[1, 2, 2:4] = -math.inf, math.nan
    check(f, x.requires_grad_())


def test_average_pools():
    def f(x):
        edges = [
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=counts) for counts in (True, False)
        ]
        adaptive = [F.adaptive_avg_pool2d(x, size) for size in ((3, 5), (4, 9))]
        return edges, adaptive, F.avg_pool3d(x, 2, (1, 3, 1), divisor_override=3)

    check(f, *leaves((2, 3, 6, 7)), options=REFERENCE)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_resizing(mode):
    check(lambda x: F.interpolate(x, (7, 4), mode=mode), *leaves((1, 2, 3, 5)), options=REFERENCE)
