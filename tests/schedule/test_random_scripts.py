"""Any sequence of primitives is either refused with a ScheduleError, or gives NumPy's answer."""

import random

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.loop import buffer_of
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.schedule.script import Schedule


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


FUNCTIONS = {
    "softmax": softmax,
    "transpose": lambda x: x.T * 2 + 1,
    "statistics": lambda x: (x.sum(), x.argmax()),
    "column_variance": lambda x: (x.var(axis=0), x.mean(axis=0)),
    "row_argmin": lambda x: np.round(x).argmin(axis=1),
    "nearest": lambda x: ((x[:, None] - x[None, ::2]) ** 2).sum(axis=2).max(axis=1),
    "pad": lambda x: np.pad(x, 2)[::-1].sum(axis=0),
    "gather": lambda x: np.take_along_axis(x, (x > 0).astype(np.int64), axis=1).sum(axis=1),
}
SHAPE = 11, 13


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


def randomly_scheduled(function, spec, generator):
    """A refused step must leave the kernel as it was, or the steps after it would not replay."""
    module = cinn.jit(function).trace(spec)
    run_pipeline(module, until="sched")
    for script in [op for op in module.ops if isinstance(op, sched.ScriptOp)]:
        module.body.block.erase_op(script)
    for kernel in [op for op in module.ops if isinstance(op, sched.KernelOp)]:
        schedule = Schedule(kernel.clone())
        for _ in range(generator.randint(4, 20)):
            before = str(schedule.kernel)
            try:
                random_step(schedule, generator)
            except cinn.ScheduleError:
                assert str(schedule.kernel) == before
        module.body.block.insert_op_after(sched.ScriptOp(kernel.label, schedule.steps), kernel)
    return module


def is_accepted_and_right(name, seed):
    generator, function = random.Random(f"{name} {seed}"), FUNCTIONS[name]
    spec = cinn.Spec(generator.choice([SHAPE, SHAPE, ("n", SHAPE[1]), ("n", "m")]), np.float64)
    module = randomly_scheduled(function, spec, generator)
    script = str(module)
    try:
        run_pipeline(module, verify=True)
    except cinn.ScheduleError:
        return False
    x = np.random.default_rng(seed).standard_normal(SHAPE)
    found, expected = cinn.compile(module, opt_level=0)(x), function(x)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=script)
    return True


@pytest.mark.parametrize("name", FUNCTIONS)
def test_random_scripts(name):
    assert sum(is_accepted_and_right(name, seed) for seed in range(8)) >= 4
