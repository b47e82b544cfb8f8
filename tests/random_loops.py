"""Random programs of nested loops, checked against the reference. They are of integers, and so exact."""

import random

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, shape_of

ROWS = 3


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.length = self.random.choice([Expr.of("n"), Expr.of("n"), Expr.of(5), Expr.of(600)])
        self.shapes = [(), (self.length,), (Expr.of(ROWS), self.length)]

    def module(self):
        body = Block(arg_types=[hlir.TensorType.of(DType.i64, shape) for shape in [*self.shapes, ["m"]]])
        values = list(body.args[:-1])
        self.fill(body, values, [], 2, must_loop=True)
        results = [self.recent(values) for _ in range(self.random.randint(1, 2))]
        results += [v for v in values if isinstance(v.owner, hlir.LoopOp) and not v.index % 2]
        body.add_op(ReturnOp(*results))
        return ModuleOp([FuncOp("main", (body.arg_types, [value.type for value in results]), Region(body))])

    def inputs(self, sizes):
        numbers = np.random.default_rng(self.random.randrange(1000))
        shapes = [[extent.evaluate(sizes) for extent in shape] for shape in self.shapes]
        return [np.asarray(numbers.integers(-99, 99, shape)) for shape in [*shapes, sizes["m"]]]

    def recent(self, values, shape=None):
        fitting = [value for value in values if shape is None or shape_of(value) == shape]
        return self.random.choice(fitting[-3:] if self.random.random() < 0.6 else fitting)

    def fill(self, block, values, variables, depth, must_loop=False):
        b, count = Builder(block.add_op), self.random.randint(2, 5)
        for step in range(count):
            if depth and (self.random.random() < 0.2 or (must_loop and step == count - 2)):
                values += self.loop(b, values, variables, depth - 1)
            else:
                values.append(self.value(b, values, variables))

    def value(self, b, values, variables):
        scalar, row, matrix = (self.recent(values, shape) for shape in self.shapes)
        one, other = self.recent(values), self.recent(values)
        position = sum(map(Expr.of, variables), Expr.of(self.random.randrange(ROWS)))
        starts, shape = [position % ROWS, 0], self.shapes[1]

        def rows():
            return b.apply(hlir.ModOp, self.recent(values, self.shapes[2]), ROWS)

        makers = [
            lambda: b.apply(hlir.AddOp, one, other),
            lambda: b.apply(hlir.XorOp, b.apply(hlir.MulOp, one, 3), other),
            lambda: b.apply(hlir.SubOp, one, b.extent(position)),
            lambda: b.apply(hlir.AddOp, b.iota(self.length), scalar),
            lambda: b.constant(7, DType.i64, self.random.choice(self.shapes)),
            lambda: b.apply(hlir.MulOp, b.constant([[2], [3], [5]], DType.i64), row),
            lambda: b.emit(hlir.SumOp(row, [0])),
            lambda: b.emit(hlir.SumOp(matrix, [0])),
            lambda: b.emit(hlir.ScanOp("add", row, 0)),
            lambda: b.emit(hlir.SliceOp(row, [self.length - 1], [-1], shape)),
            lambda: b.reshape(b.emit(hlir.SliceOp(matrix, starts, [1, 1], [1, *shape])), shape),
            *[lambda: b.emit(hlir.UpdateSliceOp(matrix, b.reshape(row, [1, *shape]), starts, [1, 1]))] * 2,
            lambda: b.emit(hlir.GatherOp(matrix, rows(), 0)),
            lambda: b.emit(hlir.ScatterOp(matrix, rows(), self.recent(values, self.shapes[2]), 0, "add")),
        ]
        return self.random.choice(makers)()

    def loop(self, b, values, variables, depth):
        carried = [self.recent(values) for _ in range(self.random.randint(1, 5))]
        invariants = [self.recent(values, shape) for shape in self.shapes]
        counts = [*map(Expr.of, [2, 3, 4, "m", "m"] * 2 + [0, 1]), Expr.of("m") - 1, *map(Expr.of, variables)]
        count, is_while = self.random.choice(counts), self.random.random() < 0.35
        own = [b.apply(hlir.GreaterOp, b.extent(count), 0), b.extent(count)] if is_while else []
        body = Block(arg_types=[value.type for value in (*own, *carried, *invariants)])
        inner, variable = list(body.args[len(own) :]), "ijk"[len(variables)]
        self.random.shuffle(inner)
        self.fill(body, inner, variables + [variable] * (not is_while), depth)
        nexts = [self.recent(inner, shape_of(value)) for value in carried]
        # The first one depends on its old value and on the end of the body, so that little of that is dead.
        last, end = inner[-1], Builder(body.add_op)
        total = end.emit(hlir.SumOp(last, range(len(shape_of(last))))) if shape_of(last) else last
        nexts[0] = end.apply(hlir.AddOp, end.apply(hlir.MulOp, body.args[len(own)], 5), total)
        if len(nexts) > 1 and shape_of(nexts[-1]) == shape_of(nexts[0]) and self.random.random() < 0.2:
            nexts[-1] = nexts[0]
        if not is_while:
            body.add_op(hlir.YieldOp(*nexts))
            b.insert(op := hlir.ForOp(variable, count, carried, invariants, body))
            return op.results
        left = end.apply(hlir.SubOp, body.args[1], 1)
        body.add_op(hlir.YieldOp(end.apply(hlir.GreaterOp, left, 0), left, *nexts))
        b.insert(op := hlir.WhileOp(own + carried, invariants, body))
        return op.results[2:]


def check(seed, target="cpu", **options):
    generator = Generator(seed)
    module = generator.module()
    reference = cinn.compile(module, target="reference")
    program = cinn.compile(module, target=target, **options)
    for sizes in ({"n": 7, "m": 3}, {"n": 33, "m": 0}, {"n": 0, "m": 1}, {"n": 2, "m": 4}):
        inputs = generator.inputs(sizes)
        before = [array.copy() for array in inputs]
        np.testing.assert_equal(program(*inputs), reference(*before), err_msg=f"seed {seed}, {sizes}")
        np.testing.assert_equal(inputs, before)
    return program
