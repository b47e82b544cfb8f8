"""Kernels for random schedules, and the steps that schedule them."""

import re

import numpy as np
from modules import ROOT
from xdsl.context import Context

import cinn_xdsl as cinn
from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.loop import buffer_of
from cinn_xdsl.dialects.module import set_stage, set_target
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.convert_hlir_to_sched import ConvertHlirToSched
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.schedule.script import KernelSchedule, bucket_of


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


TRACED = {
    "softmax": softmax,
    "transpose": lambda x: x.T * 2 + 1,
    "statistics": lambda x: (x.sum(), x.argmax()),
    "column_variance": lambda x: (x.var(axis=0), x.mean(axis=0)),
    "row_argmin": lambda x: np.round(x).argmin(axis=1),
    "nearest": lambda x: ((x[:, None] - x[None, ::2]) ** 2).sum(axis=2).max(axis=1),
    "pad": lambda x: np.pad(x, 2)[::-1].sum(axis=0),
    "gather": lambda x: np.take_along_axis(x, (x > 0).astype(np.int64), axis=1).sum(axis=1),
    "moments": lambda x: (x.var(), abs(x).min(), np.round(x).argmin()),
    "rows_apart": lambda x: (np.exp(x).sum(axis=1), np.round(x).argmax(axis=1), x * 2),
    # A masked load gives 0, which would show in each of these.
    "extremes": lambda x: (abs(x).min(axis=1), (-abs(x)).max(), np.sign(x).prod(axis=1)),
}


def relaxed(x):
    y = x.copy()
    for _, i, j in np.ndindex(2, len(x) - 2, x.shape[1] - 1):
        y[i + 1, j + 1] = y[i, j + 1] + y[i + 1, j] - y[i + 2, j]
    return y


# What the kernels of schedule/kernels.mlir compute.
WRITTEN = {
    "reversed_temporary": lambda x: (x + x)[:, ::-1] * x,
    "overwritten_output": lambda x: x - x.max(axis=1, keepdims=True),
    "recurrence": lambda x: [sum(x[k, :: (-1) ** (i - k)] for k in range(i + 1)) for i in range(len(x))],
    "running_sums": lambda x: x.cumsum(axis=0),
    "first_column": lambda x: x[:, :1] * x,
    "triangle": lambda x: np.maximum.accumulate(x - 9, axis=1),
    "first_row": lambda x: np.concatenate([x[:1], x[1:] + x[:1]]),
    "histogram": lambda x: np.transpose([(x * ((x > 0) == j % 2)).sum(axis=1) for j in range(x.shape[1])]),
    "stencil_in_place": relaxed,
}
FUNCTIONS = TRACED | WRITTEN

_CALLER = """
func.func @main(%x: !tensor) -> !tensor {
  hlir.require [n > 0, m > 0] else ValueError "the matrix is empty"
  %y = sched.call [@KERNEL](%x) : !tensor
  func.return %y : !tensor
}
"""


def written(name, shape):
    """The module of one of `WRITTEN`."""
    kernels = (ROOT / "tests" / "schedule" / "kernels.mlir").read_text()
    kernel = re.search(rf"^sched.kernel @{name}\(.*?^}}", kernels, re.MULTILINE | re.DOTALL)[0]
    types = "!matrix = !loop.buffer<f64[n, m]>\n!tensor = !hlir.tensor<f64[n, m]>\n"
    text = types + kernel + _CALLER.replace("KERNEL", name)
    return parse_module(re.sub(r"\b[nm]\b", lambda size: str(shape[size[0] == "m"]), text), name)


def unscheduled(name, shape, machine):
    """The module of one of `FUNCTIONS` at the sched stage, with no scripts."""
    if name in WRITTEN:
        module = written(name, shape)
        set_target(module, machine)
        set_stage(module, "sched")
        return module
    module = cinn.jit(TRACED[name]).trace(cinn.Spec(shape, np.float64))
    set_target(module, machine)
    run_pipeline(module, until="fused")
    ConvertHlirToSched().apply(Context(), module)
    set_stage(module, "sched")
    return module


def random_step(schedule, generator):
    kernel = schedule.kernel
    loop, block = generator.choice(loops.loops_in(kernel)), generator.choice(loops.blocks_in(kernel))
    inner, around = loops.only_inner_loop(loop) or loop, loops.loops_around(block)
    layout = generator.sample(around, generator.randint(0, len(around)))
    index = [Expr.of(loop.var) + 100] * buffer_of(kernel.inputs[0]).rank
    name, *arguments = generator.choice(
        [
            *[("split", loop, generator.choice([1, 2, 3, 4, 8, 20]))] * 3,
            *[("vectorize", loop, generator.choice([3, 4, 8, 16]))] * 2,
            *((name, loop) for name in ("sink", "parallel", "unroll", "rfactor", "cascade")),
            *((name, block) for name in ("two_pass", "compute_inline", "stream_store")),
            ("fuse", loop, inner),
            ("reorder", inner, loop),
            ("cache_read", block, generator.randrange(2), layout),
            ("cache_write", block, layout),
            ("prefetch", loop, 0, index),
        ]
    )
    getattr(schedule, name)(*arguments)


def add_scripts(module, steps, conditions=()):
    """`steps` yields what to try on a kernel. One that is refused is undone."""
    for kernel in [op for op in module.ops if isinstance(op, sched.KernelOp)]:
        schedule = KernelSchedule(bucket_of(kernel, conditions, []))
        for step in steps(schedule):
            before, taken = str(schedule.kernel), list(schedule.steps)
            try:
                step()
            except cinn.ScheduleError:
                if str(schedule.kernel) != before:
                    schedule.__init__(bucket_of(kernel, conditions, []))
                    schedule.replay(taken)
                assert str(schedule.kernel) == before
        scripts = [sched.ScriptOp(kernel.label, schedule.steps, conditions)]
        if conditions:
            scripts.append(sched.ScriptOp(kernel.label, []))
        module.body.block.insert_ops_after(scripts, kernel)


def assert_matches(found, expected, script):
    pairs = zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]
    for pair in pairs:
        np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-12, err_msg=script)
