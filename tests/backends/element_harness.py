"""Compiles elementwise code into a loop over NumPy arrays, with only `Elements` and the engine."""

import ctypes
from dataclasses import replace
from functools import cache

import ml_dtypes
import numpy as np
from llvmlite import ir

from cinn_xdsl.backends.elements.table import operand_dtypes
from cinn_xdsl.backends.llvm.elements import Elements
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine

HOST = Target.host()
# The oldest x86-64: no FMA, no f16 conversions and no rounding instructions.
SSE2 = replace(HOST, triple="x86_64-unknown-linux-gnu", cpu="x86-64", features="", vector_bytes=16)
AARCH64 = Target(triple="aarch64-unknown-linux-gnu", cpu="generic", features="+neon", vector_bytes=16)
RUNNABLE = {"host": HOST, "sse2": SSE2} if HOST.is_x86 else {"host": HOST}

INDEX = ir.IntType(64)


def add_loop(elements, name, body, inputs, outputs, lanes):
    """Define `name(vectors, *arrays)`, which maps `body(elements, builder, values)` over the arrays."""
    pointers = [elements.memory_type(dtype, lanes).as_pointer() for dtype in (*inputs, *outputs)]
    function = ir.Function(elements.module, ir.FunctionType(ir.VoidType(), [INDEX, *pointers]), name)
    entry, loop, done = (function.append_basic_block() for _ in range(3))
    count, *arrays = function.args
    ir.IRBuilder(entry).branch(loop)
    builder = ir.IRBuilder(loop)
    offset = builder.phi(INDEX)
    offset.add_incoming(INDEX(0), entry)
    slots = [
        builder.bitcast(builder.gep(builder.bitcast(array, element.as_pointer()), [offset]), array.type)
        for array, element in zip(arrays, (elements.memory_type(dtype, 1) for dtype in (*inputs, *outputs)))
    ]
    values = [elements.from_memory(builder, builder.load(s, align=1), d) for s, d in zip(slots, inputs)]
    for result, slot, dtype in zip(
        body(elements, builder, values), slots[len(inputs) :], outputs, strict=True
    ):
        builder.store(elements.to_memory(builder, result, dtype), slot, align=1)
    following = builder.add(offset, INDEX(lanes))
    offset.add_incoming(following, loop)
    builder.cbranch(builder.icmp_signed("<", following, count), loop, done)
    ir.IRBuilder(done).ret_void()


class Kernel:
    """A compiled `body`, called with an array for each input. It returns an array for each output."""

    def __init__(self, body, inputs, outputs, lanes=8, target=HOST, fast_math=False):
        self.inputs, self.outputs, self.lanes, self.target = inputs, outputs, lanes, target
        module = ir.Module()
        add_loop(Elements(module, target, fast_math), "kernel", body, inputs, outputs, lanes)
        self.source = str(module)
        self.library = engine.Library(engine.object_code(self.source, target), ["kernel"], {})
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len((*inputs, *outputs)))
        self.function = signature(self.library.address("kernel"))

    def __call__(self, *arrays):
        size = len(arrays[0])
        padded = -(-size // self.lanes) * self.lanes
        buffers = [np.zeros(padded, dtype.numpy) for dtype in (*self.inputs, *self.outputs)]
        for buffer, array in zip(buffers, arrays):
            buffer[:size] = array
        self.function(padded, *(buffer.ctypes.data for buffer in buffers))
        return [buffer[:size] for buffer in buffers[len(arrays) :]]

    def assembly(self):
        return engine.assembly(self.source, self.target)


@cache
def operation(name, dtype, arity=1, lanes=8, target=HOST):
    """The kernel of one operation whose result has the dtype of its data."""
    return Kernel(
        lambda elements, builder, values: [elements.apply(builder, name, dtype, values)],
        operand_dtypes(name, dtype, arity),
        [dtype],
        lanes,
        target,
    )


def special_values(dtype):
    """The values of a dtype at which operations change behaviour, and a few ordinary ones."""
    if dtype is DType.bool:
        return np.array([False, True])
    if dtype.kind != "f":
        limits, width = np.iinfo(dtype.numpy), 8 * dtype.bytes
        small = [0, 1, 2, 3, 6, 7, 12, 100, width - 1, width, width + 1]
        large = [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1, limits.max // 3]
        values = small + large + [-n for n in small[1:]]
        return np.array([n % 2**width for n in values], f"u{dtype.bytes}").view(dtype.numpy)
    limits = ml_dtypes.finfo(dtype.numpy)
    extremes = [limits.smallest_subnormal, limits.smallest_normal, limits.max, limits.eps, np.inf, np.nan]
    ordinary = [0, 0.1, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 7, 100, 1001, 1 / float(limits.eps) - 0.5]
    values = np.array([float(x) for x in extremes + ordinary]).astype(dtype.numpy)
    return np.concatenate([values, -values])


def random_bits(rng, dtype, size):
    """Values spread over every exponent of a float, or the whole range of an integer."""
    if dtype is DType.bool:
        return rng.random(size) < 0.5
    return rng.integers(0, 256, size * dtype.bytes, np.uint8).view(dtype.numpy)


def all_tuples(*arrays):
    return [grid.ravel() for grid in np.meshgrid(*arrays)]


def assert_identical(actual, expected, operands, what=""):
    """Equal bit for bit, except that any NaN is as good as another."""
    assert actual.dtype == expected.dtype, what
    bits = f"u{actual.itemsize}"
    with np.errstate(invalid="ignore"):
        wrong = (actual.view(bits) != expected.view(bits)) & ~((actual != actual) & (expected != expected))
    cases = [([x[i] for x in operands], actual[i], expected[i]) for i in np.flatnonzero(wrong)[:4]]
    assert not cases, f"{what}: {wrong.sum()} wrong, such as (operands, actual, expected) {cases}"
