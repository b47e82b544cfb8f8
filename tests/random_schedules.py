"""Random steps of `cinn.Schedule` on kernels."""

import random

import numpy as np
from every_iteration import is_legal
from random_scripts import TRACED, WRITTEN, assert_matches, written

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.analysis import loops
from cinn_xdsl.schedule.printing import buffer_names

# No factor divides these, or what a stencil leaves of them.
SHAPE, FACTORS = (13, 19), (4, 5, 8)


def matmul(x):
    n, m = x.shape
    r = lang.reduce_axis("r", m)
    product = lang.compute("C", (n, n), lambda i, j: lang.sum(x[i, r] * x[n - 1 - j, r], r))
    return lang.compute("D", (n, n), lambda i, j: lang.maximum(product[i, j], -1) + i)


def chain(x):
    n, m = x.shape
    scaled = lang.compute("A", (n, m), lambda i, j: x[i, j] * 2 + j)
    padded = lang.compute("P", (n, m + 2), lambda i, j: lang.where((j >= 1) & (j <= m), scaled[i, j - 1], 0))
    across = lang.compute("H", (n, m), lambda i, j: padded[i, j] - padded[i, j + 1] * padded[i, j + 2])
    down = lang.compute("V", (n - 2, m), lambda i, j: across[i, j] + across[i + 2, j])
    return lang.compute("T", (m, n - 2), lambda j, i: down[i, j] - 1)


def chain_in_numpy(x):
    padded = np.pad(x * 2 + np.arange(x.shape[1]), [(0, 0), (1, 1)])
    across = padded[:, :-2] - padded[:, 1:-1] * padded[:, 2:]
    return (across[:-2] + across[2:]).T - 1


def triangular_sum(x):
    n, m = x.shape

    def sums(i, j):
        below, after = lang.reduce_axis("r", i + 1), lang.reduce_axis("k", j, m)
        return lang.sum(x[below, j], below) * lang.sum(x[i, after], after)

    return lang.compute("S", (n, m), sums)


def lower_triangle(x):
    n, m = x.shape
    r = lang.reduce_axis("r", m)
    gram = lang.compute("G", (n, n), lambda i, j: lang.sum(x[i, r] * x[j, r], r), where=lambda i, j: j <= i)
    k = lang.reduce_axis("k", n)
    return lang.compute("M", (n,), lambda i: lang.argmax(lang.floor(gram[i, k] / 4), k))


DEFINED = {
    matmul: lambda x: np.maximum(x @ x[::-1].T, -1) + np.arange(len(x))[:, None],
    chain: chain_in_numpy,
    triangular_sum: lambda x: x.cumsum(axis=0) * x[:, ::-1].cumsum(axis=1)[:, ::-1],
    lower_triangle: lambda x: np.floor(np.tril(x @ x.T) / 4).argmax(axis=1),
}
REFERENCES = {**{kernel.__name__: in_numpy for kernel, in_numpy in DEFINED.items()}, **WRITTEN, **TRACED}


def module_of(name, shape):
    if name in WRITTEN:
        return written(name, shape)
    if name in TRACED:
        return cinn.jit(TRACED[name]).trace(cinn.Spec(shape, np.float64))
    x = lang.placeholder("x", shape, np.float64)
    return lang.lower([x], [next(kernel for kernel in DEFINED if kernel.__name__ == name)(x)])


def random_step(schedule, generator, on_gpu, marking):
    """The name of a primitive, and arguments of the kind that someone might try."""
    block, other = generator.choice(schedule.blocks), generator.choice(schedule.blocks)
    if not (nest := schedule.loops(block)):
        return "cache_write", block
    at = generator.randrange(len(nest))
    loop, inner, factor = nest[at], nest[min(at + 1, len(nest) - 1)], generator.choice(FACTORS)
    elsewhere = generator.choice(schedule.loops(other) or nest)
    found = schedule._kernels.block(block)
    read = [buffer_names(loops.kernel_of(found))[load.buffer] for load in found.loads()] or ["x"]
    scope = generator.choice([None, None, None, "scratch", "shared"])
    layout = generator.sample(nest[at:], generator.choice([0, len(nest) - at]))
    marks = [
        *[
            ("parallel", loop),
            ("parallel", nest[0]),
            ("vectorize", nest[-1]),
            ("vectorize", loop),
            ("unroll", loop),
        ],
        *[("bind", nest[-1], "threadIdx.x"), ("bind", loop, "threadIdx.y"), ("bind", loop, "threadIdx.x")]
        * on_gpu,
    ]
    changes = [
        *[("split", loop, factor), ("reorder", inner, loop), ("compute_at", block, elsewhere)] * 3,
        *[("reverse_compute_at", block, elsewhere)] * 3,
        *[("skew", loop, inner, generator.choice([1, 1, 2, -1]))] * 2,
        ("reorder", *generator.sample(nest, generator.randint(1, len(nest)))),
        ("tile", loop, inner, factor, generator.choice(FACTORS)),
        ("fuse", loop, inner),
        ("cache_read", block, generator.choice(read), scope, layout),
        ("cache_write", block, scope, layout),
        ("decompose_reduction", block, loop),
        ("prefetch", loop, "x"),
        *((name, loop) for name in ("sink", "rfactor", "cascade")),
        *((name, block) for name in ("compute_inline", "reverse_compute_inline", "stream_store", "two_pass")),
    ]
    return generator.choice(marks if marking else changes)


def try_schedule(name, seed, targets, counts):
    """Each step is refused or right. `counts` has what was accepted, and what trying every point allows."""
    generator, on_gpu = random.Random(f"{name} {seed}"), any("cuda" in target for target in targets)
    shape = generator.choice([SHAPE, SHAPE, SHAPE, ("n", SHAPE[1]), ("n", "m")])
    schedule, length = cinn.Schedule(module_of(name, shape)), generator.randint(6, 20)
    for number in range(length):
        marking = generator.random() < (0.8 if number > length * 0.6 else 0.05)
        primitive, *arguments = random_step(schedule, generator, on_gpu, marking)
        before, legal = str(schedule), is_legal(schedule, primitive, arguments) if shape == SHAPE else None
        counts["legal"] += legal is True
        try:
            getattr(schedule, primitive)(*arguments)
        except cinn.ScheduleError as refusal:
            assert str(schedule) == before
            counts[f"legal, but {refusal.message}"] += legal is True
        else:
            assert legal is not False, (primitive, arguments, before)
            counts.update([primitive, *["legal and accepted"] * (legal is True)])
    x = np.random.default_rng(seed).standard_normal(SHAPE)
    for target in targets:
        counts["schedules"] += 1
        try:
            program = cinn.compile(schedule.module, target=target, opt_level=0)
        except cinn.ScheduleError as refusal:
            counts[f"lowering: {refusal.message}"] += 1
        else:
            assert_matches(program(x), REFERENCES[name](x), f"for {target}:\n{schedule}\n{schedule.module}")
            counts["compiled"] += 1
