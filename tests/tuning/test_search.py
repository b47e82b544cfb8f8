"""The candidates themselves: each is right, accurate and the same on any number of threads."""

from dataclasses import replace

import numpy as np
import pytest
import workloads
from tunings import matmul, normal, softmax

import cinn_xdsl as cinn
from cinn_xdsl.api.tuning.isolation import Surroundings
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.runtime.threads import get_num_threads
from cinn_xdsl.schedule.cpu import automatic
from cinn_xdsl.schedule.script import Interpreter
from cinn_xdsl.schedule.search import edits, variations
from cinn_xdsl.schedule.search.choices import Choices
from cinn_xdsl.schedule.search.climbing import Search
from cinn_xdsl.schedule.search.limits import Limits, additions
from cinn_xdsl.schedule.search.problem import problems_of
from cinn_xdsl.schedule.tactics.estimates import Estimates


def problem_for(module, machine=None, grid_reduce=True):
    set_target(module, machine := machine or Target.host())
    run_pipeline(module, until="sched")
    kernel = next(op for op in module.ops if isinstance(op, sched.KernelOp))
    return problems_of(kernel, machine, grid_reduce)[0], Surroundings(module)


def candidates(problem, count, ratio=lambda candidate: 0.9):
    search, found = Search(problem, [{}]), []
    while len(found) < count and not search.is_exhausted:
        if (candidate := search.propose()) is not None:
            search.report(candidate, time := ratio(candidate), time < 1)
            found.append(candidate)
    return found


def scheduled(problem, steps):
    interpreter = Interpreter(kernel := problem.kernel.clone())
    for step in steps:
        interpreter.run(step)
    return kernel


CASES = {
    "softmax": (softmax, normal(130, 1001)),
    "long sum": (lambda x: (x.sum(), x.var()), normal(700_001) + 3),
    "columns": (lambda x: x.var(axis=0), normal(3001, 37)),
    "transpose": (workloads.transpose_add, normal(150, 301), normal(301, 150)),
    "distances": (
        lambda a, b: ((a[:, None] - b) ** 2).sum(axis=-1).min(axis=-1),
        normal(301, 17),
        normal(23, 17, seed=1),
    ),
    "batched matmul": (
        lambda a, b: (a[..., None] * b[:, None]).sum(axis=2),
        normal(3, 37, 301),
        normal(3, 301, 70),
    ),
    "gather": (workloads.cross_entropy, normal(70, 1001), np.arange(70) * 13),
}


@pytest.mark.parametrize("name", CASES)
def test_candidates_are_right_on_any_number_of_threads(name):
    function, *inputs = CASES[name]
    expected = function(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs))
    problem, around = problem_for(cinn.jit(function).trace(*inputs))
    found, threads = candidates(problem, 6), get_num_threads()
    assert len({str(candidate.script) for candidate in found} - {str(problem.default)}) == 6
    for candidate in found[1::2]:
        program = cinn.compile(around.program(problem.kernel, [candidate.script]))
        try:
            results = [(cinn.set_num_threads(count), program(*inputs))[1] for count in (1, 3)]
        finally:
            cinn.set_num_threads(threads)
        np.testing.assert_array_equal(*results)
        np.testing.assert_allclose(results[0], expected, rtol=2e-6, atol=2e-6 * np.abs(expected).min() + 5e-5)


@pytest.mark.parametrize("machine", [Target(), Target.host(), Gpu()], ids=["avx2", "host", "gpu"])
@pytest.mark.parametrize("name", CASES)
def test_the_usual_choices_give_the_default(name, machine):
    problem, _ = problem_for(cinn.jit(CASES[name][0]).trace(*CASES[name][1:]), machine)
    steps = variations.write_steps(problem, variations.usual_tactics(problem), choices := Choices({}))
    steps = edits.edit(steps, problem.kernel.clone(), Estimates({}), choices)
    assert str(sched.ScriptOp(problem.kernel.label, steps)) == str(problem.default)


def test_a_contraction_opens_with_register_tiles_and_packing():
    problem, around = problem_for(matmul(101, 700, 131))
    (first,) = candidates(problem, 1)
    assert all(
        f"sched.{step}" in str(first.script) for step in ("cache_read", "unroll", "cascade", "parallel")
    )
    a, b = normal(101, 700), normal(700, 131)
    np.testing.assert_allclose(
        cinn.compile(around.program(problem.kernel, [first.script]))(a, b), a @ b, atol=2e-4
    )


def test_a_tactic_that_the_default_lacks_does_not_stop_the_search(monkeypatch):
    def refuse(schedule, costs):
        raise cinn.ScheduleError("refused")

    strategy = replace(automatic.STRATEGY, tactics=(refuse, *automatic.STRATEGY.tactics))
    monkeypatch.setattr(automatic, "STRATEGY", strategy)
    problem, _ = problem_for(cinn.jit(softmax).trace(normal(100, 300)))
    assert len(candidates(problem, 3)) == 3


def test_the_search_climbs():
    wanted = {("omit prefetch_inputs", True), ("vectors per iteration", 0.5), ("min_bytes_per_task", 4)}
    best = [0]

    def ratio(candidate):
        score = len(wanted & candidate.choices.unusual.items())
        gain, best[0] = score - best[0], max(score, best[0])
        return 0.8**gain

    problem, _ = problem_for(cinn.jit(lambda x: x * 2).trace(cinn.Spec((1 << 22,), "f")))
    candidates(problem, 60, ratio)
    assert best == [3]


@pytest.mark.parametrize("shape, axis", [((1 << 24,), 0), ((100_000, 64), 0), ((64, 100_000), 1)])
def test_no_candidate_loosens_the_bound_on_additions(shape, axis):
    problem, _ = problem_for(cinn.jit(lambda x: x.sum(axis=axis)).trace(cinn.Spec(shape, "f")))
    for candidate in candidates(problem, 25):
        assert max(additions(scheduled(problem, candidate.script.steps), Estimates({}))) <= 256


def test_limits():
    problem, _ = problem_for(cinn.jit(lambda x: x.sum(axis=1)).trace(cinn.Spec((4096, 60000), "f")))
    limits = Limits(scheduled(problem, problem.default.steps), problem.machine, [{}])

    def objection(*steps):
        start = "%i = sched.get_loop i\n%r = sched.get_loop r"
        (script,) = parse_module("\n".join(["sched.script @k {", start, *steps, "}"])).ops
        return limits.objection(scheduled(problem, script.steps))

    cascade, parallel = ("%ro, %ri = sched.split %r by (256)", "sched.cascade %ro"), "sched.parallel %i"
    assert objection(parallel, *cascade) is None
    assert objection(parallel) == "an accumulator would take 60000 additions, and the bound is 256"
    assert "idle" in objection(*cascade)
    assert "long to compile" in objection(parallel, *cascade, "sched.unroll %ri", "sched.unroll %ro")


def test_no_candidate_reduces_across_tasks_against_the_option():
    problem, _ = problem_for(cinn.jit(np.sum).trace(cinn.Spec((1 << 22,), "f")), grid_reduce=False)
    assert not any("parallel" in str(candidate.script) for candidate in candidates(problem, 12))


def test_a_small_space_is_exhausted():
    problem, _ = problem_for(cinn.jit(lambda x: x + 1).trace(normal(2)))
    assert len(candidates(problem, 1000)) < 1000
