"""Many threads in one process."""

import gc
import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.base.quiet import ignoring_warnings
from cinn_xdsl.runtime import threads

CALLERS = 8


@pytest.fixture(autouse=True)
def own_thread_count(monkeypatch):
    monkeypatch.setenv("CINN_CACHE_DIR", "off")
    before = threads.get_num_threads()
    yield
    cinn.set_num_threads(before)


def all_at_once(function):
    barrier = threading.Barrier(CALLERS, timeout=60)

    def call(number):
        barrier.wait()
        return function(number)

    with ThreadPoolExecutor(CALLERS) as pool:
        return list(pool.map(call, range(CALLERS)))


def order_matters(x, bins):
    totals = np.zeros(50, x.dtype)
    np.add.at(totals, bins, x.ravel())
    return x.sum(), x.var(0), x.T @ x[:, :32], np.cumsum(x), totals


def test_eight_threads_get_the_same_bits_from_any_number_of_workers():
    random = np.random.default_rng(0)
    inputs = [
        (random.random((2000, 96), np.float32), random.integers(0, 50, 2000 * 96)) for _ in range(CALLERS)
    ]
    program = cinn.jit(order_matters).compile(*inputs[0])
    cinn.set_num_threads(1)
    expected = [program(*each) for each in inputs]
    for (x, bins), results in zip(inputs, expected):
        for found, right in zip(results, order_matters(x.astype(float), bins), strict=True):
            np.testing.assert_allclose(found, right, rtol=1e-4)

    def call(number, counts):
        for count in counts:
            cinn.set_num_threads(count)
            np.testing.assert_equal(program(*inputs[number]), expected[number])

    for counts in [1, 1], [2, 2], [5, 5], [1, 5, 2, 3]:
        all_at_once(lambda number, counts=counts: call(number, counts))


@pytest.mark.parametrize(
    "options", [{"target": "cpu"}, {"target": "c"}, {"target": "cuda-sim"}, {"deny": ["hlir.abs"]}], ids=str
)
def test_of_eight_first_calls_one_compiles(options):
    function, before = cinn.jit(lambda x: np.abs(x) * 77 + len(str(options)), **options), cinn.stats()
    results = all_at_once(lambda number: function(np.full(5, -number)))
    assert [set(y) for y in results] == [{number * 77 + len(str(options))} for number in range(CALLERS)]
    after = cinn.stats()
    assert (after.plans_built - before.plans_built, after.plans_shared) == (1, before.plans_shared)


def model_file(folder, number):
    """The reduction needs the values of an input, so each new one is a compile."""
    header = '<ir_version: 10, opset_import: ["": 18]>'
    body = f"{{ k = Constant<value_float={number}.0>() t = Mul(x, k) y = ReduceSum(t, axes) }}"
    text = f"{header} g (float[2, 3] x, int64[1] axes) => (float[a, b] y) {body}"
    onnx.save(onnx.parser.parse_model(text), path := folder / "model.onnx")
    return path


def test_eight_threads_compile_a_model_once_for_each_variant(tmp_path, monkeypatch):
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))
    path, x, before = model_file(tmp_path, 8101), np.ones((2, 3), np.float32), cinn.stats()
    programs = all_at_once(lambda _: cinn.compile(path))
    results = all_at_once(lambda n: programs[n // 4](x * n, np.array([n % 2])))
    for number, result in enumerate(results):
        np.testing.assert_array_equal(result, (x * number * 8101).sum(number % 2, keepdims=True))
    assert cinn.stats().plans_built - before.plans_built == 2


def test_eight_threads_save_load_and_look_inside_one_program(tmp_path, monkeypatch):
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))
    weight, path = np.arange(70_000.0), tmp_path / "program.cinn"
    program = cinn.jit(lambda x: x * weight + 8102).compile(weight)
    program.save(path)
    shared, text = cinn.load(path), program.ir("hlir")

    def use(number):
        shared.save(path)
        for each in shared, cinn.load(path), pickle.loads(pickle.dumps(shared)):
            np.testing.assert_array_equal(each(weight + number), (weight + number) * weight + 8102)
        return shared.ir("hlir")

    assert set(all_at_once(use)) == {text}
    assert {file.name for file in tmp_path.iterdir()} <= {"cache", path.name}


def test_traces_that_overlap_stay_apart_and_are_counted():
    barrier, before = threading.Barrier(CALLERS, timeout=60), cinn.stats()

    def compiled(number):
        def function(x):
            y = x * (7001 + number % 4)
            barrier.wait()
            return y + 1

        program = cinn.jit(function).compile(cinn.Spec((3,), np.int64))
        return program, program(np.ones(3, np.int64))

    results = all_at_once(compiled)
    assert [set(y) for _, y in results] == [{7002 + number % 4} for number in range(CALLERS)]
    after = cinn.stats()
    assert after.plans_built - before.plans_built == after.plans_shared - before.plans_shared == 4
    assert gc.isenabled()


@pytest.mark.parametrize("manager", [paused_collector, ignoring_warnings])
def test_bodies_that_overlap_restore_the_interpreter(manager):
    before, first, second = (True, list(warnings.filters)), manager(), manager()
    first.__enter__()
    second.__enter__()
    assert (gc.isenabled(), warnings.filters) != before
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert (gc.isenabled(), warnings.filters) == before


def test_other_threads_still_warn():
    with warnings.catch_warnings(action="error"), ignoring_warnings(), ThreadPoolExecutor(1) as pool:
        warnings.warn("here", stacklevel=1)
        assert isinstance(pool.submit(warnings.warn, "there").exception(), UserWarning)
