"""Random DSL programs, each run compiled and element by element in NumPy.

Values stay small integers, so results must be equal in any order of summing.
"""

import itertools
import operator
import random
from dataclasses import replace

import gpus
import numpy as np
from xdsl.context import Context

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.analysis.verification import verify_module
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.passes.sched_split_kernels import SchedSplitKernels

COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne


class Outside(Exception):
    """The reference has read outside an array."""


class Symbolic:
    """A formula is a function of one of these two, and of its indices."""

    minimum, maximum = staticmethod(lang.minimum), staticmethod(lang.maximum)

    def __init__(self, tensors, sizes):
        self.tensors, self.sizes = tensors, sizes

    def load(self, name, index):
        return self.tensors[name][index]

    def where(self, condition, a, b):
        return lang.where(condition, a(), b())

    def cast(self, value, dtype):
        return lang.cast(value, dtype)

    def reduce(self, kind, name, start, stop, body, mask, dtype):
        r = lang.reduce_axis(name, start, stop)
        return getattr(lang, kind)(body(r), r, where=mask(r))


class Concrete(Symbolic):
    minimum, maximum = min, max

    def load(self, name, index):
        if not all(0 <= i < extent for i, extent in zip(index, self.tensors[name].shape)):
            raise Outside
        return self.tensors[name][index]

    def where(self, condition, a, b):
        return a() if condition else b()

    def cast(self, value, dtype):
        return dtype(value)

    def reduce(self, kind, name, start, stop, body, mask, dtype):
        points = [r for r in range(start, stop) if mask(r)]
        values = np.array([body(r) for r in points], dtype)
        if kind.startswith("arg"):
            return points[getattr(values, kind)()] if points else -1
        return getattr(values, kind)(**{"min": {"initial": 99}, "max": {"initial": -99}}.get(kind, {}))


class Generator:
    """`around` has the name of the size that bounds each index in scope."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.sizes = {"m": rng.choice([1, 3, 9, 19]), "n": rng.choice([2, 5, 11, 21])}
        self.symbolic = {size for size in self.sizes if rng.random() < 0.3}
        self.dtype = rng.choice([np.float32, np.float32, np.float64, np.int64])
        self.is_careless = rng.random() < 0.2
        self.inputs = {"A": ("m", "n"), "B": rng.choice([("n",), ("n", "m"), ("n", "n"), ()])}
        self.shapes, self.stages, self.axes = dict(self.inputs), {}, itertools.count()
        for name in "STUV"[: rng.randint(1, 4)]:
            shape = rng.choice([("m", "n")] * 4 + [("m",), ("m",), ("n",), ("n", "m"), (), ("m", "n", "m")])
            domain = self.condition(shape) if shape and rng.random() < 0.2 else None
            self.stages[name] = self.value(shape, 3, 2 if len(shape) < 2 else 4 - len(shape) - 1), domain
            self.shapes[name] = shape
        self.outputs = [*(other for other in self.stages if other != name and rng.random() < 0.3), name]

    def affine(self, around):
        rng = self.random
        factors, offset = [rng.choice([0, 0, 1, 1, -1, 2]) for _ in around], rng.randint(-2, 2)
        return lambda d, at: sum(factor * i for factor, i in zip(factors, at)) + offset

    def condition(self, around, depth=1):
        rng = self.random
        if depth and rng.random() < 0.4:
            a, b = self.condition(around, 0), self.condition(around, 0)
            join = rng.choice([operator.and_, operator.and_, operator.or_])
            return lambda d, at: join(a(d, at), b(d, at))
        other, compare, last = self.affine(around[:-1]), rng.choice(COMPARISONS), len(around) - 1
        modulus = rng.choice([None] * 5 + [2, 3])
        return lambda d, at: compare(at[last] % modulus if modulus else at[last], other(d, at))

    def position(self, around, size):
        """An index, and whether it needs a guard."""
        rng = self.random
        fitting = [axis for axis, bound in enumerate(around) if bound == size]
        if fitting and rng.random() < 0.75:
            axis = rng.choice([fitting[-1], *fitting])
            if rng.random() < 0.1:
                return (lambda d, at: d.sizes[size] - 1 - at[axis]), False
            return (lambda d, at: at[axis]), False
        raw = self.affine(around)
        choices = [
            (raw, True),
            (lambda d, at: raw(d, at) // 2, True),
            (lambda d, at: d.minimum(d.maximum(raw(d, at), 0), d.sizes[size] - 1), False),
            (lambda d, at: raw(d, at) % d.sizes[size], False),
        ]
        return rng.choice(choices)

    def load(self, around):
        name = self.random.choice([*self.shapes, *list(self.shapes)[-2:]])
        positions = [self.position(around, size) for size in self.shapes[name]]
        slack = int(self.is_careless and self.random.random() < 0.3)

        def read(d, at):
            index, inside = tuple(position(d, at) for position, _ in positions), True
            for i, (_, is_wild), size in zip(index, positions, self.shapes[name]):
                inside = inside & (i >= 0) & (i < d.sizes[size] + slack) if is_wild else inside
            if inside is True or inside is False:
                return d.load(name, index) if inside else d.cast(1, self.dtype)
            return d.where(inside, lambda: d.load(name, index), lambda: d.cast(1, self.dtype))

        return read

    def value(self, around, depth, reductions):
        rng, dtype = self.random, self.dtype
        kind = rng.choice(["load", "join", "join", "where", "reduce", "reduce", "index"]) if depth else "load"
        if kind == "reduce" and reductions:
            return self.reduction(around, depth, reductions)
        if kind == "load" or (kind != "join" and not around):
            return self.load(around)
        a, b = (self.value(around, depth - 1, reductions) for _ in range(2))
        if kind == "index":
            index = self.affine(around)
            return lambda d, at: a(d, at) + d.cast(index(d, at), dtype)
        if kind != "where":
            join = rng.choice([np.add, np.subtract, np.maximum, lambda x, y: x * y % 7])
            return lambda d, at: join(a(d, at), b(d, at))
        condition = self.condition(around)
        if rng.random() < 0.3:
            tested = self.load(around)
            return lambda d, at: d.where(tested(d, at) > 0, lambda: a(d, at), lambda: b(d, at))
        return lambda d, at: d.where(condition(d, at), lambda: a(d, at), lambda: b(d, at))

    def reduction(self, around, depth, reductions):
        rng, name = self.random, f"r{next(self.axes)}"
        kind, size = rng.choice(["sum", "sum", "sum", "max", "min", "argmax", "any"]), rng.choice("mnn")
        body = self.value((*around, size), depth - 1, reductions - 1)
        is_masked = rng.random() < 0.3
        mask = self.condition((*around, size)) if is_masked else lambda d, at: True
        fitting = [axis for axis, bound in enumerate(around) if bound == size]
        form = rng.choice(["whole", "whole", "lower", "upper", "band"]) if fitting else "whole"

        def reduce(d, at):
            start = at[fitting[0]] if form in ("upper", "band") else 0
            stop = at[fitting[0]] if form == "lower" else d.sizes[size]
            stop = d.minimum(start + 3, stop) if form == "band" else stop
            parts = (lambda r, part=part: part(d, (*at, r)) for part in (body, mask))
            result = d.cast(d.reduce(kind, name, start, stop, *parts, self.dtype), self.dtype)
            return np.clip(result, -9, 9) if kind in ("min", "max") else result % 11

        return reduce

    def lower(self):
        sizes = {size: size if size in self.symbolic else value for size, value in self.sizes.items()}
        tensors = {
            name: lang.placeholder(name, [sizes[size] for size in shape], self.dtype)
            for name, shape in self.inputs.items()
        }
        d = Symbolic(tensors, dict(zip("mn", tensors["A"].shape)))
        for name, (formula, domain) in self.stages.items():
            tensors[name] = lang.compute(
                name,
                [d.sizes[size] for size in self.shapes[name]],
                lambda *at, formula=formula: formula(d, at),
                where=domain and (lambda *at, domain=domain: domain(d, at)),
                otherwise=-3,
            )
        inputs, outputs = ([tensors[name] for name in names] for names in (self.inputs, self.outputs))
        return lang.lower(inputs, outputs, require=[size >= 1 for size in d.sizes.values()])

    def reference(self, feed):
        """Lazily, since a stage that no output needs is not checked."""
        generator = self

        class Tensors(dict):
            def __missing__(self, name):
                formula, domain = generator.stages[name]
                result = np.empty([d.sizes[size] for size in generator.shapes[name]], generator.dtype)
                for at in np.ndindex(result.shape):
                    result[at] = formula(d, at) if domain is None or domain(d, at) else -3
                return self.setdefault(name, result)

        d = Concrete(Tensors(feed), self.sizes)
        return {name: d.tensors[name] for name in self.outputs}


def check(seed, target="cpu"):
    """Whether the program was accepted. It must be right if it was, and careless if it was not."""
    generator, rng = Generator(seed), np.random.default_rng(seed)
    feed = {
        name: rng.integers(-4, 5, [generator.sizes[size] for size in shape]).astype(generator.dtype)
        for name, shape in generator.inputs.items()
    }
    try:
        module = generator.lower()
    except IndexError as error:
        assert generator.is_careless and "may read outside" in str(error), error
        return False
    expected = generator.reference(feed)
    # With small tasks, these small arrays are cut into kernels, tasks and chunks as large ones are.
    if seed % 3:
        cramped = replace(Target.host(), min_bytes_per_task=64, max_additions=4)
        set_target(module, gpus.gpu(**gpus.CRAMPED) if "cuda" in target else cramped)
    SchedSplitKernels().apply(Context(), split := module.clone())
    verify_module(split)
    results = cinn.compile(module, target=target).run(feed)
    for name, array in expected.items():
        np.testing.assert_array_equal(results[name], array, err_msg=f"{name}, seed {seed}", strict=True)
    return True
