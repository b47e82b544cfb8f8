"""Bugs planted in the text that the compiler generates, each of which the simulator must catch and place.

The edits rely on CUDA's own names and the prelude's, and on none that the generator chooses.
"""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from execution.compare import assert_identical, eager, small_integers
from gpus import TARGET, compile_for, gpu

from cinn_xdsl.runtime.cuda.executable import CudaExecutable
from cinn_xdsl.runtime.cuda.simulator import SimulationError, Simulator

pytestmark = pytest.mark.skipif(TARGET != "cuda-sim", reason="a card lets most of these pass")

PROGRAMS = {
    "grid reduction": (lambda x: x.sum(0), [(3001, 64)]),
    # The second reduction reuses the shared memory of the first, so the barrier that ends each is needed.
    "block reduce": (lambda x: (x * x.max(1, keepdims=True)).max(1), [(6, 4096)]),
    "transpose": (lambda a, b: a.T + b, [(200, 136), (136, 200)]),
    "ragged tail": (lambda x: x * 2, [(5003,)]),
}

BARRIER, FENCE = r"__syncthreads\(\);", r"__threadfence\(\);"
WHO = r"block \(?\d+(?:, \d+\))?, thread \(?\d+(?:, \d+\))?"


@cache
def generated(name):
    function, shapes = PROGRAMS[name]
    arrays = [small_integers(shape) for shape in shapes]
    # On this device, small arrays get the schedules of large ones.
    machine = gpu(multiprocessors=4, min_bytes_per_task=1024)
    return compile_for(machine, function, *arrays)._executable.plan, arrays


def run(name, source, seed=0):
    plan, arrays = generated(name)
    device = Simulator()
    device.seed = seed
    return CudaExecutable(replace(plan, source=source), device)(*arrays)


def edits(name, pattern, replacement, within=None):
    """The source with one match replaced, for each match, in the function that `within` names if any."""
    source = generated(name)[0].source
    scope = re.search(rf"\b{within}\(.*?^}}" if within else ".*", source, re.MULTILINE | re.DOTALL)
    matches = list(re.compile(pattern).finditer(source, *scope.span())) if scope else []
    assert matches, f"the {name} no longer has {pattern}:\n{source}"
    return [source[: match.start()] + match.expand(replacement) + source[match.end() :] for match in matches]


def buffers(name, *regions):
    """A pattern for the kernel's parameters in these regions."""
    ((launch,),) = generated(name)[0].steps
    return f"(?:{'|'.join(buffer.name for buffer in launch.buffers if buffer.region in regions)})"


def shared(name):
    names = re.findall(r"__shared__[^;]*?(\w+)\[", generated(name)[0].source)
    return f"shared (?:{'|'.join(names)})"


def assert_caught(name, source, problem, hint=""):
    """Whichever block and thread runs first."""
    ((launch,),) = generated(name)[0].steps
    for seed in range(3):
        with pytest.raises(SimulationError, match=rf"kernel `{launch.kernel}`, {WHO}: {problem}") as caught:
            run(name, source, seed)
        assert hint in caught.value.hint


def race_on(buffer):
    return rf"data race: \w+ (?:bytes \S+ of )?{buffer}\b.*, which {WHO}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_text_as_generated_passes(name):
    plan, arrays = generated(name)
    for seed in range(3):
        assert_identical(run(name, plan.source, seed), eager(PROGRAMS[name][0], *arrays))


@pytest.mark.parametrize("name", ["block reduce", "transpose"])
def test_each_barrier_around_shared_memory(name):
    for source in edits(name, BARRIER, ";"):
        # A thread that runs ahead of the writer finds nothing written, before there is a race.
        problem = rf"(?:{race_on(shared(name))}|reads (?:bytes \S+ of )?{shared(name)}.*never written)"
        assert_caught(name, source, problem)


def test_the_fence_on_each_side_of_the_semaphore():
    name = "grid reduction"
    before, after = edits(name, FENCE, ";", within="update_semaphore")
    assert_caught(name, before, race_on(buffers(name, "scratch")), "no __threadfence() before")
    assert_caught(name, after, race_on(buffers(name, "scratch")), "no __threadfence() after")


def test_the_barrier_before_the_semaphore():
    """The block reduce's own barriers come before the store of its result, and do not cover that."""
    name = "grid reduction"
    (source,) = edits(name, BARRIER, ";", within="update_semaphore")
    assert_caught(
        name, source, rf"(?:{race_on(buffers(name, 'scratch'))}|reads {buffers(name, 'scratch')}\[)"
    )


def test_the_barrier_after_the_semaphore():
    """Only the first thread hears that its block is the last, and meets no others in the reduction."""
    name = "grid reduction"
    (source,) = edits(name, r"__syncthreads_or\b", "", within="update_semaphore")
    assert_caught(name, source, r"waits at a (?:shuffle|barrier), but thread .* has returned")


def test_no_semaphore():
    name = "grid reduction"
    (source,) = edits(name, r"atomicInc\(.*?;", "true;", within="update_semaphore")
    partial = buffers(name, "scratch")
    assert_caught(name, source, rf"(?:{race_on(partial)}|reads {partial}\[.*never written)")


def test_a_counter_that_is_not_reset_leaves_the_next_result_unwritten():
    name = "grid reduction"
    (source,) = edits(name, r"atomicInc\((.*?), arrivals - 1\)", r"atomicAdd(\1, 1u)", "update_semaphore")
    plan, arrays = generated(name)
    broken = CudaExecutable(replace(plan, source=source), Simulator())
    assert_identical(broken(*arrays), eager(PROGRAMS[name][0], *arrays))
    assert np.isnan(broken(*arrays)).all()


@pytest.mark.parametrize(("region", "does"), [("input", "reads"), ("output", "writes")])
def test_the_guard_of_a_ragged_tail(region, does):
    name = "ragged tail"
    buffer = buffers(name, region)
    # Of the vector's access, and of each lane's.
    for source in edits(name, rf"\bif \((?=[^;]*\b{buffer}\[)(?![^;]*\bif \()", "if (true || "):
        assert_caught(name, source, rf"out of bounds: {does} {buffer}\[.*has 5003 elements")


@pytest.mark.parametrize(("helper", "region"), [("load_packed", "input"), ("store_packed", "output")])
def test_a_misaligned_vector(helper, region):
    name = "ragged tail"
    buffer = buffers(name, region)
    for source in edits(name, rf"({helper}<[^;]*?\b{buffer}\[)", r"\g<1>1 + "):
        assert_caught(name, source, rf"misaligned: accesses {buffer}\[.* not a multiple of 16")


def test_a_shuffle_after_an_early_return():
    name = "block reduce"
    (source,) = edits(name, r"(?s)__global__.*?\{", r"\g<0> if (threadIdx.x == 5) return;")
    assert_caught(name, source, r"waits at a shuffle, but thread \(?5\b.* has returned")
