"""The second suite as ONNX graphs, with ONNX Runtime's own fused operators where it has them."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto

from peers.onnx_graph import CONTRIB, Graph

_END = 2**62


def prime_log_softmax(g: Graph, x: str) -> list[str]:
    return [g.LogSoftmax(x)]


def long_row_z_score(g: Graph, x: str) -> list[str]:
    return [g.LayerNormalization(x, np.ones(g.shape[-1], g.dtype), epsilon=0.0)]


def other_long_row_z_score(g: Graph, x: str) -> list[str]:
    centred = g.Sub(x, g.ReduceMean(x, [-1]))
    return [g.Div(centred, g.Sqrt(g.ReduceMean(g.Mul(centred, centred), [-1])))]


def class_entropy(g: Graph, p: str) -> list[str]:
    return [g.Neg(g.ReduceSum(g.Mul(p, g.Log(p)), [-1], keepdims=0))]


def best_class(g: Graph, scores: str, prior: str) -> list[str]:
    return [g.ArgMax(g.Add(scores, prior), axis=-1, keepdims=0)]


def unit_vectors(g: Graph, v: str) -> list[str]:
    return [g.LpNormalization(v)]


def pairwise_distances(g: Graph, a: str, b: str) -> list[str]:
    return [g.CDist(a, b, metric="euclidean", domain=CONTRIB)]


def other_pairwise_distances(g: Graph, a: str, b: str) -> list[str]:
    return [g.ReduceL2(g.Sub(g.Unsqueeze(a, [1]), b), [-1], keepdims=0)]


def column_min_max_scale(g: Graph, x: str) -> list[str]:
    low = g.ReduceMin(x, [0])
    return [g.Div(g.Sub(x, low), g.Sub(g.ReduceMax(x, [0]), low))]


def channel_softmax(g: Graph, x: str) -> list[str]:
    return [g.Softmax(x, axis=1)]


def other_channel_softmax(g: Graph, x: str) -> list[str]:
    e = g.Exp(g.Sub(x, g.ReduceMax(x, [1])))
    return [g.Div(e, g.ReduceSum(e, [1]))]


def masked_mean_pool(g: Graph, tokens: str, mask: str) -> list[str]:
    return [g.Div(g.Squeeze(g.MatMul(g.Unsqueeze(mask, [1]), tokens), [1]), g.ReduceSum(mask, [1]))]


def _interior(g: Graph, u: str, *shifts: int) -> Any:
    return g.Slice(u, [1 + shift for shift in shifts], [shift - 1 or _END for shift in shifts])


def laplacian_f64(g: Graph, u: str) -> list[str]:
    around = g.Sum(*(_interior(g, u, *shifts) for shifts in ((-1, 0), (1, 0), (0, -1), (0, 1))))
    return [g.Sub(around, g.Mul(_interior(g, u, 0, 0), 4.0))]


def gradient_norm_3d(g: Graph, u: str) -> list[str]:
    steps = np.eye(3, dtype=int)
    slopes = [g.Sub(_interior(g, u, *step), _interior(g, u, *-step)) for step in steps]
    return [g.Sqrt(g.Sum(*(g.Mul(slope, slope) for slope in slopes)))]


def max_pool(g: Graph, x: str) -> list[str]:
    return [g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])]


def channels_last(g: Graph, x: str, scale: str) -> list[str]:
    return [g.Mul(g.Transpose(x, perm=[0, 2, 3, 1]), scale)]


def pixel_shuffle(g: Graph, x: str) -> list[str]:
    return [g.DepthToSpace(x, blocksize=3, mode="CRD")]


def image_to_tensor(g: Graph, images: str, mean: str, std: str) -> list[str]:
    planes = g.Cast(g.Transpose(images, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    return [g.Div(g.Sub(planes, g.Unsqueeze(mean, [1, 2])), g.Unsqueeze(std, [1, 2]))]


def logistic_loss_f64(g: Graph, z: str, y: str) -> list[str]:
    soft = g.Log(g.Add(g.Exp(g.Neg(g.Abs(z))), 1.0))
    return [g.ReduceMean(g.Add(g.Sub(g.Relu(z), g.Mul(z, y)), soft), keepdims=0)]


def rms_norm_f16(g: Graph, x: str, gamma: str) -> list[str]:
    return [g.RMSNormalization(x, gamma, epsilon=1e-6)]


def quantise_rows(g: Graph, x: str) -> list[str]:
    scale = g.Div(g.ReduceMax(g.Abs(x), [-1]), 127.0)
    return [g.QuantizeLinear(x, g.Squeeze(scale, [1]), np.zeros(g.shape[0], np.int8), axis=0), scale]


def rgb_to_grey(g: Graph, image: str) -> list[str]:
    weighted = g.MatMulInteger(image, np.array([[77], [150], [29]], np.uint8))
    return [g.Squeeze(g.Cast(g.Div(weighted, np.int32(256)), to=TensorProto.UINT8), [-1])]


def byte_distances(g: Graph, codes: str, query: str) -> list[str]:
    codes, query = (g.Cast(x, to=TensorProto.INT32) for x in (codes, query))
    return [g.ReduceL1(g.Sub(codes, query), [-1], keepdims=0)]


def small_lstm_cell(g: Graph, gates: str, state: str) -> list[str]:
    i, f, new, o = g.Split(gates, axis=-1, num_outputs=4, results=4)
    state = g.Add(g.Mul(state, g.Sigmoid(f)), g.Mul(g.Tanh(new), g.Sigmoid(i)))
    return [g.Mul(g.Tanh(state), g.Sigmoid(o)), state]


def small_cosine(g: Graph, a: str, b: str) -> list[str]:
    squares = [g.ReduceSumSquare(x, [-1], keepdims=0) for x in (a, b)]
    return [g.Div(g.ReduceSum(g.Mul(a, b), [-1], keepdims=0), g.Sqrt(g.Mul(*squares)))]
