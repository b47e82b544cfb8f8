"""Seeded random networks with branches, several outputs and symbolic sizes, beside the reference evaluator.

The values are small integers, so every sum is exact in any order. Inputs end at an inaccessible page.
"""

import math

import numpy as np
from execution.guard_pages import against_the_fence
from random_networks import MACHINES
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.frontends.builder import Builder, shape_of

DTYPES = [DType.f32] * 5 + [DType.f64, DType.i32]
OPTIONS = [{}] * 8 + [{"opt_level": 0}, {"target": "c"}]
# f32 holds every integer up to 2^24, and a product of two values is summed a few thousand times.
MOST, LARGEST = 40, 60_000


class Network:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.block, self.sizes, self.dtype = Block(), {}, self.pick(*DTYPES)
        self.b, self.bounds = Builder(self.block.add_op), {}
        self.symbolic = self.pick(0, 0, 0.3, 1)
        if self.pick(0, 1):
            shape = [
                self.extent(1, 2, 3),
                self.pick(1, 3, 8, 20),
                self.extent(1, 5, 9),
                self.extent(4, 7, 16),
            ]
        else:
            shape = [self.extent(1, 2, 3) for _ in range(self.pick(0, 0, 1))]
            shape += [self.extent(0, 1, 2, 7, 7, 16, 33, 33, 70, 270) for _ in range(2)]
        self.values = [self.input(shape)]
        heavy = [self.matmul, self.gram, self.conv, self.conv, self.conv]
        light = [self.add, self.add, self.bias, self.norm, self.move, self.cut, self.pad, self.join]
        light += [self.gather, self.pool, self.fold, self.cast, self.relu, self.order]
        for step in range(self.pick(3, 5, 7, 9)):
            x = self.pick(*self.values, *self.values[-1:] * len(self.values))
            y, bound = self.pick(*(heavy if step == 0 or self.pick(1, 0, 0) else light))(x) or (x, None)
            if y is not x and math.prod(self.concrete(y)) <= LARGEST:
                self.bounds[y] = bound or self.bounds[x]
                self.values.append(y)
        results = [self.values[-1], *(self.pick(*self.values) for _ in range(self.pick(0, 0, 1, 2)))]
        self.block.add_op(end := ReturnOp(*results))
        self.module = ModuleOp(
            [FuncOp("main", (self.block.arg_types, end.operand_types), Region(self.block))]
        )

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def extent(self, *options):
        size = self.pick(*options)
        if self.rng.random() >= self.symbolic:
            return size
        self.sizes[name := f"s{len(self.sizes)}"] = size
        return Expr.of(name)

    def concrete(self, x):
        return [extent.evaluate(self.sizes) for extent in shape_of(x)]

    def axis(self, x):
        return int(self.rng.integers(len(shape_of(x))))

    def input(self, shape):
        value = self.block.insert_arg(hlir.TensorType.of(self.dtype, shape), len(self.block.args))
        self.bounds[value] = 2
        return value

    def operand(self, shape):
        """An input, a table or a weight. Where an extent is a formula, one element is repeated."""
        shape = [Expr.of(n) for n in shape]
        stored = [n if n.symbol or n.const is not None else Expr.of(1) for n in shape]
        order = list(map(int, self.rng.permutation(len(shape)))) if self.pick(0, 0, 1) else range(len(shape))
        stored = [stored[list(order).index(axis)] for axis in range(len(shape))]
        if any(n.symbol for n in stored) or self.pick(1, 0, 0):
            value = self.input(stored)
        else:
            array = self.rng.integers(-2, 3, [n.const for n in stored]).astype(self.dtype.numpy)
            known = Weight.of(array) if array.size > 1 and self.pick(0, 1) else array
            value = self.b.constant(known, self.dtype, stored)
        return self.b.broadcast(self.b.transpose(value, order), shape)

    def small(self, x):
        if self.bounds[x] <= MOST:
            return x
        return self.b.apply(hlir.MinOp, self.b.apply(hlir.MaxOp, x, -MOST), MOST)

    def other(self, x):
        """A value of the same shape, from this branch or another."""
        return self.pick(*(y for y in self.values if shape_of(y) == shape_of(x)))

    def matmul(self, x):
        *batch, _, depth = shape_of(x)
        columns = self.pick(depth, depth, 0, 1, 10, 16, 33, 96, 130)
        w = self.operand([*(batch if self.pick(0, 0, 1) else ()), depth, columns])
        if self.pick(0, 0, 0, 1):
            return self.b.matmul(self.b.moveaxis(w, -1, -2), self.b.moveaxis(self.small(x), -1, -2)), 2**18
        return self.b.matmul(self.small(x), w), 2**18

    def gram(self, x):
        left, right = self.small(x), self.small(self.other(x))
        if shape_of(x)[-1] == shape_of(x)[-2]:
            return self.b.matmul(left, right), 2**20
        if self.pick(0, 1):
            return self.b.matmul(self.b.moveaxis(left, -1, -2), right), 2**20
        return self.b.matmul(left, self.b.moveaxis(right, -1, -2)), 2**20

    def window(self, x):
        spatial = self.concrete(x)[2:]
        if self.pick(0, 1):
            return [3] * len(spatial), {"low": [1] * len(spatial), "high": [1] * len(spatial)}
        low, high = ([self.pick(0, 0, 1, 2) for _ in spatial] for _ in range(2))
        strides, dilations = ([self.pick(1, 1, 2, 3) for _ in spatial] for _ in range(2))
        room = [(n + a + b - 1) // d + 1 for n, a, b, d in zip(spatial, low, high, dilations)]
        sizes = [min(self.pick(1, 2, 3), most) for most in room]
        return sizes, {"strides": strides, "dilations": dilations, "low": low, "high": high}

    def is_image(self, x):
        return len(shape_of(x)) > 2 and 0 not in self.concrete(x)[1:]

    def conv(self, x):
        if not self.is_image(x) or (channels := shape_of(x)[1].const) is None:
            return self.matmul(x)
        groups = self.pick(1, 1, 1, channels, 2 - channels % 2)
        outputs = channels if groups == channels > 1 else self.pick(channels, channels, 6, 40, 72)
        sizes, options = self.window(x)
        w = self.operand([outputs, channels // groups, *sizes])
        return self.b.conv(self.small(x), w, groups=groups, **options), 2**18

    def pool(self, x):
        if self.is_image(x):
            sizes, options = self.window(x)
            return self.b.pool(
                self.pick(hlir.ReduceMaxOp, hlir.SumOp), self.small(x), sizes, **options
            ), 2**11

    def add(self, x):
        y = self.other(x)
        if (bound := self.bounds[x] + self.bounds[y]) < 2**22:
            return self.b.apply(self.pick(hlir.AddOp, hlir.SubOp, hlir.MaxOp), x, y), bound

    def bias(self, x):
        bias = self.operand([self.pick(1, n) for n in shape_of(x)])
        return self.b.apply(hlir.AddOp, x, bias), self.bounds[x] + 2

    def relu(self, x):
        return self.b.apply(hlir.MaxOp, self.b.apply(hlir.NegOp, x), 0), None

    def norm(self, x):
        axis = self.pick(1, 1, len(shape_of(x)) - 1, self.axis(x))
        if self.dtype.kind == "f" and (count := shape_of(x)[axis].const) and self.bounds[x] < 2**20:
            statistics = [self.operand([count]) for _ in range(3)]
            variance = self.b.constant(self.rng.choice([0, 0.75], count), self.dtype)
            return self.b.emit(hlir.BatchNormOp([x, *statistics, variance], axis, 0.25)), 2**21

    def move(self, x):
        shape, axis = shape_of(x), self.axis(x)
        if self.pick(0, 1):
            return self.b.transpose(x, list(map(int, self.rng.permutation(len(shape))))), None
        if len(shape) > 2 and self.pick(0, 1):
            return self.b.reshape(
                x, [*shape[:axis], product(shape[axis : axis + 2]), *shape[axis + 2 :]]
            ), None
        if len(shape) < 5:
            parts = 2 if shape[axis] % 2 == 0 else 1
            return self.b.reshape(x, [*shape[:axis], parts, shape[axis] // parts, *shape[axis + 1 :]]), None

    def cut(self, x):
        bounds = self.pick(
            (1, None, 1), (None, -1, 1), (None, None, 2), (None, None, -1), (0, 1, 1), (2, 5, 1)
        )
        return self.b.slice(x, self.axis(x), *bounds), None

    def pad(self, x):
        low, high = ([self.pick(0, 0, 1, 3) for _ in shape_of(x)] for _ in range(2))
        return self.b.pad(x, low, high, fill=self.pick(0, 2)), None

    def join(self, x):
        y = self.other(x)
        return self.b.concat([x, y], self.axis(x)), max(self.bounds[x], self.bounds[y])

    def gather(self, x):
        axis = self.axis(x)
        if count := self.concrete(x)[axis]:
            indices = self.b.constant(self.rng.integers(-count, count, self.pick(1, 5, 19)), DType.i64)
            return self.b.take(x, indices, axis), None

    def fold(self, x):
        if 0 not in self.concrete(x):
            op = self.pick(hlir.ReduceMaxOp, hlir.SumOp, hlir.ArgMaxOp)
            y = self.b.cast(self.b.reduce(op, self.small(x), self.axis(x), keepdims=True), self.dtype)
            return self.b.apply(hlir.SubOp, self.small(x), y) if self.pick(0, 1) else y, 2**18

    def cast(self, x):
        return self.b.cast(
            self.b.cast(self.small(x), self.pick(DType.i8, DType.f16, DType.f64)), self.dtype
        ), MOST

    def order(self, x):
        if self.pick(0, 1):
            return self.b.sort(x, self.axis(x))[0], None
        return self.b.scan(hlir.ReduceMaxOp, x, self.axis(x), reverse=self.pick(False, True)), None


def check(seed):
    network = Network(seed)
    module, options = network.module, network.pick(*OPTIONS)
    arrays = (network.rng.integers(-2, 3, network.concrete(x)) for x in network.block.args)
    inputs = [against_the_fence(x.astype(network.dtype.numpy), seed % 4) for x in arrays]
    expected = cinn.compile(module, target="reference")(*inputs)
    if not options:
        set_target(module, network.pick(*MACHINES))
    program = cinn.compile(module, **options)
    programs = [program]
    if (stage := network.pick(*[None] * 9, "fused", "sched", "loop")) is not None:
        programs.append(cinn.compile(parse_module(program.ir(stage), "resumed.mlir"), **options))
    for each in programs:
        np.testing.assert_equal(each(*inputs), expected, f"seed {seed}")
