"""Seeded random chains of matmuls, convolutions and the ops between them, beside plain NumPy.

The values are small integers, so every sum is exact in any order.
"""

from dataclasses import replace

import ml_dtypes
import numpy as np
from modules import build

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import set_target

DTYPES = [np.float32] * 5 + [np.float64, np.float64, np.int32, np.int8, np.uint16, np.int64, np.float16]
DTYPES.append(ml_dtypes.bfloat16)
MACHINES = [Target.host()] * 3
if Target.host().has("avx2"):
    MACHINES += [Target(), Target(cpu="x86-64", features="", vector_bytes=16)]
MACHINES.append(replace(Target.host(), near_cache_bytes=2048, min_bytes_per_task=256))


def wide(x):
    return x.astype(np.float64 if DType.of(x.dtype).kind == "f" else np.int64)


def windows(x, sizes, strides, dilations):
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(-len(sizes), 0))
    return view[..., *(slice(None, None, step) for step in (*strides, *dilations))]


def conv(x, w, strides, dilations, low, high, groups):
    rank = x.ndim - 2
    seen = windows(np.pad(wide(x), [(0, 0), (0, 0), *zip(low, high)]), w.shape[2:], strides, dilations)
    seen = seen.reshape(len(x), groups, w.shape[1], *seen.shape[2:])
    places, taps = "xyz"[:rank], "uvw"[:rank]
    filters = wide(w).reshape(groups, -1, *w.shape[1:])
    y = np.einsum(f"ngc{places}{taps},goc{taps}->ngo{places}", seen, filters, optimize=True)
    return y.reshape(len(x), len(w), *y.shape[3:]).astype(x.dtype)


class Network:
    """Each step adds ops to the module's recipe, and applies NumPy to the running value."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.dtype = np.dtype(DTYPES[rng.integers(len(DTYPES))])
        self.inputs, self.specs, self.steps = [], [], []
        rank = self.pick(1, 2, 2, 3, 3, 4, 4, 4, 5)
        sizes = {1: [1, 40, 700], 2: [1, 2, 7, 33, 64, 150, 300], 3: [1, 2, 5, 16, 37, 70]}.get(
            rank, [1, 3, 8, 13]
        )
        self.value = self.values([self.pick(*sizes) for _ in range(rank)])
        self.inputs.append(self.value)
        symbolic = self.pick(0, 0, 1) * (rank > 1)
        self.specs.append(cinn.Spec(("n",) * symbolic + self.value.shape[symbolic:], self.dtype))
        self.symbolic, self.heavy = symbolic, 0
        while self.heavy < 3 and len(self.steps) < 8 and self.value.size < 200_000:
            self.pick(
                self.matmul, self.conv, self.conv, self.add, self.clip, self.pool, self.move, self.join
            )()

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def values(self, shape):
        return self.rng.integers(-2, 3, shape).astype(self.dtype)

    def operand(self, shape):
        """An array, and what gives it in the module: an input or a constant, perhaps transposed."""
        order = list(self.rng.permutation(len(shape))) if self.pick(0, 0, 1) else list(range(len(shape)))
        stored = self.values([shape[order.index(axis)] for axis in range(len(shape))])
        kind, position = self.pick("input", "table", "weight"), len(self.inputs)
        if kind == "input":
            self.inputs.append(stored)
            self.specs.append(cinn.Spec(stored.shape, self.dtype))

        def emit(b, args):
            known = Weight.of(stored) if kind == "weight" and stored.size > 1 else stored
            value = (
                args[position] if kind == "input" else b.constant(known, DType.of(self.dtype), stored.shape)
            )
            return b.transpose(value, order)

        return stored.transpose(order), emit

    def step(self, value, emit):
        self.value = value
        self.steps.append(emit)

    def matmul(self):
        x = self.value
        if x.ndim <= self.symbolic or x.ndim == 0:
            return self.add()
        batch = x.shape[self.symbolic : -2] if self.pick(0, 1) else ()
        columns = self.pick(1, 2, 10, 16, 33, 64, 96, 130, 192)
        w, emit = self.operand((x.shape[-1],) if self.pick(*[0] * 7, 1) else (*batch, x.shape[-1], columns))
        self.heavy += 1
        self.step(np.asarray(wide(x) @ wide(w)).astype(x.dtype), lambda b, x, a: b.matmul(x, emit(b, a)))
        return self.keep_small()

    def window(self):
        spatial = self.value.shape[2:]
        low, high = ([self.pick(0, 0, 1, 2) for _ in spatial] for _ in range(2))
        strides, dilations = ([self.pick(1, 1, 2, 3) for _ in spatial] for _ in range(2))
        room = [(n + a + b - 1) // d + 1 for n, a, b, d in zip(spatial, low, high, dilations)]
        sizes = [min(self.pick(1, 2, 3, 3, 5), most) for most in room]
        return sizes, {"strides": strides, "dilations": dilations, "low": low, "high": high}

    def conv(self):
        if self.value.ndim < 3:
            return self.matmul()
        channels = self.value.shape[1]
        groups = self.pick(1, 1, channels, *(g for g in (2, 4) if channels % g == 0))
        outputs = groups * (self.pick(1, 1, 2) if groups == channels > 1 else self.pick(1, 3, 16, 40, 72))
        sizes, options = self.window()
        w, emit = self.operand((outputs, channels // groups, *sizes))
        self.heavy += 1
        y = conv(self.value, w, groups=groups, **options)
        self.step(y, lambda b, x, a: b.conv(x, emit(b, a), groups=groups, **options))
        return self.keep_small()

    def keep_small(self):
        for _ in range(self.pick(0, 1, 1)):
            self.add()
        if self.heavy < 3 and (self.dtype.itemsize <= 2 or self.pick(0, 1)):
            self.clip()

    def pool(self):
        if self.value.ndim < 3:
            return self.clip()
        sizes, options = self.window()
        padded = np.pad(wide(self.value), [(0, 0), (0, 0), *zip(options["low"], options["high"])])
        op, fold = self.pick((hlir.ReduceMaxOp, np.max), (hlir.SumOp, np.sum))
        y = fold(
            windows(padded, sizes, options["strides"], options["dilations"]), tuple(range(-len(sizes), 0))
        )
        self.step(y.astype(self.dtype), lambda b, x, _: b.pool(op, x, sizes, **options))
        return self.clip()

    def add(self):
        shape = [1 if axis < self.symbolic else self.pick(1, n) for axis, n in enumerate(self.value.shape)]
        w, emit = self.operand(shape)
        self.step(np.asarray(self.value + w), lambda b, x, a: b.apply(hlir.AddOp, x, emit(b, a)))

    def clip(self):
        low = 0 if self.dtype.kind == "u" else -2
        y = np.clip(wide(self.value), low, 3).astype(self.dtype)
        self.step(y, lambda b, x, _: b.apply(hlir.MinOp, b.apply(hlir.MaxOp, x, low), 3))

    def move(self):
        x, first = self.value, self.symbolic
        if x.ndim <= first:
            return
        axis, kind = self.rng.integers(first, x.ndim), self.pick("transpose", "merge", "split", "flip", "max")
        if kind == "transpose":
            order = [*range(first), *map(int, self.rng.permutation(range(first, x.ndim)))]
            self.step(x.transpose(order), lambda b, x, _: b.transpose(x, order))
        elif kind == "flip":
            self.step(np.flip(x, axis), lambda b, x, _: b.flip(x, int(axis)))
        elif kind == "max":
            y = wide(x).max(axis, keepdims=True).astype(self.dtype)
            self.step(y, lambda b, x, _: b.reduce(hlir.ReduceMaxOp, x, int(axis), keepdims=True))
        else:
            halves = x.shape[axis] % 2 == 0 and x.ndim < 5 and kind == "split"
            middle = (2, x.shape[axis] // 2) if halves else (int(np.prod(x.shape[axis : axis + 2])),)
            shape = (*x.shape[first:axis], *middle, *x.shape[axis + 2 - halves :])
            self.step(
                x.reshape(*x.shape[:first], *shape), lambda b, x, _: b.reshape(x, ("n",) * first + shape)
            )

    def join(self):
        if self.value.ndim > self.symbolic:
            axis = int(self.rng.integers(self.symbolic, self.value.ndim))
            y = np.concatenate([self.value, self.value + self.value], axis)
            self.step(y, lambda b, x, _: b.concat([x, b.apply(hlir.AddOp, x, x)], axis))

    def emit(self, b, *args):
        value = args[0]
        for step in self.steps:
            value = step(b, value, args)
        return value


def check(seed, target="cpu"):
    with np.errstate(all="ignore"):
        network = Network(seed)
    module = build(network.emit, *network.specs)
    if target == "cpu":
        set_target(module, network.pick(*MACHINES))
    found = cinn.compile(module, target=target)(*network.inputs)
    assert (found.dtype, found.shape) == (network.value.dtype, network.value.shape)
    np.testing.assert_array_equal(wide(found), wide(network.value), f"seed {seed}")
