"""`hlir.for` and `hlir.while`, from text to native code, against NumPy."""

import re
import signal
import threading
import time
from functools import cache

import gpus
import numpy as np
import pytest
import random_loops

import cinn_xdsl as cinn
from cinn_xdsl.backends.dot import graph_of
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.dialects.retyping import substitute_symbols
from cinn_xdsl.passes import Rewriter, rewrite_pass
from cinn_xdsl.passes.pipelines import run_pipeline

TARGETS = ["reference", "cpu", "c", gpus.TARGET]
on_each_target = pytest.mark.parametrize("target", TARGETS)

TYPES = """
!x = !hlir.tensor<f64[n]>
!steps = !hlir.tensor<f64[m]>
!rows = !hlir.tensor<f64[m, n]>
!row = !hlir.tensor<f64[1, n]>
!number = !hlir.tensor<f64[]>
!flag = !hlir.tensor<bool[]>
!index = !hlir.tensor<i64[]>
!indices = !hlir.tensor<i64[n]>
!one = !hlir.tensor<i64[1]>
"""

# It rotates two arrays, reads a costly invariant, and keeps each step in a row.
WAVE = """
func.func @main(%x: !x, %speed: !x, %blank: !rows) -> (!x, !x, !rows) {
  %before, %now, %history = hlir.for step < m carrying(%old = %x : !x, %u = %x : !x, %kept = %blank : !rows)
      reading(%c = %speed : !x) {
    %gain = hlir.tanh %c : !x
    %mirror = hlir.slice %u from [n - 1] step [-1] : !x -> !x
    %pull = hlir.mul %gain, %mirror : !x
    %new = hlir.sub %pull, %old : !x
    %flat = hlir.reshape %new : !x -> !row
    %more = hlir.update_slice %kept, %flat from [m - 1 - step, 0] step [1, 1] : !rows, !row -> !rows
    hlir.yield %u, %new, %more : !x, !x, !rows
  }
  func.return %before, %now, %history : !x, !x, !rows
}"""

NEWTON = """
func.func @main(%a: !x, %start: !flag) -> (!x, !flag) {
  %limit = hlir.constant f64[1.0e-9] : !number
  %half = hlir.constant f64[0.5] : !x
  %stopped, %root = hlir.while carrying(%go = %start : !flag, %x = %a : !x)
      reading(%square = %a : !x, %h = %half : !x, %tolerance = %limit : !number) {
    %ratio = hlir.div %square, %x : !x
    %sum = hlir.add %x, %ratio : !x
    %next = hlir.mul %sum, %h : !x
    %change = hlir.sub %next, %x : !x
    %size = hlir.abs %change : !x
    %error = hlir.reduce_sum %size over [0] : !x -> !number
    %again = hlir.greater %error, %tolerance : !number -> !flag
    hlir.yield %again, %next : !flag, !x
  }
  func.return %root, %stopped : !x, !flag
}"""

# A permutation, a value that is yielded twice, and an invariant that is yielded.
SHUFFLE = """
func.func @main(%x: !x, %y: !x, %steps: !steps) -> (!x, !x, !x, !x, !x) {
  %r0, %r1, %r2, %r3, %r4 = hlir.for t < m
      carrying(%u = %x : !x, %v = %y : !x, %a = %x : !x, %b = %y : !x, %c = %x : !x) reading(%k = %y : !x) {
    %ab = hlir.sub %a, %b : !x
    %uc = hlir.mul %u, %c : !x
    %new = hlir.add %ab, %uc : !x
    hlir.yield %v, %u, %new, %new, %k : !x, !x, !x, !x, !x
  }
  func.return %r0, %r1, %r2, %r3, %r4 : !x, !x, !x, !x, !x
}"""

# It follows links for as long as they are not negative.
CHASE = """
func.func @main(%links: !indices, %first: !one, %start: !flag) -> !one {
  %stopped, %last = hlir.while carrying(%go = %start : !flag, %at = %first : !one)
      reading(%l = %links : !indices) {
    %next = hlir.gather %l, %at axis 0 : !indices, !one -> !one
    %scalar = hlir.reshape %next : !one -> !index
    %zero = hlir.constant i64[0] : !index
    %again = hlir.greater_equal %scalar, %zero : !index -> !flag
    hlir.yield %again, %next : !flag, !one
  }
  func.return %last : !one
}"""

WINDOW = """
func.func @main(%x: !x, %steps: !steps) -> !hlir.tensor<f64[2]> {
  %zeros = hlir.constant f64[0.0] : !hlir.tensor<f64[2]>
  %total = hlir.for i < m carrying(%old = %zeros : !hlir.tensor<f64[2]>) reading(%all = %x : !x) {
    %inner = hlir.for j < i carrying(%sum = %old : !hlir.tensor<f64[2]>) reading(%same = %all : !x) {
      %pair = hlir.slice %same from [i + j] step [1] : !x -> !hlir.tensor<f64[2]>
      %new = hlir.add %sum, %pair : !hlir.tensor<f64[2]>
      hlir.yield %new : !hlir.tensor<f64[2]>
    }
    hlir.yield %inner : !hlir.tensor<f64[2]>
  }
  func.return %total : !hlir.tensor<f64[2]>
}"""

CALLS = """
func.func @main(%x: !x, %steps: !steps) -> !x {
  %y = hlir.for t < m carrying(%old = %x : !x) {
    %new = hlir.custom_call "NAME"(%old) : !x
    hlir.yield %new : !x
  }
  func.return %y : !x
}"""

TWICE = """
func.func @main(%x: !x) -> !x {
  hlir.require [n >= 2] else ValueError "it needs two"
  %y = hlir.for t < 2 carrying(%old = %x : !x) {
    %step = hlir.extent (t + 1) : !index
    %wide = hlir.broadcast %step : !index -> !indices
    %term = hlir.cast %wide : !indices -> !x
    %new = hlir.add %old, %term : !x
    hlir.yield %new : !x
  }
  func.return %y : !x
}"""


def module_of(text):
    return parse_module(TYPES + text, "loops.mlir")


@cache
def compiled(text, target="cpu", **options):
    return cinn.compile(module_of(text), target=target, **options)


def numbers(*shape):
    return np.random.default_rng(shape).random(shape) + 0.5


def check_wave(program, sizes=((0, 3), (1, 0), (1, 5), (4, 37), (5, 37))):
    for m, n in sizes:
        x, speed, history = numbers(n), numbers(n) * 2, np.zeros((m, n))
        results = program(x, speed, history)
        assert not history.any() and not any(np.shares_memory(result, x) for result in results)
        old = u = x
        for step in range(m):
            old, u = u, np.tanh(speed) * u[::-1] - old
            history[m - 1 - step] = u
        for result, expected in zip(results, (old, u, history), strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-12, atol=1e-12)


def check_newton(program, n=9):
    a = numbers(n) * 50
    root, stopped = program(a, np.True_)
    np.testing.assert_allclose(root, np.sqrt(a), rtol=1e-14)
    assert not stopped
    np.testing.assert_array_equal(program(a, np.False_)[0], a)


def launches_in_loops(program):
    return [kernel.name for kernel in program.kernels if kernel.loops]


@on_each_target
def test_for(target):
    check_wave(compiled(WAVE, target))


@on_each_target
def test_while(target):
    check_newton(compiled(NEWTON, target))


@pytest.mark.parametrize("target", TARGETS[1:])
def test_static_extents_and_several_blocks(target):
    n = 300 if target == gpus.TARGET else 150_001
    check_newton(cinn.compile(module_of(NEWTON), shapes={"a": [n]}, target=target), n)


@pytest.mark.parametrize("target", ["cpu", gpus.TARGET])
def test_no_iteration_copies(target):
    program = compiled(SHUFFLE, target)
    for steps in range(4):
        x, y = numbers(11), numbers(11) * 3
        u, v, a, b, c = x, y, x, y, x
        for _ in range(steps):
            u, v, a, b, c = v, u, a - b + u * c, a - b + u * c, y
        np.testing.assert_equal(program(x, y, np.zeros(steps)), (u, v, a, b, c))
    # The first iteration runs apart, in a loop up to min(m, 1).
    repeated = [kernel for kernel in program.kernels if kernel.loops and "min" not in str(kernel.loops)]
    assert [kernel.name[:6] for kernel in repeated] == ["kernel"]


@on_each_target
def test_a_failure_ends_a_while_loop(target):
    program, first = compiled(CHASE, target), np.array([0])
    assert program(np.array([2, -7, 1]), first, np.True_) == [-7]
    # A gather that fails gives 0, which would lead round again.
    with pytest.raises(IndexError, match=r"loops\.mlir:15"):
        program(np.array([1, 9]), first, np.True_)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_slices_are_required_to_fit_in_every_iteration(target):
    program = compiled(WINDOW, target)
    for n, m in (0, 0), (0, 1), (3, 2), (7, 4):
        x = numbers(n)
        expected = sum((x[i + j : i + j + 2] for i in range(m) for j in range(i)), np.zeros(2))
        np.testing.assert_array_equal(program(x, np.zeros(m)), expected)
    with pytest.raises(IndexError, match=r"the slice leaves axis 0 of f64\[n\], for i < m and j < i"):
        program(numbers(6), np.zeros(4))


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_other_threads_run_and_a_signal_ends_an_endless_loop(target):
    program, main = compiled(CHASE, target), threading.get_ident()

    def interrupt():
        time.sleep(0.05)
        signal.pthread_kill(main, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for call in program, program.profile:
            thread = threading.Thread(target=interrupt)
            with pytest.raises(KeyboardInterrupt):
                thread.start()
                call(np.array([1, 0]), np.array([0]), np.True_)
            thread.join()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert program(np.array([-1]), np.array([0]), np.True_) == [-1]


def test_a_row_of_a_carried_array_is_written_in_place():
    program = compiled(WAVE)
    host = program.ir("loop").partition("func.func")[2]
    assert host.count("loop.alloc output : !loop.buffer<f64[m, n]>") == 1
    assert not re.search(r"scratch.*f64\[m, n\]", host)
    assert all(not name.startswith("copy") for name in launches_in_loops(program))


def test_an_update_is_required_to_fit_in_every_iteration():
    program = compiled(WAVE.replace("[m - 1 - step, 0]", "[step + 1, 0]"), "reference")
    with pytest.raises(IndexError, match="for step < m"):
        program(numbers(2), numbers(2), numbers(3, 2))


def test_the_debugging_jit():
    check_wave(compiled(WAVE, opt_level=0))


@pytest.mark.parametrize("stage", ["fused", "sched", "loop"])
def test_each_stage_resumes(stage):
    for text in WAVE, NEWTON:
        program = compiled(text)
        assert cinn.compile(parse_module(program.ir(stage), "resumed.mlir")).source() == program.source()
    if stage != "loop":
        check_wave(cinn.compile(parse_module(compiled(WAVE).ir(stage), "resumed.mlir"), target="reference"))


@pytest.mark.parametrize("target", ["cpu", gpus.TARGET])
def test_reports(target):
    wave, newton = compiled(WAVE, target), compiled(NEWTON, target)
    schedules = {row[3]: row[1] for row in wave.explain().rows}
    assert not schedules["tanh"].startswith("for")
    assert all(text.startswith("for t in 0 to m\n") for ops, text in schedules.items() if "mul" in ops)
    assert any(row[1].startswith("while\n") and "div" in row[3] for row in newton.explain().rows)
    rows = newton.profile(numbers(9), np.True_).rows
    assert [row[0] for row in rows[:-1]] == [kernel.name for kernel in newton.kernels]
    assert all(float(row[1]) > 0 for row in rows)
    assert 'label="for step < m"' in graph_of(parse_module(wave.ir("fused"), "f"))
    assert "while\\n" in graph_of(parse_module(newton.ir("loop"), "f"))


def test_a_schedule_by_hand():
    schedule = cinn.Schedule(module_of(TWICE))
    _, inner = schedule.split("i", 4)
    schedule.vectorize(inner, 4)
    np.testing.assert_array_equal(cinn.compile(schedule.module)(np.arange(9.0)), np.arange(9.0) + 3)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_custom_call_with_a_loop_and_a_requirement_of_its_own(target):
    cinn.register_kernel("add_three", replace=True)(module_of(TWICE))
    program = compiled(CALLS.replace("NAME", "add_three"), target)
    np.testing.assert_array_equal(program(np.arange(3.0), np.zeros(5)), np.arange(3.0) + 15)
    with pytest.raises(ValueError, match="it needs two"):
        program(np.ones(1), np.zeros(5))


def test_a_native_call():
    source = """extern "C" __global__ void halve(const double* x, double* y) {
        y[blockIdx.x] = x[blockIdx.x] / 2; }"""
    cinn.register_kernel("halve", "cuda", np.float64, launch=lambda x: (x.size, 1), replace=True)(source)
    program = compiled(CALLS.replace("NAME", "halve"), gpus.TARGET)
    np.testing.assert_array_equal(program(np.arange(3.0), np.zeros(3)), np.arange(3.0) / 8)


@pytest.mark.parametrize("target", ["cpu", gpus.TARGET])
def test_the_host_repeats_a_body_with_ops_that_do_not_compile(target):
    wave = compiled(WAVE, target, deny=("hlir.mul",))
    check_wave(wave)
    assert wave.foreign == ["hlir.mul"] and launches_in_loops(wave)
    assert wave.profile(numbers(3), numbers(3), numbers(2, 3)).rows[0][0] == "hlir.for"
    assert (
        cinn.compile(parse_module(wave.ir("loop"), "resumed.mlir"), target=target).source() == wave.source()
    )
    check_newton(compiled(NEWTON, target, deny=("hlir.div",)))


@pytest.mark.parametrize(("seed", "target"), list(enumerate([*["cpu"] * 4, "c", gpus.TARGET])))
def test_random_nests(seed, target):
    random_loops.check(seed, target)


@pytest.mark.parametrize("seed", range(10, 14))
def test_random_nests_that_the_host_repeats(seed):
    random_loops.check(seed, "reference", deny=("hlir.xor", "hlir.add"))


def test_a_carried_array_streams_only_beyond_the_caches():
    def streams(n):
        module = module_of(TWICE)
        substitute_symbols(module, {"n": n})
        run_pipeline(module, "sched")
        return "stream_store" in str(module)

    assert [streams(1 << 20), streams(1 << 22)] == [False, True]


def test_a_pass_of_the_user_s_reaches_into_a_body():
    @rewrite_pass("subtract", stage="fused")
    def subtract(op: hlir.AddOp, rewriter: Rewriter):
        rewriter.replace(op, hlir.SubOp(op.lhs, op.rhs))

    np.testing.assert_array_equal(compiled(TWICE, passes=(subtract,))(np.zeros(2)), [-3, -3])
