"""The second suite in PyTorch, with its fused operators where it has them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional


def prime_log_softmax(x: Tensor) -> Tensor:
    return torch.log_softmax(x, -1)


def long_row_z_score(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=0.0)


def class_entropy(p: Tensor) -> Tensor:
    return -p.log().mul_(p).sum(-1)


def best_class(scores: Tensor, prior: Tensor) -> Tensor:
    return (scores + prior).argmax(-1)


def unit_vectors(v: Tensor) -> Tensor:
    return v / torch.linalg.vector_norm(v, dim=-1, keepdim=True)


def pairwise_distances(a: Tensor, b: Tensor) -> Tensor:
    # Through a matmul, the distances of close points would cancel.
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")


def plain_pairwise_distances(a: Tensor, b: Tensor) -> Tensor:
    return ((a[:, None, :] - b[None, :, :]) ** 2).sum(-1).sqrt()


def column_min_max_scale(x: Tensor) -> Tensor:
    low, high = x.amin(0), x.amax(0)
    return (x - low).div_(high - low)


def channel_softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, 1)


def masked_mean_pool(tokens: Tensor, mask: Tensor) -> Tensor:
    return torch.bmm(mask[:, None, :], tokens)[:, 0] / mask.sum(1, keepdim=True)


def plain_masked_mean_pool(tokens: Tensor, mask: Tensor) -> Tensor:
    return (tokens * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)


def laplacian_f64(u: Tensor) -> Tensor:
    return (u[:-2, 1:-1] + u[2:, 1:-1]).add_(u[1:-1, :-2]).add_(u[1:-1, 2:]).sub_(u[1:-1, 1:-1], alpha=4)


def gradient_norm_3d(u: Tensor) -> Tensor:
    dz = u[2:, 1:-1, 1:-1] - u[:-2, 1:-1, 1:-1]
    dy = u[1:-1, 2:, 1:-1] - u[1:-1, :-2, 1:-1]
    dx = u[1:-1, 1:-1, 2:] - u[1:-1, 1:-1, :-2]
    return dz.square_().addcmul_(dy, dy).addcmul_(dx, dx).sqrt_()


def max_pool(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 2)


def channels_last(x: Tensor, scale: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).contiguous().mul_(scale)


def pixel_shuffle(x: Tensor) -> Tensor:
    return functional.pixel_shuffle(x, 3)


def image_to_tensor(images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    planes = images.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    return planes.sub_(mean[:, None, None]).div_(std[:, None, None])


def logistic_loss_f64(z: Tensor, y: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(z, y)


def rms_norm_f16(x: Tensor, gamma: Tensor) -> Tensor:
    return functional.rms_norm(x, list(gamma.shape), gamma, 1e-6)


def quantise_rows(x: Tensor) -> tuple[Tensor, ...]:
    scale = x.abs().amax(-1, keepdim=True) / 127
    return (x / scale).round_().to(torch.int8), scale


def rgb_to_grey(image: Tensor) -> Tensor:
    r, g, b = (channel.int() for channel in image.unbind(-1))
    return (r.mul_(77).add_(g, alpha=150).add_(b, alpha=29) >> 8).to(torch.uint8)


def byte_distances(codes: Tensor, query: Tensor) -> Tensor:
    return codes.int().sub_(query).abs_().sum(-1, dtype=torch.int32)


def small_lstm_cell(gates: Tensor, state: Tensor) -> tuple[Tensor, ...]:
    i, f, g, o = gates.chunk(4, -1)
    state = f.sigmoid().mul_(state).addcmul_(i.sigmoid(), g.tanh())
    return o.sigmoid().mul_(state.tanh()), state


def small_cosine(a: Tensor, b: Tensor) -> Tensor:
    return functional.cosine_similarity(a, b, -1)
