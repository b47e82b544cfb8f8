"""What other processes can import."""

import os

import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.runtime import threads


@cinn.jit
def wave(x):
    return np.sin(x) * 2


@cinn.register_kernel("cluster_doubled")
def doubled(x):
    return lang.compute("doubled", x.shape, lambda i: x[i] * 2)


class Layer:
    """It holds jitted functions that read it."""

    def __init__(self, weights):
        self.weights = weights
        self.closure = cinn.jit(lambda x: x * self.weights, target="reference")
        self.bound = cinn.jit(self.plain, target="reference")
        self.stored = self.method

    def plain(self, x):
        return x * self.weights

    @cinn.jit(target="reference")
    def method(self, x):
        return x * self.weights


def threads_of_a_kernel():
    """The size of the pool, and how many threads a large kernel then adds to the process."""
    x = np.ones(1 << 20, np.float32)
    program = wave.compile(x)
    before = set(os.listdir("/proc/self/task"))
    program(x)
    return threads.get_num_threads(), len(set(os.listdir("/proc/self/task")) - before)
