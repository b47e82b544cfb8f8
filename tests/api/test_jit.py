"""`cinn.jit`: its calling conventions, its versions and its programs."""

import gc
import inspect
import pickle
import sys
import threading
import weakref
from collections import Counter, OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from frontends.differential import assert_same, check, values

import cinn_xdsl as cinn

X = values(2, 3)
Pair = namedtuple("Pair", "first second")


@cinn.jit(target="reference")
def affine(x, scale=2.0, *, shift=1):
    """Scale and shift."""
    return x * scale + shift


def test_it_looks_like_the_function():
    assert (affine.__name__, affine.__doc__) == ("affine", "Scale and shift.")
    assert str(inspect.signature(affine)) == "(x, scale=2.0, *, shift=1)"
    assert pickle.loads(pickle.dumps(affine)) is affine
    assert_same(pickle.loads(pickle.dumps(cinn.jit(np.exp, target="reference")))(X), np.exp(X))


def test_keywords_and_defaults(target):
    plain = affine.__wrapped__
    jitted = cinn.jit(plain, target=target)
    calls = [((X,), {}), ((X, 3.0), {}), ((X,), {"shift": 3.0}), ((), {"shift": X, "scale": 4.0, "x": X})]
    for args, kwargs in calls * 2:
        assert_same(jitted(*args, **kwargs), plain(*args, **kwargs))
    assert jitted.compile(X, 3.0) is jitted.compile(scale=5.0, x=X)


def test_variadic_and_nested_arguments(target):
    def function(*arrays, **named):
        return arrays[0] + arrays[1][0] * arrays[1][1] - named["weights"]["w"] * named["pair"].second

    check(function, X, [X, 2], weights={"w": X, "unused": None}, pair=Pair("a", X), target=target)


def test_results_keep_their_structure(target):
    def function(x):
        nested = {"sum": x.sum(), "both": [x, Pair(-x, None)], "zero_d": np.asarray(x.max())}
        return nested, (x,), OrderedDict(rank=x.ndim), "text", np.float32(2)

    jitted = cinn.jit(function, target=target)
    for call in (jitted, jitted, jitted.compile(X)):
        assert_same(call(X), function(X))


def test_other_dicts_keep_their_class():
    check(lambda x, counts: (counts, Counter(a=x * counts["b"], b=0)), X, Counter(b=2))


@pytest.mark.parametrize("function", [lambda x: x.sum(), lambda x: (x.sum(),), lambda x: None, lambda x: ()])
def test_small_results(function, target):
    jitted = cinn.jit(function, target=target)
    for _ in range(2):
        assert_same(jitted(X), function(X))


def test_dataclasses():
    @dataclass(frozen=True)
    class State:
        position: np.ndarray
        steps: int

    step = cinn.jit(lambda state: State(state.position + 1, state.steps + 1), target="reference")
    assert_same(vars(step(step(State(X, 0)))), {"position": X + 2, "steps": 2})
    flip = cinn.jit(lambda state: replace(state, position=-state.position), target="reference")
    assert_same(vars(flip(State(X, 7))), {"position": -X, "steps": 7})


def test_a_result_is_never_its_input(target):
    jitted = cinn.jit(lambda x: (x, x, x.T, x[0], np.ones(3)), target=target)
    arrays = [X, *jitted(X), *jitted(X)]
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])
    assert all(array.flags.writeable for array in arrays)


def test_each_signature_compiles_once(target):
    jitted = cinn.jit(lambda x: x * 2 + 1, target=target)
    arrays = [X, X.astype(np.int32), values(5), X[0, 0]]
    programs = [jitted.compile(x) for x in arrays]
    strided = [values(3, 2).T, X[::-1], X.astype(">f4"), np.broadcast_to(X[0], (2, 3))]
    for x in arrays * 2 + strided:
        assert_same(jitted(x), x * 2 + 1)
    assert len(set(programs)) == len(arrays)
    assert [jitted.compile(x) for x in [*arrays, X[::-1]]] == [*programs, programs[0]]


def test_a_repeated_call_runs_one_python_function():
    jitted, calls = cinn.jit(lambda x, a: x * a + 1), []
    jitted(X, 2.0)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        jitted(X, 3.0)
    finally:
        sys.setprofile(None)
    assert calls == ["__call__"]


def test_dlpack_arguments(target):
    class Tensor:
        def __dlpack__(self, **options):
            return X.__dlpack__(**options)

    jitted = cinn.jit(lambda x, more: x + more[0], target=target)
    for _ in range(2):
        assert_same(jitted(Tensor(), [Tensor()]), X + X)


def test_methods(target):
    class Model:
        def __init__(self, weight):
            self.weight = weight

        def bias(self):
            return self.weight.sum()

        @cinn.jit(target=target)
        def forward(self, x):
            return x * self.weight + self.bias()

    for model in (Model(values(3)), Model(-values(3))):
        expected = X * model.weight + model.weight.sum()
        assert_same(model.forward(X), expected)
    program = model.forward.compile(cinn.Spec(("n", 3), np.float32))
    assert list(program.inputs) == ["x"]
    assert_same(program(X), expected)
    assert_same(program.run({"x": X})["output0"], expected)


def test_a_program_takes_the_functions_arguments(target):
    jitted = cinn.jit(lambda x, axis, scale: {"y": x.sum(axis) * scale}, target=target)
    program = jitted.compile(cinn.Spec(("n", "m"), np.float32), 1, scale=2.0)
    assert program.inputs == {"x": cinn.Spec(("n", "m"), np.float32), "scale": cinn.Spec((), np.float64)}
    for x in (X, values(7, 1), values(4, 5).T):
        assert_same(program(x, scale=0.5, axis=1), {"y": x.sum(1) * 0.5})
    with pytest.raises(ValueError, match="`axis` is no longer 1"):
        program(X, 0, 2.0)
    with pytest.raises(TypeError, match="`x` must have dtype float32"):
        program(X.astype(float), 1, 2.0)
    with pytest.raises(TypeError, match="missing a required argument: 'scale'"):
        program(X, 1)


def test_a_program_refuses_arguments_that_it_was_not_compiled_with():
    with pytest.raises(TypeError, match=r"takes the arguments \(x\), but got \(x, scale\)"):
        affine.compile(X)(X, 3.0)


def test_the_traced_module_compiles_on_its_own():
    program = cinn.compile(affine.trace(cinn.Spec(("n", 3), np.float32), 0.0), target="reference")
    assert_same(program(x=X, scale=3.0), X * 3 + 1)


def test_threads_share_the_first_compile(target):
    jitted, barrier = cinn.jit(lambda x: np.tanh(x).sum(0), target=target), threading.Barrier(4)

    def call(_):
        barrier.wait()
        return jitted.compile(X), jitted(X)

    with ThreadPoolExecutor(4) as pool:
        programs, results = zip(*pool.map(call, range(4)))
    assert len(set(programs)) == 1
    assert_same(results, (np.tanh(X).sum(0),) * 4)


def test_arguments_do_not_outlive_the_call(target):
    x, w, jitted = values(4), values(4), cinn.jit(lambda x, named: x + named["w"], target=target)
    jitted(x, {"w": w})
    references = weakref.ref(x), weakref.ref(w)
    del x, w
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: cinn.jit(3), TypeError, "takes a function"),
        (lambda: cinn.jit(target="tpu"), ValueError, "target must be"),
        (lambda: cinn.jit(speed=11), TypeError, "no option `speed`"),
        (lambda: cinn.jit(lambda x: x, static=("y",)), ValueError, "`y`, which is not a parameter"),
        (lambda: cinn.jit(lambda x: x, static=(0,)), TypeError, "names of parameters"),
        (lambda: affine(X, size=1), TypeError, "unexpected keyword argument 'size'"),
        (lambda: affine(), TypeError, "missing a required argument"),
        (lambda: affine(cinn.Spec((2,), np.float32)), TypeError, "a Spec has no elements"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message) as caught:
        mistake()
    assert isinstance(caught.value, cinn.CinnError)


@pytest.mark.parametrize("static", [1, (1,), None])
def test_static_must_be_names(static):
    with pytest.raises(cinn.CinnError, match="static must list the names of parameters"):
        cinn.jit(abs, static=static)
