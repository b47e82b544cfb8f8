"""Any script with `bind` is either refused with a ScheduleError, or gives NumPy's answer with no race."""

import random
from functools import partial

import gpus
import numpy as np
import pytest
from random_scripts import FUNCTIONS, WRITTEN, add_scripts, assert_matches, random_step, unscheduled
from xdsl.context import Context

import cinn_xdsl as cinn
from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.passes.sched_auto import SchedAuto
from cinn_xdsl.runtime.cuda.nvrtc import compile_source
from cinn_xdsl.schedule.tactics.accuracy import folds_chunks

SHAPES = (11, 13), (11, 13), (8, 16), (3, 70), (37, 2)
THREADS = {sched.THREAD_X: (1, 2, 4, 5, 8, 16, 32, 48), sched.THREAD_Y: (1, 2, 3, 4, 16)}


class Steps:
    """Most single steps are refused, so these come in the runs that a person would write."""

    def __init__(self, generator, schedule):
        self.generator, self.schedule = generator, schedule
        self.threads = {axis: generator.choice(counts) for axis, counts in THREADS.items()}

    def __iter__(self):
        generator, anything = self.generator, [partial(random_step, self.schedule, self.generator)]
        if generator.random() < 0.5:
            yield from self.blocks()
        for loop in self.serial():
            yield from self.maybe(0.3, "sink", loop)
        for _ in range(generator.randint(2, 12)):
            yield from generator.choice([self.bound(), self.bound(), self.marked(), anything, anything])

    def maybe(self, chance, name, *arguments):
        if self.generator.random() < chance:
            yield partial(getattr(self.schedule, name), *arguments)

    def serial(self):
        found = [loop for loop in loops.loops_in(self.schedule.kernel) if loop.kind == "serial"]
        # Lowering refuses most changes to the fold of the blocks' results.
        if self.generator.random() < 0.9:
            found = [loop for loop in found if not any(map(folds_chunks, loops.reductions_over(loop)))]
        return self.generator.sample(found, min(len(found), 1))

    def tiles(self, loop, factor):
        """Yields a split, and returns the inner loop."""
        yield partial(self.schedule.split, loop, factor)
        return self.schedule.made_loops[-1]

    def blocks(self):
        parent = self.schedule.kernel
        while nests := loops.inner_loops(parent):
            loop = self.generator.choice(nests)
            if is_last := bool(loops.reductions_over(loop)) or self.generator.random() < 0.5:
                loop = (yield from self.tiles(loop, self.generator.choice([2, 4, 5, 16]))).parent_op()
            for name in ("cascade", "rfactor", "parallel"):
                yield from self.maybe(1, name, loop)
            if is_last or (parent := loop).kind != "parallel" or self.generator.random() < 0.3:
                return

    def bound(self):
        axis, threads = self.generator.choice(list(self.threads.items()))
        for loop in self.serial():
            if not loops.ranges_at(loop).holds(threads - loop.extent):
                most = loops.ranges_at(loop).upper(loop.extent)
                if most and self.generator.random() < 0.5:
                    loop = yield from self.tiles(loop, -(-most // threads))
                    yield from self.maybe(0.3, "rfactor", loop)
                    loop = loop.parent_op()
                else:
                    loop = yield from self.tiles(loop, threads)
            yield from self.maybe(0.3, "rfactor", loop)
            yield from self.maybe(1, "bind", loop, axis, threads)

    def marked(self):
        for loop in self.serial():
            loop = yield from self.tiles(loop, width := self.generator.choice([2, 4]))
            yield from self.maybe(0.4, "rfactor", loop)
            yield from self.maybe(1, *self.generator.choice([("vectorize", loop, width), ("unroll", loop)]))


def scheduled(name, seed):
    """A module with random scripts, and an input for it."""
    generator = random.Random(f"{name} {seed}")
    rows, columns = shape = generator.choice(SHAPES)
    spec = generator.choice([shape, shape, ("n", columns), ("n", "m")])
    # With no room in shared memory, what the threads have in common goes to scratch.
    module = unscheduled(name, spec, gpus.gpu(shared_bytes=generator.choice([1, 32768, 32768])))
    bounds = [size + 3 - Expr.of(symbol) for size, symbol in zip(shape, spec) if isinstance(symbol, str)]
    add_scripts(module, partial(Steps, generator), generator.choice([(), bounds]))
    return module, np.random.default_rng(seed).standard_normal((rows, columns))


def check(name, module, x):
    script = str(module)
    run_pipeline(module, verify=True)
    program = cinn.compile(module, target=gpus.TARGET)
    assert_matches(gpus.in_every_order(program, x), FUNCTIONS[name](x), script)
    compile_source(program.source(), "sm_90")


def is_accepted_and_right(name, seed):
    try:
        check(name, *scheduled(name, seed))
    except cinn.ScheduleError:
        return False
    return True


@pytest.mark.parametrize("name", FUNCTIONS)
def test_random_scripts(name):
    assert sum(is_accepted_and_right(name, seed) for seed in range(2)) >= 1


def with_script(name, shape, steps):
    module = unscheduled(name, shape, gpus.gpu())
    (kernel,) = (op.label for op in module.ops if isinstance(op, sched.KernelOp))
    head, _, tail = str(module).partition("  func.func")
    return parse_module(f"{head}sched.script @{kernel} {{{steps}}}\nfunc.func{tail}", name)


def test_positions_do_not_rise_if_each_thread_has_a_run_of_them():
    steps = """
      %r = sched.get_loop r
      %ro, %ri = sched.split %r by (4)
      sched.bind %ro to threadIdx.x of 2"""
    x = np.array([[1.0, 1, 0, 1, 0, 1, 1, 1]] * 2)
    check("row_argmin", with_script("row_argmin", x.shape, steps), x)


@pytest.mark.parametrize(
    ("tile", "inner"),
    [
        (4, "sched.vectorize %ri lanes 4"),
        (20, "sched.bind %ri to threadIdx.y of 16"),
        (5, "%rio, %rii = sched.split %ri by (2)"),
    ],
    ids=["lanes", "threads", "tiles"],
)
def test_a_fold_across_threads_that_differ_in_how_many_accumulators_they_use(tile, inner):
    steps = f"""
      %r = sched.get_loop r
      %ro, %ri = sched.split %r by ({tile})
      sched.rfactor %ri
      {inner}
      sched.bind %ro to threadIdx.x of 4"""
    x = np.random.default_rng(0).standard_normal((13, 3))
    check("extremes", with_script("extremes", x.shape, steps), x)


def test_the_accumulators_of_one_reduction_are_in_one_kind_of_memory():
    """Another thread reads each row's position, but none needs its least value."""
    steps = """
      %i = sched.get_loop i
      sched.sink %i
      %rows = sched.get_loop i1
      sched.bind %rows to threadIdx.x of 4
      %results = sched.get_loop i2
      sched.bind %results to threadIdx.y of 4"""
    x = np.random.default_rng(0).standard_normal((3, 13))
    check("row_argmin", with_script("row_argmin", x.shape, steps), x)


@pytest.mark.parametrize("step", ["sched.bind %r to threadIdx.x of 16", "sched.vectorize %r lanes 16"])
def test_a_loop_whose_data_picks_the_accumulator_stays_serial(step):
    module = with_script("histogram", (3, 13), f"%r = sched.get_loop r\n{step}")
    with pytest.raises(cinn.ScheduleError, match=r"writes sums\[at mod 2\], and another iteration .* may"):
        run_pipeline(module)


@pytest.mark.parametrize("name", WRITTEN)
def test_the_automatic_schedule_of_a_written_kernel(name):
    x = np.random.default_rng(0).standard_normal((37, 70))
    module = unscheduled(name, x.shape, gpus.gpu(**gpus.CRAMPED))
    SchedAuto().apply(Context(), module)
    check(name, module, x)
