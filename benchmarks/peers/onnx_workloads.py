"""The workloads as ONNX graphs, with ONNX Runtime's own fused operators where it has them."""

from __future__ import annotations

from typing import Any

import numpy as np

from peers.onnx_graph import CONTRIB, Graph


def softmax(g: Graph, x: str) -> list[str]:
    return [g.Softmax(x)]


def attention_softmax(g: Graph, scores: str, keep: str) -> list[str]:
    # Adding a mask is how exported models do it, and is faster than Where on the scores.
    return [g.Softmax(g.Add(g.Mul(scores, 0.125), g.Where(keep, 0.0, -1e9)))]


def residual_layer_norm(g: Graph, x: str, residual: str, gamma: str, beta: str) -> list[str]:
    return [g.SkipLayerNormalization(x, residual, gamma, beta, epsilon=1e-5, domain=CONTRIB)]


def other_residual_layer_norm(g: Graph, x: str, residual: str, gamma: str, beta: str) -> list[str]:
    return [g.LayerNormalization(g.Add(x, residual), gamma, beta, epsilon=1e-5)]


def rms_norm(g: Graph, x: str, gamma: str) -> list[str]:
    return [g.RMSNormalization(x, gamma, epsilon=1e-6)]


def bias_gelu(g: Graph, x: str, bias: str) -> list[str]:
    return [g.FastGelu(x, bias, domain=CONTRIB)]


def swiglu(g: Graph, x: str) -> list[str]:
    gate, up = g.Split(x, axis=-1, num_outputs=2, results=2)
    return [g.Mul(g.QuickGelu(gate, alpha=1.0, domain=CONTRIB), up)]


def batch_norm_nhwc(g: Graph, x: str, gamma: str, beta: str) -> list[str]:
    mean = g.ReduceMean(x, [0, 1, 2], keepdims=0)
    centred = g.Sub(x, mean)
    var = g.ReduceMean(g.Mul(centred, centred), [0, 1, 2], keepdims=0)
    scale = g.Div(gamma, g.Sqrt(g.Add(var, 1e-5)))
    return [g.Relu(g.Add(g.Mul(centred, scale), beta)), mean, var]


def batch_norm_nchw(g: Graph, x: str, gamma: str, beta: str) -> list[str]:
    # With no momentum, the running statistics are those of this batch.
    zeros = np.zeros(g.shape[1], g.dtype)
    y, mean, var = g.BatchNormalization(
        x, gamma, beta, zeros, zeros + 1, epsilon=1e-5, momentum=0.0, training_mode=1, results=3
    )
    return [g.Relu(y), mean, var]


def layer_norm_backward(g: Graph, dy: str, x: str, mean: str, rstd: str, gamma: str) -> list[str]:
    xhat, scaled = g.Mul(g.Sub(x, mean), rstd), g.Mul(dy, gamma)
    along = g.Mul(xhat, g.ReduceMean(g.Mul(scaled, xhat), [-1]))
    dx = g.Mul(g.Sub(g.Sub(scaled, g.ReduceMean(scaled, [-1])), along), rstd)
    return [dx, g.ReduceSum(g.Mul(dy, xhat), [0], keepdims=0), g.ReduceSum(dy, [0], keepdims=0)]


def cross_entropy(g: Graph, logits: str, labels: str) -> list[str]:
    picked = g.GatherElements(g.LogSoftmax(logits), g.Unsqueeze(labels, [1]), axis=1)
    return [g.Neg(g.ReduceMean(picked, keepdims=0))]


def adam_step(g: Graph, param: str, grad: str, m: str, v: str) -> list[str]:
    m = g.Add(g.Mul(m, 0.9), g.Mul(grad, 0.1))
    v = g.Add(g.Mul(v, 0.999), g.Mul(g.Mul(grad, 0.001), grad))
    return [g.Sub(param, g.Div(g.Mul(m, 1e-3), g.Add(g.Sqrt(v), 1e-8))), m, v]


def rotary_embedding(g: Graph, x: str, cos: str, sin: str) -> list[str]:
    # The RotaryEmbedding operator needs both halves of the tables to be equal, and these are not.
    low, high = g.Split(x, axis=-1, num_outputs=2, results=2)
    return [g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(high), low, axis=-1), sin))]


def summary_stats(g: Graph, x: str) -> list[str]:
    return [reduce(x, keepdims=0) for reduce in (g.ReduceSum, g.ReduceSumSquare, g.ReduceMin, g.ReduceMax)]


def other_summary_stats(g: Graph, x: str) -> list[str]:
    """Rows are reduced in parallel, and with less rounding error than one long sum."""
    rows = g.Reshape(x, [-1, 4096])
    steps = [(g.ReduceSum,) * 2, (g.ReduceSumSquare, g.ReduceSum), (g.ReduceMin,) * 2, (g.ReduceMax,) * 2]
    return [second(first(rows, [1]), keepdims=0) for first, second in steps]


def transpose_add(g: Graph, a: str, b: str) -> list[str]:
    return [g.Relu(g.Add(g.Transpose(a), b))]


def haversine(g: Graph, lat1: str, lon1: str, lat2: str, lon2: str) -> list[str]:
    def squared_half_sine(a: str, b: str) -> Any:
        sine = g.Sin(g.Mul(g.Sub(b, a), 0.5))
        return g.Mul(sine, sine)

    across = g.Mul(g.Mul(g.Cos(lat1), g.Cos(lat2)), squared_half_sine(lon1, lon2))
    return [g.Mul(g.Asin(g.Sqrt(g.Add(squared_half_sine(lat1, lat2), across))), 2 * 6371.0)]


def nearest_centre(g: Graph, points: str, centres: str) -> list[str]:
    distances = g.CDist(points, centres, metric="sqeuclidean", domain=CONTRIB)
    return [g.ArgMin(distances, axis=1, keepdims=0)]
