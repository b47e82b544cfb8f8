"""Random programs of views and writes, whose results and arguments must be NumPy's."""

import math
import random
import warnings

import numpy as np

import cinn_xdsl as cinn

_MEMORY = 160


def arguments(seed):
    """Three arrays with any strides, which may overlap, and the memory behind them."""
    rng = random.Random(seed)
    dtype = rng.choice([np.int64, np.int32, np.float64])
    memories = [np.random.default_rng(seed + n).integers(-9, 10, _MEMORY).astype(dtype) for n in range(3)]
    arrays = []
    for own in memories:
        shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
        start = rng.randint(0, 6)
        memory = memories[0] if rng.random() < 0.2 else own
        array = memory[start : start + math.prod(shape) * 2].reshape(*shape[:-1], -1)
        layouts = [array[..., ::2], array[..., : shape[-1]][::-1], array.T, array, array, array]
        arrays.append(arrays[0] if arrays and rng.random() < 0.08 else rng.choice(layouts))
    return arrays, memories


class _Writer:
    """Runs each statement as it writes it, and keeps those that NumPy accepts."""

    def __init__(self, seed):
        self.rng, self.lines = random.Random(seed), []
        self.names = {"np": np, **dict(zip("abc", arguments(seed)[0])), "k": 1}
        self.arrays = list("abc")

    def add(self):
        rng, name = self.rng, self.rng.choice(self.arrays)
        makes = rng.random() < 0.5
        target = f"v{len(self.arrays)}"
        line = f"{target} = {self.new(name)}" if makes else self.write(name)
        # A statement that fails may already have written.
        trial = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in self.names.items()}
        try:
            exec(line, trial)
            if makes and not (isinstance(trial[target], np.ndarray) and 0 < trial[target].size < 300):
                return
            exec(line, self.names)
        except (ValueError, IndexError, TypeError):
            return
        self.lines.append(line)
        self.arrays += [target] * makes

    def shape(self, text):
        try:
            return np.shape(eval(text, self.names))
        except (ValueError, IndexError):
            return ()

    def slice(self, n):
        start, stop = (self.rng.choice(["", "", self.rng.randint(-n - 1, n + 1)]) for _ in range(2))
        return f"{start}:{stop}:{self.rng.choice(['', '', '', 2, -1, -2])}"

    def basic(self, shape):
        rng, items = self.rng, []
        for n in shape[: rng.randint(0, len(shape))]:
            items += ["None"] * (rng.random() < 0.1)
            items.append(rng.choice([str(rng.randrange(-n, n)), "k", ":", self.slice(n), self.slice(n)]))
        return ", ".join(["...", *items] if not items or rng.random() < 0.15 else items)

    def advanced(self, name):
        rng, shape, count = self.rng, self.shape(name), self.rng.randint(1, 4)
        items = []
        for n in shape[: rng.randint(1, max(len(shape), 1))]:
            listed = [rng.randrange(-n, n) for _ in range(count)]
            computed = f"({rng.choice(self.arrays)}.flatten()[:1].astype(int) + np.arange({count})) % {n}"
            column = f"np.array({listed})[:, None]"
            items.append(rng.choice([str(listed), computed, column, ":", self.slice(n), str(listed[0])]))
        return ", ".join(items or ["..."])

    def mask(self, name):
        rank, bound = len(self.shape(name)), self.rng.randint(-3, 3)
        keys = [f"{name} > {bound}", f"np.nonzero({name} < {bound})"]
        if rank > 1:
            keys += [f"{name}[..., 0] > {bound}", f":, {name}[0] > {bound}", f"{name}[..., 0] > {bound}, -1"]
            keys += [f"0, ..., {name}{'[0]' * (rank - 1)} < {bound}"]
        return self.rng.choice(keys)

    def new(self, x):
        rng, shape = self.rng, self.shape(x)
        size, order = math.prod(shape), rng.sample(range(len(shape)), len(shape))
        rows = rng.choice([n for n in range(1, size + 1) if size % n == 0])
        views = [f"{x}[{self.basic(shape)}]"] * 6 + [
            *(f"{x}.T", f"{x}.transpose({order})", f"np.flip({x})", f"np.squeeze({x})", f"{x}.view()"),
            *(f"{x}.reshape({rows}, -1)", f"{x}.reshape(-1)", f"{x}.reshape(-1, {rows}, order='F')"),
            *(f"{x}.ravel()", f"np.ascontiguousarray({x})", f"np.asfortranarray({x})", f"np.asarray({x})"),
            f"np.array_split({x}, 2, -1)[{rng.randint(0, 1)}]",
        ]
        copies = [
            *(f"{x} + 1", f"{x} - {self.operand(shape)}", f"{x}.copy()", f"np.copy({x})", f"{x}.flatten()"),
            *(f"np.zeros_like({x})", f"np.ones({shape}, {x}.dtype)", f"{x}[{self.advanced(x)}]"),
            *(f"{x}.astype({x}.dtype)", f"np.where({x} > 0, {x}, 2)", f"{x}.max(-1, keepdims=True)"),
            f"{x} + {x}[{self.mask(x)}].sum().astype({x}.dtype)",
        ]
        return rng.choice(views if rng.random() < 0.65 else copies)

    def operand(self, shape):
        """Mostly another view of the same shape, so that reads and writes overlap."""
        for _ in range(30):
            name = self.rng.choice(self.arrays)
            text = self.rng.choice([name, f"{name}.T", f"{name}[{self.basic(self.shape(name))}]"])
            if (found := self.shape(text)) and found == shape[len(shape) - len(found) :]:
                return text
        if shape and self.rng.random() < 0.7:
            return f"np.arange({math.prod(shape)}, dtype=np.int32).reshape({shape})"
        return str(self.rng.randint(-5, 5))

    def write(self, x):
        rng, shape = self.rng, self.shape(x)
        basic, advanced, mask = self.basic(shape), self.advanced(x), self.mask(x)
        whole, sign = self.operand(shape), rng.choice(["", "", "+", "-"])
        part, picked = (self.operand(self.shape(f"{x}[{key}]")) for key in (basic, advanced))
        # Each `+` makes a copy. Older versions of NumPy do not where an index array's update overlaps.
        at = rng.choice(["add", "subtract", "maximum", "minimum"])
        return rng.choice(
            [f"{x}[{basic}] {sign}= {part}"] * 5
            + [f"{x}[{advanced}] {sign}= +{picked}", f"{x}[{mask}] {sign}= {rng.randint(-5, 5)}"] * 2
            + [
                *(f"{x} += {whole}", f"np.subtract({whole}, {x}, out={x})", f"{x}.fill({rng.randint(0, 5)})"),
                f"np.negative(+{whole}, out={x}, where={x} > 0)",
                f"{x}[{mask}] = {x}[{mask}] * 2 - 1",
                f"np.{at}.at({x}, np.s_[{advanced}], +{picked})",
                f"np.copyto({x}, +{whole}, where={x} < 0)",
                f"np.cumsum({x} % 3, axis=-1, out={x})",
                f"{x}.sort({rng.randint(-1, 0)})",
                f"{x}.flat[{self.slice(math.prod(shape))}] = [1, 2, 3]",
                f"np.put({x}, [0, -1], [7, 8])",
                f"np.fill_diagonal({x}, {rng.choice(['6', '[4, 5]'])})",
            ]
        )


def program(seed):
    writer, length = _Writer(seed), random.Random(seed).randint(3, 14)
    while len(writer.lines) < length:
        writer.add()
    returned = writer.rng.sample(writer.arrays, min(3, len(writer.arrays)))
    return "\n    ".join(["def function(a, b, c, k):", *writer.lines, f"return {', '.join(returned)}"])


def check(seed, target):
    """False if it is refused because NumPy's memory order is unknown."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        source, names = program(seed), {"np": np}
    exec(source, names)
    jitted = cinn.jit(names["function"], target=target)
    (ours, our_memory), (theirs, their_memory) = arguments(seed), arguments(seed)
    # The second call takes the fast path, and starts from what the first wrote.
    for _ in range(2):
        expected = names["function"](*theirs, 1)
        try:
            found = jitted(*ours, 1)
        except cinn.CinnError as error:
            assert "how NumPy lays out" in error.message, f"seed {seed}: {error}\n{source}"
            return False
        for one, other in zip([*found, *our_memory], [*expected, *their_memory], strict=True):
            np.testing.assert_array_equal(one, other, f"seed {seed}\n{source}", strict=True)
    return True
