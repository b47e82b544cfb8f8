"""The workloads in PyTorch, with its fused operators where it has them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, -1)


def attention_softmax(scores: Tensor, keep: Tensor) -> Tensor:
    return torch.softmax((scores * 0.125).masked_fill_(~keep, -1e9), -1)


def residual_layer_norm(x: Tensor, residual: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return functional.layer_norm(x + residual, gamma.shape, gamma, beta, 1e-5)


def rms_norm(x: Tensor, gamma: Tensor) -> Tensor:
    return functional.rms_norm(x, list(gamma.shape), gamma, 1e-6)


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(x + bias, approximate="tanh")


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return functional.silu(gate).mul_(up)


def batch_norm_nchw(x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
    y, mean, rstd = torch.native_batch_norm(x, gamma, beta, None, None, True, 0.0, 1e-5)
    return y.relu_(), mean, rstd**-2 - 1e-5


def batch_norm_nhwc(x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
    y, mean, var = batch_norm_nchw(x.permute(0, 3, 1, 2), gamma, beta)
    return y.permute(0, 2, 3, 1), mean, var


def layer_norm_backward(dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor) -> Any:
    # The operator wants a bias only for its shape.
    return torch.ops.aten.native_layer_norm_backward(dy, x, gamma.shape, mean, rstd, gamma, gamma, [True] * 3)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels)


def adam_step(param: Tensor, grad: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    m = torch.lerp(m, grad, 0.1)
    v = (v * 0.999).addcmul_(grad, grad, value=0.001)
    return torch.addcdiv(param, m, v.sqrt().add_(1e-8), value=-1e-3), m, v


def rotary_embedding(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return (x * cos).addcmul_(torch.cat([-high, low], -1), sin)


def summary_stats(x: Tensor) -> tuple[Tensor, ...]:
    return x.sum(), torch.dot(x, x), *torch.aminmax(x)


def transpose_add(a: Tensor, b: Tensor) -> Tensor:
    return (b + a.T).relu_()


def haversine(lat1: Tensor, lon1: Tensor, lat2: Tensor, lon2: Tensor) -> Tensor:
    h = ((lat2 - lat1) / 2).sin() ** 2 + lat1.cos() * lat2.cos() * ((lon2 - lon1) / 2).sin() ** 2
    return 2 * 6371.0 * h.sqrt().asin()


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    return torch.cdist(points, centres).argmin(-1)


def plain_summary_stats(x: Tensor) -> tuple[Tensor, ...]:
    return x.sum(), (x * x).sum(), x.min(), x.max()


def plain_nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(-1).argmin(-1)
