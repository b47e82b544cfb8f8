"""Matmuls and convolutions in tiles. Small integers make every sum exact, so results must be equal.

`python tests/gpu/test_contractions.py 0 200` tries more seeds.
"""

import itertools
import logging
import math
import random
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from gpus import CRAMPED, TARGET, assert_no_spills, compile_for, gpu, in_every_order
from modules import build

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import hlir, loop
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module

DTYPES = [np.float32, np.float16, np.int32, np.float64, ml_dtypes.bfloat16, np.int8, np.int64]
# With one multiprocessor, small arrays get the largest tiles. With many, the smallest, and chunks.
MACHINES = [{"multiprocessors": 1}, {}, CRAMPED, {"multiprocessors": 8}]
EXTENTS = [12, 16, 17, 31, 32, 49, 64, 65, 100, 128, 130]


def integers(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def widened(*arrays):
    return [x.astype(np.int64) for x in arrays]


def assert_tiled(program):
    scripts = program.ir("sched").split("sched.script")[1:]
    assert any(script.count("in shared") == 2 for script in scripts), program.ir("sched")


def assert_equal(found, expected, dtype=np.float32):
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.astype(np.float64), expected.astype(dtype).astype(np.float64))


def random_matmul(seed):
    """An einsum of two operands, each stored in any order, with some extents symbolic."""
    choose = random.Random(seed)
    batch, rows, columns, depth = (
        choose.choice(options) for options in (["", "", "b"], ["i", "i", "hi"], ["j", "j", "gj"], ["k", "lk"])
    )
    sizes = {name: choose.choice(EXTENTS if name in "ijk" else [2, 3]) for name in "bhigjlk"}
    orders = [
        batch + "".join(choose.sample(groups, 2))
        for groups in ([rows, depth], [depth, columns], [rows, columns])
    ]
    symbolic = choose.choice(["", "", "", "i", "k", "bj", "hi"])
    return orders, sizes, symbolic


@pytest.mark.parametrize("seed", range(12))
def test_a_random_matmul(seed):
    (left, right, result), sizes, symbolic = random_matmul(seed)
    dtype, subscripts = DTYPES[seed % len(DTYPES)], f"{left},{right}->{result}"
    specs = [cinn.Spec([n if n in symbolic else sizes[n] for n in names], dtype) for names in (left, right)]
    machine = gpu(**MACHINES[seed % len(MACHINES)])
    program = compile_for(machine, lambda a, b: np.einsum(subscripts, a, b), *specs)
    assert_tiled(program)
    a, b = (integers([sizes[n] for n in names], dtype, seed) for names in (left, right))
    assert_equal(program(a, b), np.einsum(subscripts, *widened(a, b)), dtype)


def convolved(x, w, strides, dilations, low, high, groups):
    x = np.pad(x, [(0, 0), (0, 0), *zip(low, high)])
    spans = [(size - 1) * gap + 1 for size, gap in zip(w.shape[2:], dilations)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    taps = [1, *range(x.ndim, windows.ndim)], range(1, w.ndim)
    parts = zip(np.split(windows, groups, 1), np.split(w, groups))
    return np.moveaxis(np.concatenate([np.tensordot(*pair, taps) for pair in parts], -1), -1, 1)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_convolution(seed):
    choose, rank, dtype = random.Random(seed), [2, 1, 2, 3][seed % 4], DTYPES[seed % 3]
    strides, dilations, window, low, high = (
        [choose.choice(options) for _ in range(rank)]
        for options in ([1, 2], [1, 1, 2], [1, 2, 3], [0, 1], [0, 2])
    )
    groups, inputs, outputs = map(choose.choice, ([1, 1, 3], [3, 8, 20], [8, 24, 33]))
    image = [choose.choice([[70, 99], [12, 17], [9, 10]][rank - 1]) for _ in range(rank)]
    x = integers((choose.choice([1, 3]), groups * inputs, *image), dtype)
    w, bias = (
        integers((groups * outputs, inputs, *window), dtype, 1),
        integers((len(x), 1, *[1] * rank), dtype),
    )
    options = {"strides": strides, "dilations": dilations, "low": low, "high": high, "groups": groups}
    is_channels_last = choose.random() < 0.5

    def layer(b, x, w, bias):
        x = b.moveaxis(x, -1, 1) if is_channels_last else x
        y = b.apply(hlir.MaxOp, b.conv(x, w, **options), bias)
        return b.moveaxis(y, 1, -1) if is_channels_last else y

    expected = np.maximum(convolved(*widened(x, w), **options), *widened(bias))
    if is_channels_last:
        x, expected = np.moveaxis(x, 1, -1).copy(), np.moveaxis(expected, 1, -1)
    set_target(module := build(layer, x, w, bias), gpu(**MACHINES[seed // 2 % len(MACHINES)]))
    assert_tiled(program := cinn.compile(module, target=TARGET))
    assert_equal(program(x, w, bias), expected, dtype)


def test_one_program_serves_every_bucket_with_its_epilogue():
    w, bias = integers((20, 24)), integers(24)
    spec = cinn.Spec(("batch", "length", 20), np.float32)
    program = compile_for(gpu(), lambda x, w, bias: np.maximum(x @ w + bias, 0), spec, w, bias)
    assert_tiled(program)
    for shape in (0, 5), (1, 1), (2, 16), (3, 11), (8, 128), (5, 205):
        x = integers((*shape, 20))
        assert_equal(program(x, w, bias), np.maximum(x @ w + bias, 0))


def test_a_formula_is_tiled_too():
    A, B, r = lang.placeholder("A", (70, 33)), lang.placeholder("B", (50, 33)), lang.reduce_axis("r", 33)
    C = lang.compute("C", (70, 50), lambda i, j: lang.sum(A[i, r] * B[j, r], r))
    D = lang.compute("D", (70, 50), lambda i, j: C[i, j] * 2 + A[i, 0])
    assert_tiled(program := cinn.compile(lang.lower([A, B], [D]), target=TARGET))
    a, b = integers(A.shape), integers(B.shape, seed=1)
    assert_equal(program(a, b), a @ b.T * 2 + a[:, :1])


def test_padding_never_meets_an_infinity():
    a, b = integers((17, 13)), integers((13, 19))
    a[-1, -1], b[-1, -1], a[0, 0] = np.inf, -np.inf, np.nan
    assert_tiled(program := compile_for(gpu(), lambda a, b: a @ b, a, b))
    with np.errstate(invalid="ignore"):
        assert_equal(program(a, b), (a[:, :, None] * b).sum(1))


@pytest.mark.parametrize("depth", [100, 2100])
def test_the_next_step_is_loaded_early(depth):
    a, b = integers((70, depth)), integers((depth, 60), seed=1)
    program = compile_for(gpu(multiprocessors=2), lambda a, b: a @ b, a, b)
    assert "%early_a" in program.ir("loop") and "%early_b" in program.ir("loop")
    assert_equal(in_every_order(program, a, b, orders=2), a @ b)


def test_a_transposed_left_operand_is_read_as_it_lies():
    a, b = integers((20, 260)), integers((20, 256), seed=1)
    assert_tiled(program := compile_for(gpu(), lambda a, b: a.T @ b, a, b))
    assert len(program.kernels) == 1
    assert_equal(program(a, b), a.T @ b)


def test_a_long_symbolic_depth_is_shared_by_blocks():
    program = compile_for(gpu(), lambda x: x.T @ x, cinn.Spec(("n", 12), np.float32))
    assert_tiled(program)
    assert "loop.grid_reduce" in program.ir("loop")
    for length in 0, 1, 300, 3001:
        x = integers((length, 12))
        assert_equal(in_every_order(program, x, orders=2), x.T @ x)


def test_a_long_sum_is_accurate_in_one_block():
    """One accumulator would be out by 1.6e-4."""
    x = np.full((30_000, 12), np.sqrt(0.1), np.float32)
    assert_tiled(program := compile_for(gpu(multiprocessors=1), lambda x: x.T @ x, x, grid_reduce=False))
    np.testing.assert_allclose(program(x), x.T.astype(np.float64) @ x, rtol=2e-5)


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [
        (4096, 4096, 4096, np.float32),
        (4000, 1000, 4004, np.float64),
        (2048, 768, 3072, np.float16),
        (8, 4096, 4096, np.float32),
        (100_000, 64, 8, np.float32),
        (64, 2**20, 64, np.float32),
    ],
)
def test_a_large_matmul_fills_the_device_and_fits_its_registers(m, k, n, dtype):
    program = compile_for(Gpu(), lambda a, b: a @ b, cinn.Spec((m, k), dtype), cinn.Spec((k, n), dtype))
    (kernel,) = (op for op in parse_module(program.ir("loop")).ops if isinstance(op, loop.KernelOp))
    assert math.prod(extent.const for _, extent in kernel.blocks.data) >= 0.9 * Gpu().multiprocessors
    compiled = assert_no_spills(program, ["sm_90"])
    assert not any(resources.stack_bytes for resources in compiled.kernels.values())
    assert all(re.match(r"\.v[24]", load) for load in re.findall(r"ld\.global\.nc(\S+)", compiled.ptx))


def test_the_schedule_needs_no_isl():
    script = """
import sys, numpy as np, cinn_xdsl as cinn
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.base.gpu import Gpu
module = cinn.jit(lambda a: a @ a.T).trace(np.ones((50, 70), np.float32))
set_target(module, Gpu())
run_pipeline(module)
assert "alloc shared" in str(module) and "islpy" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    seeds = range(int(sys.argv[1]), int(sys.argv[2]))
    for seed, test in itertools.product(seeds, (test_a_random_matmul, test_a_random_convolution)):
        print(test.__name__, seed, flush=True)
        test(seed)
