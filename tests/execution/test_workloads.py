"""The benchmarks' workloads, on their real inputs."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import workloads
from execution.compare import as_tuple, eager, in_float64, signature_of
from execution.workload_checks import assert_right, most_kernels, symbolic_specs, with_leading_extent

import cinn_xdsl as cinn
from cinn_xdsl.dialects.module import STAGES
from cinn_xdsl.dialects.reading import parse_module


def compiled(name):
    function, arrays = getattr(workloads, name), workloads.inputs(name)
    return cinn.jit(function).compile(*arrays)


@pytest.fixture(scope="module", params=workloads.NAMES)
def workload(request):
    name = request.param
    function, arrays = getattr(workloads, name), workloads.inputs(name)
    jitted = cinn.jit(function)
    return SimpleNamespace(
        name=name,
        function=function,
        arrays=arrays,
        expected=in_float64(function, *arrays),
        jitted=jitted,
        static=jitted.compile(*arrays),
        symbolic=jitted.compile(*symbolic_specs(name, arrays)),
    )


def test_it_matches_float64(workload):
    assert_right(workload.name, workload.jitted(*workload.arrays), workload.expected)


def test_it_matches_with_a_symbolic_leading_extent(workload):
    assert_right(workload.name, workload.symbolic(*workload.arrays), workload.expected)


def test_the_symbolic_program_takes_another_extent(workload):
    arrays = with_leading_extent(workload.name, workload.arrays, 3)
    found = as_tuple(workload.symbolic(*arrays))
    assert [a.dtype for a in found] == [a.dtype for a in eager(workload.function, *arrays)]
    assert_right(workload.name, found, in_float64(workload.function, *arrays))


def test_kernel_count(workload):
    most = most_kernels(workload.name)
    assert 1 <= len(workload.static.kernels) <= most
    assert 1 <= len(workload.symbolic.kernels) <= most


def test_a_call_allocates_only_its_results_and_a_little_scratch(workload):
    workload.jitted(*workload.arrays)
    tracemalloc.start()
    try:
        workload.jitted(*workload.arrays)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # tracemalloc would see a copy of an input, or NumPy's temporaries, but sees no result and no scratch.
    assert peak < 4096
    first = workload.arrays[0]
    for program in (workload.static, workload.symbolic):
        assert signature_of(program).scratch_bytes.evaluate({"n": len(first)}) <= first.nbytes // 16


@pytest.mark.parametrize("stage", STAGES)
def test_it_resumes_from_a_printed_stage(workload, stage):
    resumed = cinn.compile(parse_module(workload.static.ir(stage), stage))
    assert resumed.source() == workload.static.source()


def test_four_full_reductions_share_one_kernel_and_one_semaphore():
    program = compiled("summary_stats")
    (kernel,), text = program.kernels, program.ir("loop")
    assert kernel.cross_block
    assert text.count("loop.update_semaphore") == text.count("loop.alloc semaphore") == 1


def test_batch_norm_splits_its_rows_across_tasks():
    statistics = compiled("batch_norm_nhwc").kernels[0]
    assert (statistics.layout, statistics.cross_block) == ("RS", True)
    assert all(blocks.const >= 16 for blocks in statistics.blocks)


def test_nearest_centre_never_holds_the_distances():
    program = compiled("nearest_centre")
    points, centres = workloads.inputs("nearest_centre")
    assert signature_of(program).scratch_bytes.const == 0
    module = parse_module(program.ir("loop"), "loop")
    sizes = [op.results[0].type.size.const for op in module.walk() if op.name == "loop.alloc"]
    assert max(sizes) == len(points)
    assert sum(sizes) < len(points) * len(centres) // 16
    assert program(points, centres).dtype == np.intp
