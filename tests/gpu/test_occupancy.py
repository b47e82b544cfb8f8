"""Large problems of awkward shapes fill the device and fit its registers. They are compiled, and not run."""

import math

import awkward
import ml_dtypes
import numpy as np
import pytest
import workloads
from gpus import assert_no_spills, compile_for

import cinn_xdsl as cinn
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.reading import parse_module


def norm(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def group_norm_nhwc(groups):
    return lambda x: norm(x.reshape(*x.shape[:3], groups, -1), (1, 2, 4)).reshape(x.shape)


PROBLEMS = {
    "8 groups in NHWC": (group_norm_nhwc(8), (32, 56, 56, 256)),
    "32 groups in NHWC": (group_norm_nhwc(32), (8, 64, 64, 320)),
    "a norm over a middle axis": (lambda x: norm(x, 2), (3, 64, 128, 256)),
    "a mean of a few losses": (lambda x: (x * x).mean((1, 2, 3)).mean(), (4, 3, 1024, 1024)),
    "the largest column": (lambda x: x.sum(0).max(), (65536, 1024)),
    "the larger of two rows": (lambda x: x.sum(1).max(), (2, 2**24)),
    "a transposed sum": (lambda x: x.transpose(2, 3, 1, 0).sum(0), (1000, 64, 64, 2)),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_multiprocessor_has_work(name):
    function, shape = PROBLEMS[name]
    module = parse_module(compile_for(Gpu(), function, cinn.Spec(shape, np.float32)).ir("loop"), name)
    for kernel in (op for op in module.ops if isinstance(op, loop.KernelOp)):
        if any(argument.type.size == math.prod(shape) for argument in kernel.args):
            blocks = math.prod(extent.const for _, extent in kernel.blocks.data)
            assert blocks >= Gpu().multiprocessors
            assert blocks * math.prod(kernel.thread_counts.values()) >= Gpu().multiprocessors * Gpu().threads


@pytest.mark.parametrize("name", awkward.NAMES)
def test_the_awkward_suite_stays_in_registers(name):
    report = assert_no_spills(compile_for(Gpu(), getattr(awkward, name), *awkward.inputs(name)), ["sm_90"])
    assert not any(kernel.stack_bytes for kernel in report.kernels.values())


def rms_norm_backward(x, dy):
    scale = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    unit = x * scale
    return scale * (dy - unit * (dy * unit).mean(-1, keepdims=True)), (dy * unit).sum(0)


def divergence(a, b):
    p, q = workloads.softmax(a), workloads.softmax(b)
    return (p * np.log(p / q)).sum(-1)


@pytest.mark.parametrize(
    ("length", "dtype"),
    [(8192, np.float64), (16384, np.float32), (32768, np.float32), (32768, ml_dtypes.bfloat16)],
)
@pytest.mark.parametrize("function", [rms_norm_backward, divergence])
def test_long_rows_of_two_arrays_do_not_spill(function, length, dtype):
    rows = cinn.Spec((4096, length), dtype)
    assert_no_spills(compile_for(Gpu(), function, rows, rows), ["sm_90"])
