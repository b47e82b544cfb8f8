"""`program.save`, `cinn.load` and pickles: what they keep."""

import ctypes
import pickle
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from modules import SOFTMAX
from onnx_texts import assert_agrees, floats, model
from storing import counting, normal, output_of, python, softmax
from tunings import FakeWorker, default_scripts, matmul, scripts_of

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.api.stored import loading
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.passes import rewrite_pass

X = normal(5, 7)
Pair = namedtuple("Pair", "low high")
LAYER = "(float[n, 80] x) => (float[n, 70] y) { p = MatMul(x, w) y = Relu(p) }"


@dataclass
class Layer:
    weight: np.ndarray
    scale: float = 2.0

    @cinn.jit
    def apply(self, x):
        return x * self.weight * self.scale


@pytest.fixture
def reloaded(tmp_path):
    def reload(program):
        program.save(path := tmp_path / "a program.cinn")
        return cinn.load(path)

    return reload


@pytest.fixture(params=["file", "pickle"])
def again(request, reloaded):
    return reloaded if request.param == "file" else lambda program: pickle.loads(pickle.dumps(program))


@pytest.mark.parametrize("target", ["cpu", "c", "cuda-sim"])
def test_a_loaded_program_is_the_same_and_compiles_nothing(target, again):
    program = cinn.jit(softmax, target=target).compile(cinn.Spec(("rows", 7), np.float32))
    with counting() as changes:
        loaded = again(program)
        for x in X, X[:1], X[::-2], X[:0]:
            np.testing.assert_array_equal(loaded(x), program(x), strict=True)
        np.testing.assert_array_equal(loaded(x=X), loaded.run({"x": X})["output0"])
    assert changes == {}
    np.testing.assert_allclose(loaded(X), softmax(X), rtol=1e-6)
    for look in repr, cinn.Program.source, cinn.Program.ir, lambda p: (p.inputs, p.outputs, p.kernels):
        assert look(loaded) == look(program)
    assert (loaded.ir("loop"), str(loaded.explain())) == (program.ir("loop"), str(program.explain()))
    assert loaded.profile(X).rows[-1][0] == "total"
    np.testing.assert_array_equal(again(loaded.clone())(X), program(X))


def test_a_cubin_is_kept(reloaded, monkeypatch):
    program = cinn.compile(SOFTMAX, target="cuda")
    cubin, data = program._executable.compiled.cubin, pickle.dumps(program)
    del program
    monkeypatch.setattr("cinn_xdsl.runtime.cuda.nvrtc._compile", None)
    with counting():
        assert pickle.loads(data)._executable.compiled.cubin == cubin


def test_the_reference_target_is_kept_as_ir(again):
    loaded = again(cinn.jit(softmax, target="reference").compile(X))
    np.testing.assert_allclose(loaded(X), softmax(X), rtol=1e-6)


def test_loading_imports_no_xdsl_and_needs_no_other_file(tmp_path):
    proto = model(LAYER, w=floats(80, 70))
    cinn.compile(proto).save(tmp_path / "model")
    cinn.jit(lambda x, k: {"y": (x + X) / k}).compile(X, 2.0).save(tmp_path / "function")
    np.savez(tmp_path / "data.npz", x=floats(3, 80), w=floats(80, 70), X=X)
    script = """import sys, numpy as np, cinn_xdsl as cinn
data = np.load("data.npz")
model, function = cinn.load("model"), cinn.load("function")
np.testing.assert_allclose(model(data["x"]), np.maximum(data["x"] @ data["w"], 0), atol=1e-4)
np.testing.assert_array_equal(function(data["X"], 4.0)["y"], data["X"] / 2)
model.source(), model.kernels, model.inputs, model.clone(), model.profile(data["x"])
print("xdsl" in sys.modules, "onnx" in sys.modules, cinn.stats().kernels_compiled)
function.save("again")
print("ml_dtypes" in sys.modules)
"""
    assert output_of(python(script, cwd=tmp_path)) == "False False 0\nFalse\n"


def test_a_result_may_name_the_type_of_bfloat16():
    program = cinn.jit(lambda x: (-x, ml_dtypes.bfloat16)).compile(X)
    assert pickle.loads(pickle.dumps(program))(X)[1] is ml_dtypes.bfloat16


@pytest.mark.parametrize("stage", ["hlir", "fused", "sched", "loop"])
def test_a_cpu_without_the_features_compiles_from_the_ir(stage, tmp_path, monkeypatch):
    if not Target.host().has("avx"):
        pytest.skip("this CPU has no features to take away")
    proto = model(LAYER, w=floats(80, 70))
    program = cinn.compile(proto)
    cinn.compile(parse_module(program.ir(stage))).save(tmp_path / "p")
    del program
    monkeypatch.setenv("CINN_CPU", "x86-64")
    with counting() as changes:
        loaded = cinn.load(tmp_path / "p")
    assert changes["kernels_compiled"] and "avx" not in loaded.ir()
    assert_agrees(loaded, proto, floats(9, 80))
    with counting() as changes:
        del loaded
        assert_agrees(cinn.load(tmp_path / "p"), proto, floats(2, 80))
    assert "kernels_compiled" not in changes


def test_code_for_another_runtime_is_compiled_again(tmp_path, monkeypatch):
    cinn.jit(lambda x, i: x[i]).compile(X, np.array([1])).save(tmp_path / "p")
    monkeypatch.setattr(loading, "RUNTIME_VERSION", 2)
    monkeypatch.setenv("CINN_CACHE_DIR", "off")
    with counting() as changes:
        loaded = cinn.load(tmp_path / "p")
    assert changes["kernels_compiled"] == 1
    np.testing.assert_array_equal(loaded(X, np.array([4])), X[4:])
    with pytest.raises(IndexError, match=r"test_saving.py:\d+: error"):
        loaded(X, np.array([5]))


def test_captured_arrays_are_saved_as_they_are(again):
    table = np.arange(7, dtype=">f4")[::-1]
    program = cinn.jit(lambda x: x + table).compile(X)
    table += 1
    loaded, expected = again(program), X + table
    table += 1
    np.testing.assert_array_equal(loaded(X), expected)
    np.testing.assert_array_equal(loaded.run({"x": X})["output0"], expected)


def test_writes_and_loops_are_kept(again):
    calls = np.zeros(1)

    def relax(u, steps):
        calls[0] += 1
        u[...] = cinn.fori_loop(0, steps, lambda i, v: np.roll(v, 1) * 0.5 + i, u)
        return calls.sum()

    loaded = again(cinn.jit(relax).compile(cinn.Spec("n", np.float64), 3))
    for steps, size in (3, 4), (5, 9):
        ours, theirs = np.arange(float(size)), np.arange(float(size))
        assert loaded(ours, steps) == relax(theirs, steps)
        np.testing.assert_array_equal(ours, theirs)
    assert calls[0] == 2


def test_numbers_stay_arguments_and_their_guards_stay_too(again):
    def step(x, rate, beta, t, count, mode="fast", *, eps=None):
        scale = rate / (1 - beta**t) if rate > 0 else 1
        return (x * scale + eps) ** beta, np.arange(3, dtype=np.int8) + count, len(mode) * t

    x = np.abs(X)
    loaded = again(cinn.jit(step, static="mode").compile(x, 0.1, 0.9, 1, 2, "slow", eps=np.float32(1)))
    for args in (0.1, 0.9, 1, 2), (0.3, 0.7, 12, -100):
        ours, theirs = (f(x, *args, mode="slow", eps=np.float32(3)) for f in (loaded, step))
        np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-6, strict=True)
        assert (ours[1].tolist(), ours[2], type(ours[2])) == (theirs[1].tolist(), theirs[2], int)
    for args, cause in [
        ((-0.1, 0.9, 1, 2, "slow"), "a condition on `rate`"),
        ((0.1, 0.9, 1, 200, "slow"), "`count` has a value that needs other code"),
        ((0.1, 0.9, 1, 2, "fast"), "`mode` is no longer 'slow'"),
    ]:
        with pytest.raises(ValueError, match=f"this program of step does not fit the call: {cause}"):
            loaded(x, *args, eps=np.float32(3))
    with pytest.raises(TypeError, match="the argument `eps` is missing"):
        loaded(x, 0.1, 0.9, 1, 2, "slow")
    with pytest.raises(TypeError, match="takes 6 arguments by position"):
        loaded(x, 0.1, 0.9, 1, 2, "slow", np.float32(3))


def test_run_checks_the_guards_on_what_it_is_fed(again):
    program = cinn.jit(lambda x, k: x * k if k > 0 else x).compile(X, 2.0)
    for each in program, again(program):
        for k in 3.0, np.array(3.0), np.float64(3):
            np.testing.assert_array_equal(each.run({"x": X, "k": k})["output0"], X * 3)
        with pytest.raises(ValueError, match="a condition on `k`"):
            each.run({"x": X, "k": -1.0})


def test_arguments_keep_their_structure(again):
    def f(params, pair, layer):
        return params["w"][0] * pair.low + params["w"][1] * pair.high + layer.weight * layer.scale

    loaded = again(cinn.jit(f).compile({"w": [X, X + 1]}, Pair(X, 2.0), Layer(X)))
    arguments = {"w": [X * 2, X * 3]}, Pair(X - 1, 5.0), Layer(X * 4)
    np.testing.assert_array_equal(loaded(*arguments), f(*arguments))
    with pytest.raises(ValueError, match=r"len\(params\['w'\]\)"):
        loaded({"w": [X, X, X]}, *arguments[1:])
    with pytest.raises(ValueError, match=r"`layer.scale` is no longer 2.0"):
        loaded(*arguments[:2], Layer(X, 3.0))


def test_an_argument_of_another_class_is_refused(again):
    def f(pair, layer):
        return Pair(pair.low - pair.high, 1.0), Layer(layer.weight * (1 + isinstance(layer, Tied)))

    class Tied(Layer):
        pass

    loaded = again(cinn.jit(f).compile(Pair(X, 2.0), Layer(X)))
    pair, layer = loaded(*loaded(Pair(X, 2.0), Layer(X)))
    np.testing.assert_array_equal((pair.low, layer.weight), (X - 2 - 1, X))
    with pytest.raises(ValueError, match="`pair` is no longer of type Pair"):
        loaded(namedtuple("Pair", "high low")(X, 2.0), Layer(X))
    with pytest.raises(ValueError, match="`layer` is no longer of type Layer"):
        loaded(Pair(X, 2.0), Tied(X))


def test_keywords_keep_the_order_that_the_function_saw(reloaded):
    function = cinn.jit(lambda *, k, **rest: np.stack([*rest.values()]) * k, target="reference")
    loaded = reloaded(function.compile(k=np.longlong(2), a=X, b=X))
    np.testing.assert_array_equal(loaded(a=X, k=np.longlong(-1), b=-X), [-X, X])
    with pytest.raises(TypeError, match=r"takes the keywords \(a, b\), but got \(b, a\)"):
        loaded(k=np.longlong(2), b=X, a=X)


def test_the_name_of_an_attribute_need_not_be_ascii(reloaded):
    holder = SimpleNamespace(λ=X, größe=X + 1)
    program = cinn.jit(lambda h: h.λ * h.größe).compile(holder)
    np.testing.assert_array_equal(reloaded(program)(SimpleNamespace(λ=-X, größe=X)), -X * X)


def test_a_program_whose_captured_array_no_longer_fits_is_not_saved(reloaded):
    table = X
    program = cinn.jit(lambda x: x + table, target="reference").compile(X)
    table = X[:2]
    with pytest.raises(ValueError, match="`table` no longer has the shape"):
        reloaded(program)


def test_captured_arrays_that_have_come_to_share_memory_are_not_saved(reloaded):
    arrays = [X[0].copy(), X[1].copy()]
    program = cinn.jit(lambda x: np.add(arrays[0], x, out=arrays[0]) * arrays[1]).compile(X[0])
    arrays[1] = arrays[0][::-1]
    with pytest.raises(cinn.CinnError, match=r"cannot save .* now shares memory"):
        reloaded(program)


class Totals:
    def __init__(self):
        self._rows = np.zeros((2, 7), np.float32)

    @property
    def first(self):
        return self._rows[0]

    @cinn.jit
    def add(self, x):
        self.first[...] += x
        return self.first + 0


def test_a_captured_view_is_saved_once_for_calls_and_for_run(again):
    loaded, x = again(Totals().add.compile(X[0])), np.ones(7, np.float32)
    assert [loaded(x)[0], loaded.run({"x": x})["output0"][0], loaded(x)[0]] == [1, 2, 3]


def test_a_method_takes_its_object_along(again):
    np.testing.assert_array_equal(again(Layer(X + 1).apply.compile(X))(X), X * (X + 1) * 2)


@pytest.mark.parametrize(
    "value",
    [
        *(None, ..., -0.0, float("nan"), 2**70, 1j, "\ud800" * 2000, b"\0", range(3), slice(1, None)),
        *((1, [2.0]), {"a": {1: None}}, np.dtype(">i2"), np.float32, np.tanh, ml_dtypes.bfloat16(3), X),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_a_static_argument_of_any_plain_kind(value, reloaded):
    loaded = reloaded(cinn.jit(lambda x, option: -x, static="option", target="reference").compile(X, value))
    np.testing.assert_array_equal(loaded(X, value), -X)
    with pytest.raises(ValueError, match="does not fit the call"):
        loaded(X, 0.0)


def structured(x):
    return OrderedDict(pair=Pair(x.min(), [x.max(), None]), layer=Layer(-x), size=x.size, name="x")


def test_results_keep_their_structure_and_a_pickle_keeps_their_classes(reloaded):
    program = cinn.jit(structured).compile(X)
    saved, pickled = reloaded(program)(X), pickle.loads(pickle.dumps(program))(X)
    for result in saved, pickled:
        assert result["pair"].low == X.min() and type(result["pair"].low) is np.float32
        assert (result["pair"].high, result["size"], result["name"]) == ([X.max(), None], 35, "x")
        np.testing.assert_array_equal(result["layer"].weight, -X)
    assert [type(pickled), type(pickled["pair"]), type(pickled["layer"])] == [OrderedDict, Pair, Layer]
    assert [type(saved), type(saved["layer"])] == [dict, SimpleNamespace]


def test_a_loaded_program_and_its_named_tuples_pickle(reloaded):
    loaded = reloaded(cinn.jit(lambda x: Pair(x.min(), x.max())).compile(X))
    for result in pickle.loads(pickle.dumps(loaded))(X), pickle.loads(pickle.dumps(loaded(X))):
        assert (result.low, result.high, type(result)) == (X.min(), X.max(), type(loaded(X)))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (lambda x: np.linalg.inv(x[:, :5]) + np.linalg.det(x[:, :5]), (X,), "foreign ops: .*inv, .*det"),
        (lambda x, f: f(x), (X, softmax), "a call in which `f` is another function"),
        (lambda x: (x, f"{x.sum()}"), (X,), "the text of a traced value"),
        (lambda x: (x, Layer), (X,), "its result holds a Python type"),
        (lambda x, layer: layer.apply(x), (X, Layer(X)), "a call in which `layer.apply.*` is"),
        (lambda a, b: np.add(a, b, out=a), [X.copy()] * 2, "a call in which `a` no longer shares memory"),
        (lambda x, t: x, (X, np.dtype(ml_dtypes.float8_e5m2)), "a call in which `t` is no longer"),
        (lambda x, t: x, (X, np.str_()), "a call in which `t` is no longer"),
    ],
)
def test_what_needs_python_is_refused(function, arguments, message, tmp_path):
    (path := tmp_path / "p").write_text("old")
    with pytest.raises(cinn.CinnError, match=f"cannot save .*{message}"):
        cinn.jit(function, target="reference").compile(*arguments).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_program_with_foreign_ops_pickles():
    def f(x):
        return np.linalg.inv(x[:, :5] * 2) + 1

    loaded = pickle.loads(pickle.dumps(program := cinn.jit(f).compile(X)))
    assert loaded.foreign == program.foreign != []
    np.testing.assert_array_equal(loaded(X), f(X))
    proto = model(LAYER, w=floats(80, 70))
    assert_agrees(pickle.loads(pickle.dumps(cinn.compile(proto, deny=["Relu"]))), proto, floats(2, 80))


@pytest.mark.parametrize("options", [{}, {"deny": ["hlir.sin"]}])
def test_what_a_users_pass_did_is_kept(options, tmp_path, monkeypatch):
    @rewrite_pass("exp-to-neg", stage="hlir")
    def exp_to_neg(op: hlir.ExpOp, rewriter):
        rewriter.replace(op, hlir.NegOp(op.operands[0]))

    cinn.jit(lambda x: np.exp(x), passes=[exp_to_neg], **options).compile(X).save(tmp_path / "p")
    np.testing.assert_array_equal(cinn.load(tmp_path / "p")(X), -X)
    monkeypatch.setattr(loading, "RUNTIME_VERSION", 2)
    np.testing.assert_array_equal(cinn.load(tmp_path / "p")(X), -X)


def test_a_tuned_schedule_is_kept(reloaded, monkeypatch, tmp_path):
    FakeWorker(monkeypatch)
    default = default_scripts(module := matmul(40, 30, 50), monkeypatch)
    untuned, program = reloaded(cinn.compile(module)), cinn.compile(module, tune=1)
    assert scripts_of(untuned) == default
    monkeypatch.setenv("CINN_CACHE_DIR", "off")
    assert scripts_of(reloaded(program)) == scripts_of(program) != default


def test_a_dsl_kernel_is_kept_and_a_native_one_is_refused(tmp_path, monkeypatch):
    twice = cinn.register_kernel("saved_twice")(lambda x: lang.compute("y", x.shape, lambda i: x[i] * 2))
    cinn.jit(lambda x: twice(x) + 1).compile(X[0]).save(tmp_path / "p")
    del registry.KERNELS["saved_twice"]
    monkeypatch.setattr(loading, "RUNTIME_VERSION", 2)
    np.testing.assert_array_equal(cinn.load(tmp_path / "p")(X[0]), X[0] * 2 + 1)

    failing = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)(lambda *_: 7)
    native = cinn.register_kernel("saved_native", "cpu", np.float32)(failing)
    program = cinn.jit(lambda x: native(x)).compile(X)
    with pytest.raises(cinn.CinnError, match="calls native kernels: saved_native"):
        program.save(tmp_path / "p")
    with pytest.raises(ValueError, match="saved_native"):
        pickle.loads(pickle.dumps(program))(X)
    del registry.KERNELS["saved_native"]


def test_a_dsl_kernel_is_kept_in_a_program_of_subgraphs(tmp_path):
    thrice = cinn.register_kernel("saved_thrice")(lambda x: lang.compute("y", x.shape, lambda i: x[i] * 3))
    cinn.jit(lambda x: -thrice(x), deny=["hlir.exp"]).compile(X[0]).save(tmp_path / "p")
    pickled = pickle.dumps(cinn.jit(lambda x: thrice(abs(-x)), deny=["hlir.abs"]).compile(X[0]))
    del registry.KERNELS["saved_thrice"]
    np.testing.assert_array_equal(cinn.load(tmp_path / "p")(X[0]), X[0] * -3)
    np.testing.assert_array_equal(pickle.loads(pickled)(X[0]), abs(X[0]) * 3)


def test_a_model_that_is_specialised_at_the_call(reloaded):
    text = "(float[n, 5000] x, int64[2] shape) => (float[a, b] y) { t = Add(x, w) y = Reshape(t, shape) }"
    program = cinn.compile(proto := model(text, w=floats(5000)))
    x, shape, other = floats(2, 5000), np.array([-1, 50]), np.array([10, -1])
    with pytest.raises(ValueError, match="lacks code to save until it is compiled at a call"):
        reloaded(program)
    assert_agrees(pickle.loads(pickle.dumps(program)), proto, x, other)
    program(x, shape)
    assert_agrees(loaded := reloaded(program), proto, floats(3, 5000), shape)
    for call in lambda: loaded(x, other), lambda: loaded.run({"x": x, "shape": other}):
        with pytest.raises(ValueError, match=r"`shape` is no longer \[-1, 50\]"):
            call()


def test_the_path_of_a_folder_does_not_become_a_file(tmp_path):
    with pytest.raises(cinn.CinnError, match="not a regular file"):
        cinn.jit(softmax, target="reference").compile(X).save(f"{tmp_path}/models/")
    assert not list(tmp_path.iterdir())


def test_the_same_program_gives_the_same_bytes():
    program = cinn.jit(lambda x, p: (x + X) ** p).compile(X, 3.5)
    assert pickle.dumps(program) == pickle.dumps(program)
