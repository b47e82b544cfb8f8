"""The second suite: other formulas, on shapes and dtypes that are awkward for a compiler.

As in `workloads.py`, each is a function as a NumPy user writes it, and `inputs(name)` gives its arguments.
"""

import numpy as np

# Prime extents, and rows that are very long or very short.


def prime_log_softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def long_row_z_score(x):
    return (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True)


def class_entropy(p):
    return -(p * np.log(p)).sum(axis=-1)


def best_class(scores, prior):
    return (scores + prior).argmax(axis=-1)


def unit_vectors(v):
    return v / np.sqrt((v * v).sum(axis=-1, keepdims=True))


def pairwise_distances(a, b):
    return np.sqrt(((a[:, None, :] - b[None, :, :]) ** 2).sum(axis=-1))


# Reductions over outer and middle axes.


def column_min_max_scale(x):
    low, high = x.min(axis=0), x.max(axis=0)
    return (x - low) / (high - low)


def channel_softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def masked_mean_pool(tokens, mask):
    return (tokens * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1)[:, None]


# Stencils and windows.


def laplacian_f64(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def gradient_norm_3d(u):
    dz = u[2:, 1:-1, 1:-1] - u[:-2, 1:-1, 1:-1]
    dy = u[1:-1, 2:, 1:-1] - u[1:-1, :-2, 1:-1]
    dx = u[1:-1, 1:-1, 2:] - u[1:-1, 1:-1, :-2]
    return np.sqrt(dz * dz + dy * dy + dx * dx)


def max_pool(x):
    n, c, h, w = x.shape
    return x.reshape(n, c, h // 2, 2, w // 2, 2).max(axis=(3, 5))


# Changes of layout.


def channels_last(x, scale):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1) * scale)


def pixel_shuffle(x):
    n, c, h, w = x.shape
    return x.reshape(n, c // 9, 3, 3, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // 9, 3 * h, 3 * w)


def image_to_tensor(images, mean, std):
    return np.ascontiguousarray(((images.astype(np.float32) - mean) / std).transpose(0, 3, 1, 2))


# Other dtypes.


def logistic_loss_f64(z, y):
    return (np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z)))).mean()


def rms_norm_f16(x, gamma):
    wide = x.astype(np.float32)
    return (wide / np.sqrt((wide * wide).mean(axis=-1, keepdims=True) + 1e-6)).astype(np.float16) * gamma


def quantise_rows(x):
    scale = np.abs(x).max(axis=-1, keepdims=True) / 127
    return np.rint(x / scale).astype(np.int8), scale


def rgb_to_grey(image):
    r, g, b = (image[..., channel].astype(np.int32) for channel in range(3))
    return ((77 * r + 150 * g + 29 * b) >> 8).astype(np.uint8)


def byte_distances(codes, query):
    return np.abs(codes.astype(np.int32) - query.astype(np.int32)).sum(axis=-1, dtype=np.int32)


# Arrays that fit the second cache.


def small_lstm_cell(gates, state):
    i, f, g, o = np.split(gates, 4, axis=-1)
    state = state / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    return np.tanh(state) / (1 + np.exp(-o)), state


def small_cosine(a, b):
    return (a * b).sum(axis=-1) / np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1))


def _normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape, dtype=np.float32).astype(dtype, copy=False)


def _uniform(rng, *shape):
    return rng.uniform(0.01, 1, shape).astype(np.float32)


def _bytes(rng, *shape):
    return rng.integers(0, 256, shape, dtype=np.uint8)


_INPUTS = {
    prime_log_softmax: lambda r: (_normal(r, 3001, 1009),),
    long_row_z_score: lambda r: (_normal(r, 3, 1_000_003),),
    class_entropy: lambda r: (_uniform(r, 300_007, 11),),
    best_class: lambda r: (_normal(r, 200_003, 19), _normal(r, 19)),
    unit_vectors: lambda r: (_normal(r, 1_000_003, 3),),
    pairwise_distances: lambda r: (_normal(r, 1009, 3), _normal(r, 2003, 3)),
    column_min_max_scale: lambda r: (_normal(r, 200_003, 13),),
    channel_softmax: lambda r: (_normal(r, 5, 21, 151, 197),),
    masked_mean_pool: lambda r: (_normal(r, 61, 211, 389), _uniform(r, 61, 211).round()),
    laplacian_f64: lambda r: (_normal(r, 1531, 1543, dtype=np.float64),),
    gradient_norm_3d: lambda r: (_normal(r, 149, 151, 157),),
    max_pool: lambda r: (_normal(r, 5, 61, 110, 114),),
    channels_last: lambda r: (_normal(r, 7, 37, 101, 103), _normal(r, 37)),
    pixel_shuffle: lambda r: (_normal(r, 2, 27, 241, 317),),
    image_to_tensor: lambda r: (_bytes(r, 13, 299, 299, 3), _uniform(r, 3) * 128, _uniform(r, 3) * 64),
    logistic_loss_f64: lambda r: (r.standard_normal(1_000_003), r.integers(0, 2, 1_000_003) * 1.0),
    rms_norm_f16: lambda r: (_normal(r, 3001, 1283, dtype=np.float16), _normal(r, 1283, dtype=np.float16)),
    quantise_rows: lambda r: (_normal(r, 2003, 1531),),
    rgb_to_grey: lambda r: (_bytes(r, 1081, 1919, 3),),
    byte_distances: lambda r: (_bytes(r, 50_021, 131), _bytes(r, 131)),
    small_lstm_cell: lambda r: (_normal(r, 31, 4 * 211), _normal(r, 31, 211)),
    small_cosine: lambda r: (_normal(r, 251, 101), _normal(r, 251, 101)),
}
NAMES = [formula.__name__ for formula in _INPUTS]


def inputs(name):
    return _INPUTS[globals()[name]](np.random.default_rng(0))
