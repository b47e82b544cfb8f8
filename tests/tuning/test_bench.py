"""Checking candidates, and the process that does it."""

import os
import signal

import numpy as np
import pytest
from tunings import matmul, normal

import cinn_xdsl as cinn
from cinn_xdsl.api.tuning.bench import Bench, Job
from cinn_xdsl.api.tuning.isolation import Surroundings
from cinn_xdsl.api.tuning.progress import collect_outcomes
from cinn_xdsl.api.tuning.sizes import choose_sizes
from cinn_xdsl.api.tuning.worker import OutOfTime, Stopped, Worker
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.schedule.search.problem import problems_of


def job_for(function, *specs):
    """Its default is the first kernel, with no schedule."""
    run_pipeline(module := cinn.jit(function).trace(*specs), until="sched")
    kernel, around = next(op for op in module.ops if isinstance(op, sched.KernelOp)), Surroundings(module)
    problem = problems_of(kernel, Target.host(), True)[0]
    return Job("cpu", str(around.program(problem.kernel, [])), choose_sizes(problem, around))


def fault_of(job, old, new):
    assert old in job.default
    return Bench(job).fault(job.default.replace(old, new))


def test_an_element_that_is_not_written_is_caught():
    job = job_for(lambda x: x + 1, normal(100_000))
    bench = Bench(job)
    for _ in range(2):
        # These leave right answers in the memory that the next call is given.
        assert bench.fault(job.default + " ") is None
        bench.seconds(job.default)
        assert "at [99999]" in bench.fault(job.default.replace("< 100000", "< 99999"))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_a_sum_that_misses_a_term_is_caught(dtype):
    job = job_for(lambda x: x.sum(axis=1), cinn.Spec((20, 3000), dtype))
    assert fault_of(job, "< 3000", "< 2999") is not None


def test_inputs_are_found_whose_results_are_not_all_nan():
    job = job_for(lambda x: np.log(x).sum(axis=1), normal(20, 300))
    assert fault_of(job, "< 300", "< 299") is not None


def test_indices_are_valid_and_varied():
    job = job_for(lambda x, i: x[i] * 2, normal(7, 5), np.zeros(500, np.int8))
    (indices,) = (array for array in Bench(job)._samples[0].timed if array.dtype == np.int8)
    assert set(indices) == set(range(7))


def test_symbols_that_no_argument_of_the_kernel_gives():
    job = job_for(lambda x: x.reshape(-1)[1:] - x.reshape(-1)[:-1], cinn.Spec(("n", "m"), "f"))
    assert len(Bench(job).seconds(job.default)) == 2


def test_a_kernel_that_refuses_every_input():
    job = job_for(lambda x, i: x[i + 9], normal(7), np.zeros(50, np.int64))
    with pytest.raises(cinn.CinnError, match="it refuses random inputs: an index is out of bounds"):
        Bench(job)


def test_the_worker_is_stopped_in_a_kernel_and_survives_a_crash():
    job, worker = job_for(lambda x: np.sin(x).sum(axis=1), normal(20, 30)), Worker()
    endless = job.default.replace("sched.for r < 30", f"sched.for r < {2**50}").replace(
        "[i, r]", "[i, r mod 30]"
    )
    try:
        worker.begin(job, 120)
        assert worker.fault(job.default, 120) is None
        with pytest.raises(cinn.CinnError, match="there is no op"):
            worker.fault("nonsense.op", 120)
        with pytest.raises(OutOfTime):
            worker.fault(endless, 0.5)
        worker.begin(job, 120)
        assert worker.seconds(job.default, 120)[0] > 0
        os.kill(worker._process.pid, signal.SIGKILL)
        with pytest.raises(Stopped, match="ended with status -9"):
            worker.seconds(job.default, 120)
    finally:
        worker.stop()


@pytest.mark.filterwarnings("ignore:tuning tried no candidate")
@pytest.mark.parametrize("target", ["cpu", "c"])
def test_a_real_search(target, folder):
    a, b = normal(70, 300), normal(300, 90)
    with collect_outcomes() as outcomes:
        program = cinn.compile(matmul(70, 300, 90), tune=3, target=target)
    np.testing.assert_allclose(program(a, b), a @ b, atol=1e-3)
    assert len(outcomes) == len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("shape", [("n",), ("n", 48), ("n", "m", "k")])
def test_symbols_are_timed_at_a_large_size_and_a_small_ragged_one(shape):
    large, small = job_for(lambda x: x.sum(), cinn.Spec(shape, "f")).sizes
    count = [np.prod([sizes.get(extent, extent) for extent in shape]) for sizes in (large, small)]
    assert 2**22 <= count[0] <= 2**24 and 2**16 <= count[1] <= 2**18
    assert any(size % 2 for size in small.values())
