"""Seeded random NumPy programs, each with a bound on how far a right answer can be from NumPy's."""

import random
import re
import warnings
from dataclasses import dataclass, replace

import gpus
import ml_dtypes
import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.pipelines import run_pipeline

DTYPES = (
    ["float32"] * 8
    + ["float64"] * 3
    + ["int32"] * 2
    + ["float16", "int64", "int8", "uint8", "uint16", "bool"]
)
EXTENTS = [
    1,
    2,
    2,
    3,
    3,
    4,
    5,
    6,
    7,
    8,
    8,
    9,
    12,
    13,
    16,
    17,
    24,
    31,
    32,
    33,
    40,
    64,
    65,
    101,
    128,
    300,
    1000,
]
MAX_SIZE = 300_000

# With limits this low, small arrays take the paths of huge ones: tasks, chunks, cascades and spills.
CRAMPED = {
    "min_bytes_per_task": 256,
    "tasks": 12,
    "min_tiles": 3,
    "min_tile_columns": 16,
    "near_cache_bytes": 256,
    "far_cache_bytes": 4096,
    "streaming_bytes": 1024,
    "min_aligned_row_bytes": 16,
    "stack_bytes": 1024,
    "max_additions": 4,
}


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    error: float = 0.0
    """0 if every right answer has the same bits as NumPy's."""

    @property
    def is_float(self):
        return self.array.dtype.kind == "f"

    @property
    def peak(self):
        return float(np.abs(self.array.astype(float)).max(initial=0))


class Graph:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.values, self.inputs, self.lines = [], [], []
        self.dtype = self.random.choice(DTYPES)
        while True:
            shape = [self.random.choice(EXTENTS) for _ in range(self.random.choice([1, 2, 2, 2, 3, 3, 4]))]
            if np.prod(shape) <= MAX_SIZE:
                break
        if self.random.random() < 0.02:
            shape[self.random.randrange(len(shape))] = 0
        self.new_input(shape)
        steps = (
            [self.unary] * 2 + [self.binary] * 5 + [self.reduce] * 4 + [self.normalise] * 2 + [self.view] * 4
        )
        for _ in range(self.random.randint(1, 12)):
            self.random.choice([*steps, self.join, self.gather, self.select])(self.pick())
        made = [value for value in self.values if value not in self.inputs] or self.values
        self.outputs = [made[-1], *self.random.sample(made, self.random.randint(0, min(3, len(made))))]

    @property
    def source(self):
        body = [*self.lines, f"return {', '.join(value.name for value in self.outputs)},"]
        return f"def graph({', '.join(value.name for value in self.inputs)}):\n" + "".join(
            f"    {s}\n" for s in body
        )

    def pick(self):
        return self.values[-1] if self.random.random() < 0.55 else self.random.choice(self.values)

    def new_input(self, shape, dtype=None, low=-4, high=5):
        dtype = dtype or (self.dtype if self.random.random() < 0.8 else self.random.choice(DTYPES))
        array = self.rng.integers(low, high, shape)
        value = Value(
            f"x{len(self.inputs)}", np.asarray(array > 0 if dtype == "bool" else array.astype(dtype))
        )
        self.inputs.append(value)
        self.values.append(value)
        return value

    def add(self, text, error=0.0, roundings=0):
        """Append a line, unless NumPy refuses it or its result is too large to judge."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                array = np.asarray(
                    eval(text, {"np": np, **{value.name: value.array for value in self.values}})
                )
        except (TypeError, ValueError, IndexError, OverflowError):
            return None
        value = Value(f"v{len(self.lines)}", array, error)
        if (
            array.size > 2 * MAX_SIZE
            or (value.is_float and not value.peak < 1e4)
            or (error and not value.is_float)
        ):
            return None
        if value.is_float and (error or roundings):
            value.error += (roundings + 1) * float(ml_dtypes.finfo(array.dtype).eps) * max(value.peak, 1e-3)
        self.lines.append(f"{value.name} = {text}")
        self.values.append(value)
        return value

    def partner(self, x):
        """Something that broadcasts against `x`."""

        def fits(other):
            pairs = zip(x.array.shape[::-1], other.array.shape[::-1])
            broadcasts = all(a == b or 1 in (a, b) for a, b in pairs)
            # NumPy computes the result before it is found to be too large.
            return broadcasts and np.broadcast(x.array, other.array).size <= 10**8

        if self.random.random() < 0.7:
            return self.random.choice([value for value in self.values if fits(value)])
        shape = [n if self.random.random() < 0.7 else 1 for n in x.array.shape]
        return self.new_input(shape[self.random.choice([0, 0, self.random.randint(0, len(shape))]) :])

    def unary(self, x):
        if self.random.random() < 0.4 and x.is_float:
            self.add(f"np.{self.random.choice(['tanh', 'sin', 'cos'])}({x.name})", x.error, roundings=6)
        elif x.error or self.random.random() < 0.5:
            self.add(
                self.random.choice(["-{}", "abs({})", "{} * 2 + 1", "np.maximum({}, 1)"]).format(x.name),
                2 * x.error,
            )
        elif (dtype := self.random.choice(DTYPES)).startswith("float") or not x.is_float:
            self.add(f"{x.name}.astype('{dtype}')")
        else:
            self.add(self.random.choice(["np.floor({} / 3)", "np.sqrt(abs({}))", "{} > 0"]).format(x.name))

    def binary(self, x):
        y = self.partner(x)
        forms = ["{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})"]
        if not x.error + y.error:
            forms += ["{} // {}", "{} % {}", "{} < {}", "{} / (abs({}) + 1)"]
        error = x.error * max(y.peak, 1) + y.error * max(x.peak, 1) + x.error * y.error
        self.add(self.random.choice(forms).format(x.name, y.name), error)

    def select(self, x):
        test, y = self.partner(x), self.partner(x)
        if not test.error:
            self.add(f"np.where({test.name} > 0, {x.name}, {y.name})", x.error + y.error)

    def reduce(self, x, keepdims=None):
        if not x.array.ndim:
            return None
        axes = tuple(
            sorted(
                self.random.sample(
                    range(x.array.ndim), self.random.choice([1, self.random.randint(1, x.array.ndim)])
                )
            )
        )
        keepdims = keepdims or self.random.random() < 0.4
        kinds = ["sum", "sum", "mean", "var", "max", "min"] + (
            [] if x.error else ["argmax", "argmin", "any", "all"]
        )
        kind, count = self.random.choice(kinds), int(np.prod([x.array.shape[axis] for axis in axes]))
        axis = axes if not kind.startswith("arg") else None if len(axes) > 1 else axes[0]
        text = f"{x.name}.{kind}(axis={axis}, keepdims={keepdims})"
        if kind not in ("sum", "mean", "var") or (kind == "sum" and not x.is_float):
            return self.add(text, x.error)
        if x.array.dtype == np.float16:
            # NumPy accumulates in f16 along outer axes.
            return self.add(
                text.replace(".", ".astype('float32').", 1),
                count * (x.error + 1e-5 * x.peak) * max(4 * x.peak, 1),
            )
        if kind == "sum" and not x.error and np.all(x.array == np.round(x.array)) and count * x.peak < 2**24:
            return self.add(text)
        # NumPy's own sums along outer axes are naive, so its error grows with the count.
        slack = (
            x.error + (8 + count**0.5) * float(np.finfo(x.array.dtype if x.is_float else float).eps) * x.peak
        )
        return self.add(
            text, slack * {"sum": count, "mean": 1, "var": 4 * x.peak + 4 * x.error}[kind] + 1e-30
        )

    def normalise(self, x):
        if (y := self.reduce(x, keepdims=True)) is not None:
            self.add(f"{x.name} - {y.name}", x.error + y.error)

    def view(self, x):
        choose, shape, rank = self.random.choice, x.array.shape, x.array.ndim
        if not rank:
            return
        axis = self.random.randrange(rank)
        factor = choose([f for f in (1, 2, 3, 4, 8) if shape[-1] % f == 0])
        cuts = [":", ":", ":", "1:", ":-1", "::2", "::-1", "1::3", "2:7", "-1::-2", "0", "-1", "None, :"]
        forms = [
            f".transpose({self.random.sample(range(rank), rank)})",
            ".T",
            ".ravel()",
            f".reshape({x.name}.shape[:-1] + (-1, {factor}))",
            f".reshape({x.name}.shape[:-2] + (-1,))",
            f".reshape({x.name}.shape[::-1])",
            f".repeat({choose([2, 3])}, axis={axis})",
            *[f"[{', '.join(choose(cuts) for _ in shape)}]"] * 3,
        ]
        self.add(x.name + choose(forms), x.error)

    def join(self, x):
        if not x.array.ndim:
            return
        choose, axis = self.random.choice, self.random.randrange(x.array.ndim)
        alike = [value for value in self.values if value.array.shape == x.array.shape]
        pieces = [x, *(choose(alike) for _ in range(choose([1, 1, 2, 4])))]
        names = ", ".join(piece.name for piece in pieces)
        widths = [(choose([0, 1, 3]), choose([0, 1, 9])) for _ in x.array.shape]
        forms = [
            f"np.concatenate([{names}], axis={axis})",
            f"np.stack([{names}], axis={choose([axis, -1])})",
            f"np.pad({x.name}, {widths}, constant_values=1)",
            f"np.roll({x.name}, {choose([1, -2, 8])}, axis={axis})",
            f"np.tile({x.name}, 2)",
        ]
        self.add(choose(forms), max(piece.error for piece in pieces))

    def gather(self, x):
        if not x.array.size or not x.array.ndim:
            return
        shape, axis = list(x.array.shape), self.random.randrange(x.array.ndim)
        extent, shape[axis] = shape[axis], self.random.choice([1, 3, 20])
        along = self.random.random() < 0.5
        indices = self.new_input(
            shape if along else [shape[axis]], self.random.choice(["int64", "int32"]), -extent, extent
        )
        self.add(
            f"np.{'take_along_axis' if along else 'take'}({x.name}, {indices.name}, axis={axis})", x.error
        )


def check(seed, thorough=False, target="cpu"):
    """Compile the graph of `seed` and compare. `thorough` verifies each pass and resumes from each stage.

    False if a symbolic extent made it refuse the arrays.
    """
    graph, names, on_gpu = Graph(seed), {"np": np}, "cuda" in target
    exec(graph.source, names)
    function, arrays = cinn.jit(names["graph"]), [value.array for value in graph.inputs]
    module, symbols = function.trace(*arrays), {}
    if seed % 4 == 3:
        symbols = {n: f"n{n}" for n in graph.inputs[0].array.shape if n != 1 and graph.random.random() < 0.7}
        try:
            module = function.trace(
                *(cinn.Spec([symbols.get(n, n) for n in a.shape], a.dtype) for a in arrays)
            )
        except cinn.CinnError as error:
            # Some graphs broadcast only because of what the extents happen to be.
            assert any(symbol in str(error) for symbol in symbols.values()) or "symbolic" in str(error)
    if on_gpu:
        set_target(module, gpus.gpu(**gpus.CRAMPED) if seed % 3 else gpus.gpu())
    elif seed % 3:
        set_target(module, replace(Target.host(), **CRAMPED))
    program = cinn.compile(module, target=target)
    try:
        results = gpus.in_every_order(program, *arrays) if on_gpu else program(*arrays)
    except cinn.CinnError as error:
        # A symbolic extent that turns out to be 1 does not stretch.
        assert any(symbol in str(error) for symbol in symbols.values()) and "broadcast" in str(error), error
        return False
    for value, found in zip(graph.outputs, results if isinstance(results, tuple) else [results], strict=True):
        message = (
            f"{value.name} of seed {seed}, on {[(a.shape, a.dtype.name) for a in arrays]}:\n{graph.source}"
        )
        assert (found.shape, found.dtype) == (value.array.shape, value.array.dtype), message
        if value.error:
            np.testing.assert_allclose(
                found.astype(float), value.array.astype(float), 0, 2 * value.error, err_msg=message
            )
        else:
            np.testing.assert_array_equal(found, value.array, err_msg=message)
    if on_gpu:
        gpus.assert_no_spills(program)
    if thorough:
        run_pipeline(module.clone(), verify=True)
        for stage in ("hlir", "fused", "sched", "loop"):
            resumed = cinn.compile(parse_module(program.ir(stage), stage), target=target)
            assert _code_of(resumed) == _code_of(program), stage
    return True


def _code_of(program):
    """C has the messages of its errors, and those of a resumed program name lines of the IR."""
    return re.sub(r'"\S+:\d+: (?=\w+Error: )', '"', program.source())
