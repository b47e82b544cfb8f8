"""The benchmarks' workloads, on their real inputs, and what the compiler reports of their kernels."""

import re
from functools import cache

import numpy as np
import pytest
import workloads
from execution.compare import in_float64
from execution.workload_checks import assert_right, most_kernels, symbolic_specs, with_leading_extent
from gpus import TARGET, assert_no_spills, in_every_order

import cinn_xdsl as cinn
from cinn_xdsl.dialects.module import STAGES
from cinn_xdsl.dialects.reading import parse_module

SPLIT_ACROSS_BLOCKS = (
    "batch_norm_nhwc",
    "batch_norm_nchw",
    "layer_norm_backward",
    "cross_entropy",
    "summary_stats",
)
WIDE_LOAD = r"ld\.global\.nc\.(v4\.[a-z]32|v2\.[a-z]64)"


@cache
def compiled(name, symbolic=False, **options):
    arrays = workloads.inputs(name)
    jitted = cinn.jit(getattr(workloads, name), target=TARGET, **options)
    return jitted.compile(*(symbolic_specs(name, arrays) if symbolic else arrays))


def check(name, program, arrays, orders=3):
    found = in_every_order(program, *arrays, orders=orders)
    assert_right(name, found, in_float64(getattr(workloads, name), *arrays))


@pytest.mark.parametrize("name", workloads.NAMES)
class TestWorkload:
    def test_it_matches_float64(self, name):
        check(name, compiled(name), workloads.inputs(name))

    def test_it_matches_with_a_symbolic_leading_extent(self, name):
        arrays = workloads.inputs(name)
        for extent in (3, len(arrays[0]) // 4 + 1):
            check(name, compiled(name, symbolic=True), with_leading_extent(name, arrays, extent), orders=1)

    @pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
    def test_its_kernels_stay_in_registers_and_move_16_bytes(self, name, symbolic):
        program = compiled(name, symbolic=True) if symbolic else compiled(name)
        assert 1 <= len(program.kernels) <= most_kernels(name)
        report = assert_no_spills(program)
        assert not any(kernel.stack_bytes for kernel in report.kernels.values())
        # Rows of a symbolic length also have buckets for when they are not aligned.
        wide = [code for code in report.ptx.split(".entry") if re.search(WIDE_LOAD, code)]
        assert {re.match(r" (kernel\d+)", code)[1] for code in wide} == {k.name for k in program.kernels}

    def test_it_resumes_from_each_printed_stage(self, name):
        program = compiled(name)
        for stage in STAGES:
            assert (
                cinn.compile(parse_module(program.ir(stage), stage), target=TARGET).source()
                == program.source()
            )

    def test_its_indices_have_32_bits(self, name):
        kernels = compiled(name).source().split("__global__")[1:]
        lines = [line for kernel in kernels for line in kernel.splitlines()]
        wide = [line for line in lines if re.search(r"for \(long long|\(long long\)\w+ \*", line)]
        assert not wide


@pytest.mark.parametrize("name", SPLIT_ACROSS_BLOCKS)
class TestGridReduction:
    def test_all_its_reductions_share_one_semaphore(self, name):
        program = compiled(name)
        assert program.kernels[0].cross_block
        assert program.ir("loop").count("loop.update_semaphore") == 1

    def test_the_option_turns_it_off(self, name):
        program = compiled(name, grid_reduce=False)
        assert "semaphore" not in program.source()
        check(name, program, workloads.inputs(name), orders=1)


def test_a_softmax_reads_each_row_once_and_needs_no_barrier():
    source = compiled("softmax").source()
    assert source.count("&x[") == 1
    assert "__shfl" in source and "__syncthreads" not in source


def test_a_long_row_has_a_block_and_is_read_once():
    program = compiled("rms_norm")
    assert program.kernels[0].blocks == (len(workloads.inputs("rms_norm")[0]),)
    assert program.source().count("&x[") == 1


def test_a_transpose_goes_through_shared_memory_with_padded_rows():
    assert "__shared__ __align__(16) float a1[4160];" in compiled("transpose_add").source()


def test_nearest_centre_never_holds_the_distances():
    program = compiled("nearest_centre")
    assert "scratch" not in program.ir("loop") and "shared" not in program.ir("loop")
    assert program(*workloads.inputs("nearest_centre")).dtype == np.intp
