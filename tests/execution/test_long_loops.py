"""Long Python loops, which `hlir-roll-loops` finds again: their results, and what compiling them costs."""

import numpy as np
import pytest
from execution.compare import assert_close, assert_identical, normal
from execution.work import calls
from random_python_loops import check

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes.hlir_roll_loops import HlirRollLoops
from cinn_xdsl.passes.rolling.runs import Run, runs_in


def counts_of(function, *args):
    module = cinn.jit(function).trace(*args)
    HlirRollLoops().apply(None, module)
    return [op.count.data for op in module.walk() if isinstance(op, hlir.ForOp)]


def heat(u, steps=40):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def leapfrog(u):
    before = u
    for t in range(30):
        u, before = 2 * u - before + 0.01 * np.roll(u, 1) + 0.9**t, u
    return u, before


def pressure(u):
    p, peaks = np.zeros_like(u), []
    for t in range(16):
        source = np.roll(u, 1) - u
        for sweep in range(20):
            p = np.roll(p, 1) * 0.5 + source / (t + sweep + 1)
            peaks.append(p.max())
        u = u - p * 0.125
    return u, np.array(peaks)


def now_and_then(u):
    for step in range(80):
        u = np.roll(u, 1) + u
        if step % 4 == 3:
            u = u / abs(u).max()
    return u


def snapshots(u):
    frames = []
    for step in range(320):
        u = np.roll(u, 1) * 0.5 + 1
        if step % 20 == 19:
            frames.append(u)
    return np.stack(frames, axis=1)


def forwards_and_back(u):
    states = []
    for _ in range(20):
        states.append(u := np.roll(u, 1) * 0.75 + 1)
    for state in reversed(states[:-1]):
        u = np.roll(u, -1) / state
    return u


def grid(u):
    out = np.zeros((16, 18), u.dtype)
    for i in range(16):
        for j in range(18):
            out[i, j] = u[i + j]
    return out


def batches(u):
    out = np.zeros_like(u)
    for start in [k**3 % 37 for k in range(20)]:
        out[start : start + 3] += u[start : start + 3] * out.max() + 1
    return out


def noisy(u):
    rng, paths = np.random.default_rng(0), np.tile(u, 2).astype(float)
    for _ in range(18):
        paths = np.roll(paths, 1) + rng.normal(size=80)
    return paths


def scalar_recurrence(u):
    total = u[0]
    for t in range(600):
        total = total * 0.5 + t
    return total


ROLLED = {
    heat: [40],
    leapfrog: [30],
    pressure: [16, 20],
    now_and_then: [20],
    snapshots: [16, 20],
    forwards_and_back: [20, 19],
    grid: [16, 18],
    batches: [20],
    noisy: [18],
    scalar_recurrence: [15],
}


@pytest.mark.parametrize(("program", "counts"), ROLLED.items())
def test_a_rolled_loop_gives_numpys_bits(program, counts):
    u = normal(40)
    assert counts_of(program, u) == counts
    assert_identical(cinn.jit(program)(u), program(u))


def newton(x):
    root = x
    for _ in range(50):
        root = (root + x / root) / 2
    return root


def box_filter(x):
    return sum(x[i : i + 8, j : j + 8] for i in range(5) for j in range(5))


def long_filter(x):
    return sum(x[0, k : k + 8] * (k + 2) for k in range(25))


def returned_frames(x):
    return [x := np.roll(x, 1, 0) + 1 for _ in range(20)]


@pytest.mark.parametrize("program", [newton, box_filter, long_filter, returned_frames, lambda x: heat(x, 8)])
def test_a_loop_stays_unrolled_where_that_is_faster(program):
    assert counts_of(program, normal(16, 40)) == []


def test_the_kernels_do_not_grow_with_the_steps():
    def compiled(steps):
        u, before = normal(33), cinn.stats().kernels_compiled
        assert_identical(cinn.jit(heat, static="steps")(u, steps), heat(u, steps))
        return cinn.stats().kernels_compiled - before

    assert 0 < compiled(20) == compiled(200) <= 4


def test_a_symbolic_length_is_required_once():
    def running(x):
        out = np.zeros_like(x)
        for t in range(1, 30):
            out[t] = out[t - 1] * 0.5 + x[t]
        return out

    program = cinn.jit(running).compile(cinn.Spec(("n",), np.float32))
    assert_identical(program(normal(35)), running(normal(35)))
    assert program.ir("fused").count("hlir.require") <= 4
    with pytest.raises(IndexError, match="out of bounds"):
        program(normal(29))


def test_a_loop_may_call_numpy():
    def implicit(u, matrix):
        for t in range(20):
            u = np.linalg.solve(matrix, u + t)
        return u

    def native(u, matrix):
        return cinn.fori_loop(0, 20, lambda t, u: np.linalg.solve(matrix, u + t), u)

    args = np.ones(3), np.eye(3) * 2 + 0.25
    for function in (implicit, native):
        program = cinn.jit(function).compile(*args)
        assert len(program.foreign) == 1
        assert_identical(program(*args), function(*args))


def test_an_error_names_its_own_line():
    def chase(x, good, links):
        for _ in range(20):
            links = good[links]
            links = x[links]
        return links

    program, good = cinn.jit(chase), np.arange(4)
    for args, line in [((good + 1, good, good), 2), ((good, good + 1, good), 3)]:
        with pytest.raises(IndexError) as caught:
            program(*args)
        assert caught.value.place.line == chase.__code__.co_firstlineno + line


def test_an_exponent_that_is_multiplied_out_stays_a_constant():
    def series(x):
        for k in range(3, 30):
            x = np.roll(x, 1) * 0.5 + abs(x / 4) ** (k * 1.0)
        return x

    assert counts_of(series, normal(8)) == [25]
    assert_close(cinn.jit(series)(normal(8)), series(normal(8)), ulps=16, scale=1)


def shrinking(u, steps):
    for _ in range(steps):
        u = np.cumsum(u[1:])
    return u


def decaying(u, steps):
    """Python reads a constant at each step, which takes no walk through those before."""
    rate = np.ones(2)
    for _ in range(steps):
        rate = rate * 0.99
        u = np.roll(u, 1) * float(rate[0])
    return u


@pytest.mark.parametrize(("program", "steps", "most"), [(heat, 16, 8), (decaying, 16, 8), (shrinking, 2, 12)])
def test_ten_times_the_steps_take_no_more_than_ten_times_the_work(program, steps, most):
    def work(count):
        return calls(lambda: cinn.jit(program, static="steps")(normal(100), count))

    work(1)
    assert work(10 * steps) <= most * work(steps)


@pytest.mark.parametrize("seed", range(12))
def test_random_loops_keep_their_bits(seed):
    check(seed, budget=60)


def test_every_run_of_three_repeats_is_found():
    def is_run(items, start, stop, period):
        return (
            start >= 0 and stop <= len(items) and items[start : stop - period] == items[start + period : stop]
        )

    for items in np.random.default_rng(0).integers(1, 3, (100, 30)).tolist():
        expected = {}
        for period in range(10, 0, -1):
            for start in range(30):
                stop = max(
                    stop
                    for stop in range(start, 31)
                    if stop < start + period or is_run(items, start, stop, period)
                )
                if stop - start >= 3 * period and not is_run(items, start - 1, stop, period):
                    expected[start, stop] = Run(start, stop, period)
        assert sorted(runs_in(items)) == sorted(expected.values())
