"""Random Python loops, whose traces must give the same bits before and after `hlir-roll-loops`."""

import random

import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes.hlir_roll_loops import HlirRollLoops

SIZE, ROWS = 6, 128
ARRAYS = "abc"

# Each keeps its values small, and rounds alike in NumPy and in a kernel.
STATEMENTS = [
    "{u} = {v} * 0.5 + np.roll({w}, 1) * 0.25",
    "{u} = np.roll({u}, -1) * 0.5 + {i} * 0.125",
    "{u} = np.minimum({v}, {w} + 0.5 ** ({i} % 7))",
    "{u} = {v} / (1 + abs({w}).max())",
    "{u} = {u} * 0.5 + table[{i}]",
    "{u} = {u} * 0.5 + table[{i} + {j}]",
    "{u} = {u} * 0.5 + table[-1 - 2 * {j}] * ({i} - {j})",
    "{u} = {u} * 0.5 + table[{i} % 3]",
    "{u} = {u} * 0.5 + np.array([{i}, 1, 2, {j}, 4, 5.0])",
    "{u} = {u} * 0.5 + table[{i} * {i} % 101, ::-1]",
    "{u}[:3] = table[{i} ** 3 % 89 + {j} % 30, {j} * {j} % 11 % 3 :][:3]",
    "out[{i} ** 3 % 97 :][:4:2] += {u}",
    "{u} = {v}[order]",
    "{u} = {v}.copy()",
    "{u}, {v} = {v}, {u}",
    "{u}, {v}, {w} = {v} * 0.5 - {w} * 0.25, {u}, {v}",
    "{u}[1:-1] = ({v}[2:] + {v}[:-2]) * 0.5",
    "{u}[{i} % 6] = {v}[0]",
    "{u} *= 0.75",
    "out[{i}] = {u}",
    "out[{i} + 1] = out[{i}] * 0.5 + {u}",
    "out[{i}, {j} % 6] = s",
    "s = s * 0.5 + {u}.max()",
    "s = {u}[1] - s * 0.25",
    "numbers.append(s)",
    "numbers.append({u}.min())",
    "frames.append({u}.copy())",
    "kept = {u}.copy()",
    "{u} = {u} * 0.5 + kept",
    "{u} = {u} * 0.5 + frames[-1 - {i} % len(frames)]",
]
CONDITIONS = ["{i} == 0", "{i} > 1", "{i} == 11", "{i} < 17", "{i} % 2", "{i} % 5 == 0", "{i} % 18 == 3"]
RESULTS = [
    *("a", "b", "c", "s", "out", "kept", "np.array(numbers)", "np.array(numbers[::-2], np.float32)"),
    *(
        "numbers[-3:]",
        "sum(numbers)",
        "np.stack(frames, 1)",
        "np.concatenate(frames)",
        "frames[len(frames) // 2]",
    ),
]


def _lines(rng, indices, budget):
    def filled(text):
        u, v, w = rng.sample(ARRAYS, 3)
        return text.format(u=u, v=v, w=w, i=rng.choice(indices), j=rng.choice(indices))

    for _ in range(rng.randint(1, 4)):
        roll = rng.random()
        if len(indices) == 1 or (roll < 0.2 and budget >= 16):
            index, count = f"i{len(indices)}", min(rng.choice([3, 5, 16, 17, 20, 24, 40, 60]), budget)
            yield f"for {index} in range({count}):"
            yield from (f"    {line}" for line in _lines(rng, [*indices, index, index], budget // count))
        elif roll > 0.88:
            yield f"if {filled(rng.choice(CONDITIONS))}: {filled(rng.choice(STATEMENTS))}"
        else:
            yield filled(rng.choice(STATEMENTS))


def source_of(seed, budget):
    rng = random.Random(seed)
    start = [
        "a, b, c, s = x + 1, x * 2, x.copy(), x[0]",
        "out, kept = table * 0, x",
        "numbers, frames = [s], [x]",
    ]
    lines = [*start, *_lines(rng, ["0"], budget), f"return {', '.join(rng.sample(RESULTS, 6))}"]
    return "\n    ".join(["def program(x, table, order):", *lines])


def check(seed, target="reference", budget=400):
    """Returns how many loops were made."""
    source, names, rng = source_of(seed, budget), {"np": np}, np.random.default_rng(seed)
    exec(compile(source, f"program_{seed}.py", "exec"), names)
    args = rng.normal(size=SIZE), rng.normal(size=(ROWS, SIZE)), rng.permutation(SIZE)
    table = cinn.Spec(("n", SIZE), np.float64) if seed % 3 == 0 else args[1]
    module = cinn.jit(names["program"]).trace(args[0], table, args[2])
    expected = cinn.compile(module, target="reference")(*args)
    HlirRollLoops().apply(None, module)
    verify_program(module)
    for found, wanted in zip(cinn.compile(module, target=target)(*args), expected, strict=True):
        assert (found.shape, found.tobytes()) == (wanted.shape, wanted.tobytes()), f"seed {seed}:\n{source}"
    return sum(isinstance(op, hlir.ForOp) for op in module.walk())
