"""Jitted functions and our errors survive pickling, and the copies of a function share their code."""

import copy
import gc
import inspect
import multiprocessing
import pickle
import re
import threading
import weakref
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from cluster import importable, notebooks

import cinn_xdsl as cinn
from cinn_xdsl.api.jit import jitted as jitting
from cinn_xdsl.api.jit.binding import Function
from cinn_xdsl.base.errors import Place

X = np.array([1.0, -2.0, 3.0, -4.0])

pytestmark = pytest.mark.filterwarnings("error")
PICKLERS = pytest.mark.parametrize("pickler", [pickle, cloudpickle], ids=["pickle", "cloudpickle"])


def again(value, pickler=pickle):
    return pickle.loads(pickler.dumps(value))


@pytest.fixture
def traces(monkeypatch):
    """The name of each function that is traced."""
    names, trace = [], Function.trace
    monkeypatch.setattr(Function, "trace", lambda self, *args: names.append(self.name) or trace(self, *args))
    jitting._family_of.cache_clear()
    return names


@PICKLERS
@pytest.mark.parametrize("name", notebooks.expected(X))
def test_copies_share_a_trace_and_are_never_stale(name, pickler, traces):
    main = notebooks.run(notebooks.CELLS)
    with notebooks.current(main):
        first = pickler.dumps(main.FUNCTIONS[name])
        main.WEIGHTS = X
        second = pickler.dumps(main.FUNCTIONS[name])
        main.SCALE = 5.0
        third = pickler.dumps(main.FUNCTIONS[name])
    cases = [(first, {}), (second, {"weights": X}), (third, {"weights": X, "scale": 5})]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cinn_xdsl.api.jit.by_value._SESSION", "another process")
        for _ in range(3):
            before = len(traces)
            for data, changes in cases:
                np.testing.assert_allclose(pickle.loads(data)(X), notebooks.expected(X, **changes)[name])
    assert len(traces) == before <= 3


def test_a_spawned_process_needs_no_main():
    main = notebooks.run(notebooks.CELLS)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, notebooks.current(main):
        for name, function in main.FUNCTIONS.items():
            np.testing.assert_allclose(function(X), notebooks.expected(X)[name])
            np.testing.assert_allclose(pool.submit(function, X).result(), notebooks.expected(X)[name])
        main.SCALE = 7.0
        np.testing.assert_allclose(pool.submit(main.MODEL.forward, X).result(), main.MODEL.forward(X))
        custom = cinn.jit(lambda x, kernel=importable.doubled: kernel(x), target="reference")
        assert pool.submit(custom, X).result().tolist() == (X * 2).tolist()


def test_a_round_trip_leaves_the_classes_of_this_process_alone():
    with notebooks.current(notebooks.run(notebooks.CELLS)) as main:
        hidden = main.Model.hidden
        again(main.FUNCTIONS)
        assert main.Model.hidden is hidden


@PICKLERS
def test_an_importable_function_goes_by_name(pickler):
    assert again(importable.wave, pickler) is importable.wave is copy.deepcopy(importable.wave)
    assert again(importable.Layer.method, pickler) is importable.Layer.method


def test_a_module_that_is_registered_with_cloudpickle_goes_by_value():
    cloudpickle.register_pickle_by_value(importable)
    try:
        assert again(importable.wave, cloudpickle).__wrapped__ is not importable.wave.__wrapped__
    finally:
        cloudpickle.unregister_pickle_by_value(importable)


@pytest.mark.parametrize("copier", [again, lambda value: again(value, cloudpickle), copy.deepcopy])
@pytest.mark.parametrize("name", ["closure", "bound", "stored"])
def test_the_copy_reads_the_copy_of_its_owner(name, copier):
    layer = importable.Layer(np.ones(4))
    function, twin = copier((getattr(layer, name), layer))
    # As for any function, `deepcopy` keeps a closure's variables.
    owner = layer if (name, copier) == ("closure", copy.deepcopy) else twin
    for weights in (X, X * 2):
        owner.weights = weights
        assert function(X).tolist() == getattr(twin, name)(X).tolist() == (X * weights).tolist()


@PICKLERS
def test_each_copy_writes_its_own_array(pickler):
    state = {"total": np.zeros(4)}

    @cinn.jit(target="reference")
    def accumulate(x):
        state["total"][:] += x

    for _ in range(2):
        twin, own = again((accumulate, state), pickler)
        twin(X), twin(X)
        assert own["total"].tolist() == (X * 2).tolist() and not state["total"].any()


@PICKLERS
def test_a_method_of_a_local_class(pickler):
    class Local:
        gain = 3

        @cinn.jit(target="reference")
        def forward(self, x):
            return x * self.gain

    assert again(Local().forward, pickler)(X).tolist() == (X * 3).tolist()


@PICKLERS
@pytest.mark.parametrize("function", [np.exp, np.sum, np.linalg.norm])
def test_a_function_of_numpy(function, pickler):
    np.testing.assert_allclose(again(cinn.jit(function, target="reference"), pickler)(X), function(X))


def test_a_copy_is_a_whole_jitted_function():
    def power(x, /, n=2, *, shift=0.0):
        """Raise it."""
        return x**n + shift

    twin = again(again(cinn.jit(power, static=("n",), opt_level=1)))
    assert (twin.__name__, twin.__doc__, repr(twin)) == ("power", "Raise it.", "<jitted function power>")
    assert inspect.signature(twin) == inspect.signature(power)
    assert twin(X, shift=1.0, n=3).tolist() == (X**3 + 1).tolist()
    program = twin.compile(X, 3, shift=1.0)
    assert list(program.inputs) == ["x", "shift"] and "opt_level = 1" in program.ir()
    twin.trace(X).verify()
    with pytest.raises(TypeError, match=re.escape("power(x, /, n=2, *, shift=0.0): missing")):
        twin()


def test_what_no_guard_on_a_value_would_see(traces):
    """The same code, with another module under a name, and then with a global that hides a builtin."""
    source = "f = jit(lambda x: abs(xp.sin(0.5) * x))"
    assert again(notebooks.run(f"xp = np; {source}").f)(X).tolist() == abs(np.sin(0.5) * X).tolist()
    hidden = notebooks.run(f"xp, abs = np, np.negative; {source}").f
    assert again(hidden)(X).tolist() == (-np.sin(0.5) * X).tolist()
    with pytest.raises(AttributeError, match="sin"):
        again(notebooks.run(f"xp = np.linalg; {source}").f)(X)


def test_the_next_task_may_arrive_during_a_compile(monkeypatch, traces):
    main = notebooks.run(notebooks.CELLS)
    with notebooks.current(main):
        data = cloudpickle.dumps(main.MODEL.forward)
    version = jitting.Version
    monkeypatch.setattr(jitting, "Version", lambda *args: pickle.loads(data) and version(*args))
    for _ in range(2):
        np.testing.assert_allclose(pickle.loads(data)(X), notebooks.expected(X)["method"])
    assert len(traces) == 2


def test_shared_code_keeps_no_captured_array(traces):
    weights = np.ones(4)
    twin, array = again((cinn.jit(lambda x: x * weights), weights))
    twin(X)
    found = weakref.ref(array)
    del twin, array
    gc.collect()
    assert found() is None and jitting._family_of.cache_info().currsize == 1


def test_captured_arrays_can_travel_out_of_band():
    weights, buffers = np.ones(10_000), []
    assert len(pickle.dumps(cinn.jit(lambda x: x * weights), 5, buffer_callback=buffers.append)) < 5_000
    assert len(buffers) == 1


def test_what_cannot_be_pickled_is_named():
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot pickle '_thread.lock'"):
        pickle.dumps(cinn.jit(lambda x: lock and x))


def test_a_function_of_a_script_that_cannot_go_by_value_goes_by_name():
    main = notebooks.run("__file__ = 'script.py'\n@jit\n@np.errstate(all='ignore')\ndef f(x): return 1 / x")
    with notebooks.current(main):
        assert again(main.f) is main.f


@PICKLERS
def test_an_error_in_a_copy_names_the_file(pickler):
    main = notebooks.run("def helper(x):\n    return x if x[0] else -x\nf = jit(lambda x: helper(x))")
    with pytest.raises(cinn.CinnError, match=r"notebook\.py:2: error"):
        again(main.f, pickler)(X)


def error_classes():
    root = Path(cinn.__file__).parent
    for path in root.rglob("*.py"):
        if re.search(r"^class \w+\(Cinn\w*Error", path.read_text(), re.MULTILINE):
            import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
    pending = [cinn.CinnError]
    while pending:
        yield (kind := pending.pop())
        pending += (each for each in kind.__subclasses__() if each.__module__.startswith("cinn_xdsl"))


def test_every_error_pickles():
    for kind in error_classes():
        error = kind("it failed", place=Place("model.py", 3, 1, "x = y"), hint="try again")
        error.add_note("in a mapper")
        twin = again(error)
        assert (type(twin), str(twin), vars(twin)) == (kind, str(error), vars(error))


def test_a_copy_blames_the_function_for_a_bad_argument():
    function = cinn.jit(lambda x: x + 1)
    places = []
    for each in function, pickle.loads(pickle.dumps(function)):
        with pytest.raises(cinn.CinnError, match="MaskedArray") as caught:
            each(np.ma.ones(3))
        places.append((caught.value.place.file, caught.value.place.line))
    assert places == [(__file__, function.__wrapped__.__code__.co_firstlineno)] * 2
