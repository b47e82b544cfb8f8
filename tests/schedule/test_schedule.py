"""Schedules as people write them."""

import subprocess
import sys
from pathlib import Path

import gpus
import numpy as np
import pytest
from modules import ROOT
from random_schedules import REFERENCES, SHAPE, module_of

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.dialects.reading import parse_module

X = np.random.default_rng(0).standard_normal(SHAPE)
on_cpus = pytest.mark.parametrize("target", ["cpu", "c"])
everywhere = pytest.mark.parametrize("target", ["cpu", "c", gpus.TARGET])
any_shape = pytest.mark.parametrize("shape", [SHAPE, ("n", "m")], ids=["static", "symbolic"])


def schedule_of(name, shape=SHAPE):
    return cinn.Schedule(module_of(name, shape))


def check(name, schedule, target="cpu"):
    """It is compiled from its text, so each step is printed and parsed too."""
    program = cinn.compile(parse_module(str(schedule.module), "schedule"), target=target)
    np.testing.assert_allclose(program(X), REFERENCES[name](X), rtol=1e-9, atol=1e-12)
    return program


def names(nest):
    return [loop.name for loop in nest]


def test_the_loops_as_they_stand():
    a, b, r = lang.placeholder("A", (5, 7)), lang.placeholder("B", (7, 20)), lang.reduce_axis("r", 7)
    c = lang.compute("C", (5, 20), lambda i, j: lang.sum(a[i, r] * b[r, j], r))
    s = cinn.Schedule(lang.lower([a, b], [c]))
    i, j, r = s.loops(c)
    jo, ji = s.split(j, 16)
    s.reorder(i, jo, r, ji)
    s.vectorize(ji)
    s.parallel(i)
    assert (s.blocks, jo.extent, ji.extent) == (["C", "C.result"], 2, "min(16, 20 - jo * 16)")
    assert str(s).splitlines()[1:] == [
        "  for i in range(5):  # parallel",
        "    for jo in range(2):",
        "      C.sum: f32[16] = 0.0",
        "      for r in range(7):",
        "        for ji in range(min(16, 20 - jo * 16)):  # vector of 16",
        "          C.sum[ji] += A[i, r] * B[r, jo * 16 + ji]  # block C",
        "      for ji1 in range(min(16, 20 - jo * 16)):",
        "        C[i, jo * 16 + ji1] = C.sum[ji1]  # block C.result",
    ]
    x, y = np.arange(35, dtype=np.float32).reshape(5, 7), np.arange(140, dtype=np.float32).reshape(7, 20)
    np.testing.assert_array_equal(cinn.compile(s.module)(x, y), x @ y)


@everywhere
@any_shape
def test_a_skewed_stencil_runs_in_parallel_wavefronts(shape, target):
    s = schedule_of("stencil_in_place", shape)
    _, i, j = s.loops("relax")
    s.skew(i, j, 2)
    s.reorder(j, i)
    s.parallel(i)
    assert "loop.launch" in check("stencil_in_place", s, target).ir("loop").partition("loop.for j in")[2]


@on_cpus
@any_shape
def test_skewed_tiles(shape, target):
    s = schedule_of("stencil_in_place", shape)
    i, j = s.skew(*s.loops("relax")[1:])
    io, jo, ii, ji = s.tile(i, j, 4, 5)
    assert names(s.loops("relax")) == ["t", *names([io, jo, ii, ji])]
    check("stencil_in_place", s, target)


@everywhere
@any_shape
def test_a_triangle_by_columns(shape, target):
    s = schedule_of("lower_triangle", shape)
    i, j, _ = s.loops("G")
    s.reorder(j, i)
    s.parallel(j)
    assert f"for {i.name} in range({j.name}, {shape[0]}):" in str(s)
    check("lower_triangle", s, target)


@everywhere
@any_shape
def test_a_pipeline_in_overlapping_tiles(shape, target):
    s = schedule_of("chain", shape)
    s.compute_inline("A")
    s.reverse_compute_inline("T")
    io, jo, _, ji = s.tile(*s.loops("V"), 4, 8)
    s.compute_at("H", jo)
    s.compute_at("P", jo)
    s.vectorize(ji)
    s.parallel(io)
    s.parallel(jo)
    assert s.blocks == ["P", "H", "V"] and "P: f64[6, 10]" in str(s) and "H: f64[6, 8]" in str(s)
    assert len(check("chain", s, target).kernels) == 1


@everywhere
def test_each_stage_may_have_its_own_parallel_loop(target):
    s = schedule_of("chain")
    for block in s.blocks:
        s.parallel(s.fuse(*s.loops(block)))
    assert len(check("chain", s, target).kernels) == 5


@everywhere
def test_an_epilogue_follows_the_tiles_of_a_product(target):
    s = schedule_of("matmul")
    i, j, r = s.loops("C")
    _, jo, ii, ji = s.tile(i, j, 4, 8)
    s.reorder(r, ii, ji)
    s.reverse_compute_at("D", jo)
    init = s.decompose_reduction("C", r)
    s.vectorize(s.loops(init)[-1])
    assert "C: f64[4, 8]" in str(s) and s.blocks == ["C.init", "C", "C.result", "D"]
    check("matmul", s, target)


def test_tiles_in_shared_memory():
    s = schedule_of("matmul")
    i, j, r = s.loops("C")
    io, jo, ii, ji = s.tile(i, j, 4, 8)
    ro, ri = s.split(r, 8)
    s.reorder(ro, ri, ii, ji)
    s.reverse_compute_inline("D")
    s.compute_at(copy := s.cache_read("C", "x", "shared"), ro)
    s.bind(s.loops(copy)[-1], "threadIdx.x")
    for block in ("C", "C.result"):
        for loop, axis in zip(s.loops(block)[-2:], ("threadIdx.y", "threadIdx.x")):
            s.bind(loop, axis)
    s.bind(io, "blockIdx.y")
    s.bind(jo, "blockIdx.x")
    assert "__shared__" in check("matmul", s, gpus.TARGET).source()


def test_threads_share_the_copy_of_a_ragged_tile():
    s = schedule_of("matmul")
    io, jo, ii, ji = s.tile("i", "j", 4, 8)
    ro, _ = s.split("r", 8)
    s.bind(ii, "threadIdx.y")
    s.bind(ji, "threadIdx.x")
    s.compute_at(copy := s.cache_read("C", "x", "shared"), ro)
    s.bind(s.split(s.fuse(*s.loops(copy)[-2:]), 8)[1], "threadIdx.x")
    assert names(s.loops("C")[:5]) == names([io, jo, ro, ii, ji])
    check("matmul", s, gpus.TARGET)


def test_a_fused_ragged_tile_can_be_bound():
    s = schedule_of("chain")
    io, jo, ii, ji = s.tile("i", "j", 8, 8)
    s.bind(s.fuse(ii, ji), "threadIdx.x")
    s.parallel(io)
    s.parallel(jo)
    check("chain", s, gpus.TARGET)


@everywhere
def test_a_reduction_across_tasks(target):
    s = cinn.Schedule(cinn.jit(lambda x: x.sum()).trace(X))
    chunks, _ = s.split(s.fuse(*s.loops("sum")), parts=4)
    assert s.rfactor(chunks) == "sum.fold"
    s.parallel(chunks)
    assert cinn.compile(s.module, target=target)(X) == pytest.approx(X.sum())


@everywhere
@pytest.mark.parametrize("is_triangle", [False, True])
def test_tasks_that_come_back_to_their_partial_results(is_triangle, target):
    x, q, r = lang.placeholder("x", (3, 9, 9), np.float64), lang.reduce_axis("q", 3), lang.reduce_axis("r", 9)
    y = lang.compute("y", (9,), lambda j: lang.sum(x[q, r, j], (q, r), where=r <= j if is_triangle else True))
    s = cinn.Schedule(lang.lower([x], [y]))
    s.reorder("q", "j")
    s.rfactor("q")
    s.skew("j", "r", 0 if is_triangle else 1)
    s.reorder("r", "j")
    s.parallel("q")
    values = np.random.default_rng(0).standard_normal(x.shape)
    expected = (np.triu(values) if is_triangle else values).sum(axis=(0, 1))
    np.testing.assert_allclose(cinn.compile(s.module, target=target)(values), expected)


def test_a_clamped_stencil_computes_only_its_tile():
    x = lang.placeholder("x", ("n",))
    twice = lang.compute("twice", x.shape, lambda i: x[i] * 2)
    last = x.shape[0] - 1
    y = lang.compute(
        "y", x.shape, lambda j: twice[lang.clip(j - 1, 0, last)] + twice[lang.clip(j + 1, 0, last)]
    )
    s = cinn.Schedule(lang.lower([x], [y]))
    s.compute_at("twice", s.split("j", 8)[0])
    extent = s._kernels.loop("i").extent
    assert [extent.evaluate({"n": 29, "jo": tile}) for tile in range(4)] == [9, 10, 10, 6]
    padded = np.pad(values := np.arange(29, dtype=np.float32), 1, "edge") * 2
    np.testing.assert_array_equal(cinn.compile(s.module, opt_level=0)(values), padded[:-2] + padded[2:])


def test_fused_tiles_of_symbolic_extent_run_in_parallel():
    s = schedule_of("chain", ("n", "m"))
    s.parallel(s.fuse(*s.tile("i", "j", 4, 8)[:2]))
    check("chain", s)


def test_lanes_may_pass_a_value_to_an_earlier_iteration_but_not_to_a_later_one():
    s = schedule_of("stencil_in_place")
    _, i, j = s.loops("relax")
    with pytest.raises(
        cinn.ScheduleError, match=r"j=0 of block `relax` writes y\[1, 1\], and then iteration j=1"
    ):
        s.vectorize(j)
    s.skew(i, j, 1)
    s.reorder(j, i)
    # Each lane reads the element that the next one overwrites.
    with pytest.raises(cinn.ScheduleError, match="cannot run loop `i` in parallel"):
        s.parallel(i)
    s.vectorize(i)
    check("stencil_in_place", s)


@pytest.mark.parametrize(
    ("extent", "lanes"), [(1, 2), (13, 16), (24, 8), (64, 64), (1000, None), ("n", None)]
)
def test_a_loop_of_any_length_can_be_vectorized(extent, lanes):
    x = lang.placeholder("x", (extent,))
    s = cinn.Schedule(lang.lower([x], [lang.compute("y", x.shape, lambda i: x[i] + i)]))
    s.vectorize("i")
    assert f"# vector of {lanes or s.vector_bytes // 4}" in str(s)
    values = np.ones(77 if extent == "n" else extent, np.float32)
    np.testing.assert_array_equal(cinn.compile(s.module)(values), values + np.arange(len(values)))


def test_the_accumulators_of_a_variance_are_widened_together():
    s = schedule_of("column_variance")
    i, r = s.loops("variance")
    s.reorder(s.split(r, 4)[0], i)
    check("column_variance", s)
    s = schedule_of("row_argmin")
    s.decompose_reduction("argmin", s.loops("argmin")[0])
    s.parallel(s.loops("argmin")[0])
    check("row_argmin", s)


def test_the_accumulators_of_an_argmin_leave_a_launch_together():
    s = schedule_of("lower_triangle")
    row, column = s.loops("M")
    s.reorder(column, row)
    s.bind(s.loops(s.cache_read("M", "G"))[-1], "threadIdx.x")
    s.parallel("i")
    s.parallel(s.loops("M.result")[0])
    assert len(check("lower_triangle", s, gpus.TARGET).kernels) >= 3


def test_the_blocks_of_a_traced_function_are_named_after_its_operations():
    s = schedule_of("softmax")
    assert s.blocks == ["max", "exp", "sum", "output0"]
    s.compute_inline("exp")
    s.parallel(s.loops("max")[0])
    for block in s.blocks:
        s.vectorize(s.loops(block)[-1])
    s.prefetch("i", "x")
    assert "prefetch(x[i + 1, 0])" in str(s)
    check("softmax", s)


def test_a_kernel_that_has_had_no_step_is_scheduled_automatically():
    x = np.random.default_rng(0).standard_normal((1500, 700))
    s = cinn.Schedule(cinn.jit(lambda x: x - x.mean()).trace(x))
    assert s.blocks == ["kernel0/sum", "kernel0/output0", "kernel1/output0"]
    s.unroll(s.split(s.loops("sum")[-1], 4)[1])
    program = cinn.compile(s.module)
    assert [launch.blocks[0] == 1 for launch in program.kernels] == [True, False]
    np.testing.assert_allclose(program(x), x - x.mean(), atol=1e-12)


def test_a_schedule_goes_on_from_a_saved_script(tmp_path):
    s = schedule_of("matmul")
    s.split("j", 4)
    (path := tmp_path / "first.mlir").write_text(str(s.module))
    later = cinn.Schedule(path)
    assert str(later) == str(s)
    later.reorder("r", "ji")
    check("matmul", later)


def test_a_refused_step_changes_nothing_and_names_its_line():
    s = schedule_of("stencil_in_place")
    _, i, j = s.loops("relax")
    before = str(s), str(s.module)
    with pytest.raises(cinn.ScheduleError) as refusal:
        s.tile(i, j, 4, 4)
    assert Path(refusal.value.place.file) == Path(__file__) and "s.tile(i, j, 4, 4)" in str(refusal.value)
    assert (str(s), str(s.module)) == before
    s.split(j, 4)
    check("stencil_in_place", s)


def test_the_automatic_schedules_do_not_import_isl():
    code = """if True:
        import sys, workloads, cinn_xdsl as cinn
        from cinn_xdsl.base.gpu import Gpu
        from cinn_xdsl.base.target import Target
        from cinn_xdsl.passes.pipelines import compile_for
        for name in workloads.NAMES:
            specs = [cinn.Spec(x.shape, x.dtype) for x in workloads.inputs(name)]
            for machine in (Target.host(), Gpu()):
                compile_for(machine, cinn.jit(getattr(workloads, name)).trace(*specs))
        assert "islpy" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "benchmarks", check=True)


@everywhere
def test_a_loaded_index_that_is_guarded_on_both_sides(target):
    text = """
    !row = !hlir.tensor<i64[n]>
    sched.kernel @k(%x: !loop.buffer<i64[2, n]>) -> (%y: !loop.buffer<i64[n]>) {
      sched.for j < n {
        sched.block take {
          %at = sched.load %x[0, j] : i64
          loop.let at = %at
          %v = sched.load %x[1, at] where [at >= 0, at < n] : i64
          sched.store %v, %y[j]
        }
      }
    }
    func.func @main(%x: !hlir.tensor<i64[2, n]>) -> !row {
      %y = sched.call [@k](%x) : !row
      func.return %y : !row
    }"""
    program = cinn.compile(parse_module(text, "take"), target=target)
    assert program(np.array([[-1, 3, 4, -2, 0], [5, 6, 7, 8, 9]])).tolist() == [0, 8, 9, 0, 5]
