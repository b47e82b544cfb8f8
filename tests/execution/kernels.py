"""Functions of a matrix, one for each path through the vectoriser. All are exact on small integers."""

import numpy as np


def elementwise(x):
    return np.where(x > 0, x * x, x), x + x[:1], x[:, ::-1], x.astype(np.float64)


def row_reductions(x):
    top = x.max(axis=1, keepdims=True)
    return x.sum(axis=1), top, x.all(axis=1), np.where(x == top, top, x)


def column_reductions(x):
    return x.sum(axis=0), x.min(axis=0), x.any(axis=0)


def arg_reductions(x):
    return x.argmax(axis=1), x.argmin(axis=0), x.argmax()


def rearrangements(x):
    return x.T, x[:, ::2], x[:, 1:], np.pad(x, 1), np.concatenate([x, x], axis=1), np.roll(x, 1, axis=1)


def gathers(x):
    return np.take_along_axis(x, x.argmax(axis=1, keepdims=True), axis=1), x[:, (x[0] > 0) * -1]


KERNELS = [elementwise, row_reductions, column_reductions, arg_reductions, rearrangements, gathers]


def needs_elements(kernel):
    return kernel in (row_reductions, arg_reductions, gathers)
