"""Programs whose launches overlap give NumPy's results, on each target and from any threads."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gpus import TARGET
from runtime.hosts import run_script

import cinn_xdsl as cinn
from cinn_xdsl.backends.dot import graph_of
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.runtime import threads
from cinn_xdsl.runtime.cuda.executable import CudaExecutable
from cinn_xdsl.runtime.cuda.overlap import among_launches
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError


def branches(x, y, z):
    a, b, c = np.tanh(x).sum(axis=0), np.abs(y).max(axis=0), (z * z).mean()
    p, q = (y * a.mean()).sum(axis=1), (x * b.sum() + c).sum(axis=1)
    return p * q.max(), q + p.min()


def arrays(rows, seed=0):
    rng = np.random.default_rng(seed)
    return [
        rng.standard_normal(shape).astype(np.float32) for shape in ((rows, 40), (rows + 3, 24), (rows, 7))
    ]


@cache
def compiled(target):
    """With static shapes this small, it would all be one kernel."""
    specs = (cinn.Spec(shape, np.float32) for shape in (("n", 40), ("m", 24), ("n", 7)))
    return cinn.compile(cinn.jit(branches).trace(*specs), target=target)


def check(program, inputs):
    for found, expected in zip(
        program(*inputs), branches(*(x.astype(np.float64) for x in inputs)), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())


@pytest.fixture
def restore_threads():
    before = threads.get_num_threads()
    yield
    cinn.set_num_threads(before)


@pytest.fixture(scope="module")
def symbolic():
    return compiled("cpu")


@pytest.mark.parametrize("target", ["cpu", "c", TARGET])
def test_overlapping_launches(target):
    program = compiled(target)
    assert program.ir("loop").count("wave 0") > 1
    # From the second call on, a GPU replays a graph.
    for seed in range(3):
        check(program, arrays(50, seed))
    assert len(program.profile(*arrays(50)).rows) == len(program.kernels) + 1


def test_any_number_of_threads_gives_the_same_bits(symbolic, restore_threads):
    for rows in (1, 9, 700, 20_000):
        results = set()
        for count in (1, 2, 5):
            cinn.set_num_threads(count)
            results.add(b"".join(result.tobytes() for result in symbolic(*arrays(rows))))
        assert len(results) == 1
        check(symbolic, arrays(rows))


def test_only_a_wave_with_enough_work_wakes_the_pool():
    script = """
    import os, cinn_xdsl as cinn
    cinn.set_num_threads(2)
    twelve = cinn.jit(lambda *xs: tuple(x + 1 for x in xs))
    for size in (4, 3000):
        xs = [np.full(size + extra, extra, np.float32) for extra in range(12)]
        program, before = twelve.compile(*xs), len(os.listdir("/proc/self/task"))
        assert [kernel.blocks for kernel in program.kernels] == [(1,)] * 12
        assert all((y == x + 1).all() for x, y in zip(xs, program(*xs)))
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_script(script).split() == ["0", "1"]


def test_eight_threads_on_one_program(symbolic):
    inputs = [arrays(500 * (seed + 1), seed) for seed in range(8)]
    expected = [symbolic(*each)[0].tobytes() for each in inputs]
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda each: {symbolic(*each)[0].tobytes() for _ in range(20)}, inputs)
    assert list(found) == [{bits} for bits in expected]


def test_text_without_a_plan_runs_in_turn(symbolic):
    text = re.sub(r"(, )?step = #loop.step<[^>]*>", "", symbolic.ir("loop"))
    assert "wave" not in text
    check(cinn.compile(parse_module(text, "old.mlir")), arrays(300))


def test_the_simulator_catches_each_missing_edge():
    plan = compiled("cuda-sim")._executable.plan
    edges = [(at, earlier) for at, after in enumerate(plan.after) for earlier in after]
    assert len(edges) > 3
    for at, earlier in edges[:4]:
        after = [tuple(e for e in each if (step, e) != (at, earlier)) for step, each in enumerate(plan.after)]
        executable = CudaExecutable(replace(plan, after=tuple(after)), "cuda-sim")
        # Two streams may be ordered by luck, but a graph has only its edges.
        with pytest.raises(SimulationError, match="stream race"):
            executable(*arrays(50)), executable(*arrays(50))


def test_a_step_that_launches_nothing_still_orders_the_others():
    assert among_launches([(), (), (0, 1), (2,)], [1, 2, 0, 1]) == [(), (), (1,), (0, 2)]


@pytest.mark.parametrize("target", ["cpu", TARGET])
def test_the_error_of_several_failures_is_always_the_same(target, restore_threads):
    def lookups(x, y, i, j):
        a = x[i]
        return a, y[j]

    size = 100_000 if target == "cpu" else 64
    x, wrong = np.ones(8, np.float32), np.full(size, 9)
    program, lines = cinn.jit(lookups, target=target).compile(x, x, wrong, wrong[1:]), set()
    assert program.ir("loop").count("wave 0") == 2
    for count in (1, 2, 3, 4) * 2:
        cinn.set_num_threads(count)
        with pytest.raises(IndexError) as raised:
            program(x, x, wrong, wrong[1:])
        lines.add(raised.value.place.line)
    assert len(lines) == 1


def test_the_drawing_has_each_wave_and_edge(symbolic):
    text = symbolic.ir("loop")
    drawing = graph_of(parse_module(text, "plan.mlir"))
    assert drawing.count("subgraph") == len(set(re.findall(r"wave (\d+)", text)))
    assert drawing.count(" -> ") == sum(
        len(after.split(",")) for after in re.findall(r"after \[(.*?)\]", text)
    )
    assert "RAW" in drawing
