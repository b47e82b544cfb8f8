"""A structure is planned and compiled once, and each program of it keeps its own names and places."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from modules import build

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes import Rewriter, rewrite_pass
from cinn_xdsl.runtime.cuda.simulator.device import simulator

X = np.linspace(-1, 1, 5003, dtype=np.float32)


@contextmanager
def counting(built, shared):
    gc.collect()
    before = cinn.stats()
    yield
    after = cinn.stats()
    assert (after.plans_built - before.plans_built, after.plans_shared - before.plans_shared) == (
        built,
        shared,
    )
    assert (after.kernels_compiled > before.kernels_compiled) == bool(built)


def weighted(values, op=hlir.MulOp):
    weight = Weight.of(values)
    return build(lambda b, x: b.emit(op(x, b.constant(weight, DType.f32, X.shape))), X)


def first(table, index):
    return np.exp(table[index])


def second(values, at):
    return np.exp(values[at])


def apart(values, at):
    found = values[at]
    return np.exp(found)


@pytest.mark.parametrize("target", ["cpu", "c", "cuda-sim"])
def test_names_and_places_stay_each_programs_own(target):
    index, functions = np.arange(11), (first, second, apart)
    with counting(built=1, shared=1):
        programs = [cinn.jit(f, target=target).compile(X, index) for f in functions[:2]]
    programs.append(cinn.jit(apart, target=target).compile(X, index))
    for function, program in zip(functions, programs):
        assert tuple(program.inputs) == function.__code__.co_varnames[:2]
        np.testing.assert_allclose(program(X, index), function(X, index), rtol=1e-6)
        with pytest.raises(IndexError) as raised:
            program(X, index + 5000)
        assert raised.value.place.line == function.__code__.co_firstlineno + 1
    assert "table" not in programs[1].source()


def test_an_equal_module_runs_no_pass(monkeypatch):
    program = cinn.compile(weighted(X))
    monkeypatch.setattr("cinn_xdsl.api.stages.run_pipeline", None)
    with counting(built=0, shared=1):
        again = cinn.compile(weighted(X))
    assert again.kernels == program.kernels
    np.testing.assert_array_equal(again(X), X * X)


@pytest.mark.parametrize("target", ["cpu", "c", "cuda-sim"])
def test_other_weights_share_the_code_and_are_freed_alone(target):
    with counting(built=1, shared=1):
        one, other = (cinn.compile(weighted(X + shift), target=target) for shift in (1, 2))
    np.testing.assert_array_equal(one(X), X * (X + 1))
    assert len(one.source()) < 2 * X.size * 4
    weights = weakref.ref(one._signature.constants[0])
    del one
    gc.collect()
    assert weights() is None
    np.testing.assert_array_equal(other(X), X * (X + 2))


def test_a_weight_is_resident_and_uploaded_once():
    ops = hlir.MulOp, hlir.AddOp
    one, other = (cinn.compile(weighted(X, op), target="cuda-sim") for op in ops)
    assert one._signature.constants[0] is other._signature.constants[0]
    one(X)
    before = simulator().allocated_bytes
    np.testing.assert_array_equal(other(X), X + X)
    assert simulator().allocated_bytes <= before


def test_what_changes_the_code_is_not_shared():
    @rewrite_pass("subtract-instead", stage="hlir")
    def subtract(op: hlir.AddOp, rewriter: Rewriter) -> None:
        rewriter.replace(op, hlir.SubOp(*op.operands))

    def adding(constant):
        return cinn.jit(lambda x: x * np.float32(constant) + x[::-1] * 0).trace(X)

    with counting(built=5, shared=0):
        programs = [
            cinn.compile(adding(0.0)),
            cinn.compile(adding(-0.0)),
            cinn.compile(adding(0.0), opt_level=1),
            cinn.compile(adding(0.0), target="c"),
            cinn.compile(adding(0.0), passes=[subtract]),
        ]
    with counting(built=0, shared=1):
        cinn.compile(adding(0.0), passes=[subtract])
    assert len({program(X).tobytes() for program in programs}) == 3


def test_a_kernel_that_is_registered_again_is_compiled_again():
    text = """func.func @main(%x: tensor<5003xf32>) -> tensor<5003xf32> {
      %y = hlir.custom_call "plan_scale"(%x) : tensor<5003xf32>
      func.return %y : tensor<5003xf32>
    }"""
    programs = []
    for factor in (2, 3):
        cinn.register_kernel("plan_scale", replace=True)(cinn.jit(lambda x, k=factor: x * k).trace(X))
        programs.append(cinn.compile(parse_module(text, "call.mlir")))
    for factor, program in zip((2, 3), programs):
        np.testing.assert_array_equal(program(X), X * factor)


def test_racing_compiles_build_once():
    module, barrier = cinn.jit(lambda x: np.sin(x) * 1.625).trace(X), threading.Barrier(8)

    def compile(_):
        barrier.wait()
        return cinn.compile(module)

    with counting(built=1, shared=7), ThreadPoolExecutor(8) as pool:
        programs = list(pool.map(compile, range(8)))
    assert len({program(X).tobytes() for program in programs}) == 1


def test_a_dropped_program_is_freed(monkeypatch):
    monkeypatch.setenv("CINN_CACHE_DIR", "off")
    with counting(built=2, shared=0):
        code = weakref.ref(cinn.compile(weighted(X, hlir.SubOp))._executable._library)
        assert code() is None
        cinn.compile(weighted(X, hlir.SubOp))
