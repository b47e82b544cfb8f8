"""Random chains of updates, scatters and loops that write back, checked exactly against the reference."""

import random

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import set_write_backs
from cinn_xdsl.frontends.builder import Builder

# Tiny, small, enough for several tasks, and symbolic. No extent is under `LEAST`.
SHAPES = [(8, 9), (700,), (21, 21), (9, 70), (130, 301), (40_000,), ("n",), ("n", 40), ("n", "m"), (8, 9, 10)]
LEAST, ARRAYS, INDICES = 8, 3, 5


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shape = tuple(map(Expr.of, self.random.choice(SHAPES)))
        self.written = self.random.sample(range(ARRAYS), self.random.randint(0, ARRAYS))

    def module(self):
        types = [hlir.TensorType.of(DType.i64, shape) for shape in [*[self.shape] * ARRAYS, [INDICES]]]
        body = Block(arg_types=types)
        arrays, history = self.fill(body, [])
        results = [arrays[at] for at in self.written]
        results += self.random.sample([*arrays, *arrays, *history], self.random.randint(not results, 2))
        body.add_op(ReturnOp(*results))
        function = FuncOp("main", (types, [value.type for value in results]), Region(body))
        set_write_backs(function, dict(enumerate(self.written)))
        return ModuleOp([function])

    def fill(self, block, variables):
        """The last state of each array, and all the states."""
        b, (*arrays, indices) = Builder(block.add_op), block.args
        history = list(arrays)
        for _ in range(self.random.randint(1, 3 if variables else 7)):
            if not variables and self.random.random() < 0.15:
                body = Block(arg_types=block.arg_types)
                body.add_op(hlir.YieldOp(*self.fill(body, [Expr.of("t")])[0]))
                b.insert(loop := hlir.ForOp("t", self.random.randint(0, 3), arrays, [indices], body))
                arrays = list(loop.results)
                history += arrays
                continue
            at = self.random.choice([0, 0, 1, 2])
            others = [arrays[at], self.random.choice(arrays), self.random.choice(history)]
            arrays[at] = self.written_to(b, arrays[at], others, indices, variables)
            history.append(arrays[at])
        return arrays, history

    def written_to(self, b, array, others, indices, variables):
        other, size = self.random.choice(others), hlir.type_of(array).size
        counts = [self.count(extent) for extent in self.shape]
        window = self.window(counts, variables)

        def read(source, window=None):
            return b.emit(hlir.SliceOp(source, *(window or self.window(counts, variables)), counts))

        def update(value):
            return b.emit(hlir.UpdateSliceOp(array, value, *window))

        def scatter():
            values = b.emit(hlir.GatherOp(b.reshape(other, [size]), b.apply(hlir.NegOp, indices), 0))
            values = self.random.choice([values, b.constant(3, DType.i64, [INDICES])])
            combine = self.random.choice([None, "add"])
            return b.reshape(
                b.emit(hlir.ScatterOp(b.reshape(array, [size]), indices, values, 0, combine)), self.shape
            )

        def total(value):
            return b.emit(hlir.SumOp(value, range(len(self.shape))))

        makers = [
            lambda: update(b.constant(self.random.randrange(9), DType.i64, counts)),
            lambda: update(read(other)),
            lambda: update(b.apply(hlir.AddOp, read(array, window), read(other))),
            lambda: update(b.apply(hlir.MulOp, read(other, window), 3)),
            lambda: update(b.apply(hlir.SubOp, read(array, window), total(read(other)))),
            lambda: b.apply(hlir.XorOp, array, b.apply(hlir.MulOp, other, 5)),
            lambda: b.apply(hlir.AddOp, array, self.random.choice([total(other), total(read(other))])),
            lambda: b.apply(hlir.SubOp, other, b.emit(hlir.SumOp(array, [0]))),
            lambda: self.random.choice([other, b.constant(0, DType.i64, self.shape)]),
            scatter,
        ]
        return self.random.choices(makers, [2, 3, 3, 2, 1, 2, 1, 1, 1, 2])[0]()

    def count(self, extent):
        return Expr.of(self.random.choice([1, 1, 3, extent, extent, extent - 1, extent - 2, extent // 2]))

    def window(self, counts, variables):
        starts, steps = [], []
        for extent, count in zip(self.shape, counts):
            stride = self.random.choice([1, 2]) if count in (1, 3, extent // 2) else 1
            spare = extent - 1 - (count - 1) * stride
            least = spare.evaluate(dict.fromkeys("nm", LEAST))
            low = self.random.choice([Expr.of(0), Expr.of(min(least, 1)), spare, *variables * (least > 1)])
            is_reversed = self.random.random() < 0.15
            starts.append(low + (count - 1) * stride * is_reversed)
            steps.append(-stride if is_reversed else stride)
        return starts, steps


def check(seed, target="cpu", **options):
    generator = Generator(seed)
    module = generator.module()
    reference = cinn.compile(module, target="reference")
    program = cinn.compile(module, target=target, **options)
    numbers = np.random.default_rng(seed)
    for sizes in ({"n": LEAST, "m": 11}, {"n": 301, "m": 130}):
        shape = [extent.evaluate(sizes) for extent in generator.shape]
        ours = [*numbers.integers(-99, 99, (ARRAYS, *shape)), numbers.integers(-7, 8, INDICES)]
        theirs = [array.copy() for array in ours]
        np.testing.assert_equal(program(*ours), reference(*theirs), err_msg=f"seed {seed}, {sizes}")
        np.testing.assert_equal(ours, theirs, err_msg=f"seed {seed}, {sizes}")
    return program
