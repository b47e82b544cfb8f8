"""A length that changes becomes a symbol, and a function that still keeps compiling says why."""

import math
import sys
import warnings
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from changing_shapes import CORPUS, check_stream
from frontends.differential import assert_same, eager, values
from runtime.cuda.samples import gpu as gpu

import cinn_xdsl as cinn
from cinn_xdsl.api.jit import jitted as jitting
from cinn_xdsl.api.jit.recompiles import RecompileWarning
from cinn_xdsl.api.jit.versions import Version

Pair = namedtuple("Pair", "first second")


@pytest.fixture
def compiled(monkeypatch):
    """The shapes of the inputs of each version, as text."""
    shapes = []

    def record(*args):
        version = Version(*args)
        shapes.append(" ".join(str(list(input.shape)) for input in version.program._signature.inputs))
        return version

    monkeypatch.setattr(jitting, "Version", record)
    return shapes


def follow(function, calls, target="reference", **options):
    """In each call, a tuple stands for an array of that shape."""
    jitted = cinn.jit(function, target=target, **options)
    for call in calls:
        args = [values(*arg, dtype=float) if type(arg) is tuple else arg for arg in call]
        assert_same(jitted(*args), eager(function, *args), f"at {call}")
    return jitted


@pytest.mark.parametrize("text", CORPUS)
def test_a_random_stream_gives_numpys_results_and_errors(text):
    check_stream(text, seed=0, calls=12)


@pytest.mark.parametrize("text", ["x[1:] - y, x[:-1] * y", "x[:k] + y"])
def test_a_random_stream_in_native_code(text):
    check_stream(text, seed=1, calls=12, target="cpu")


@pytest.mark.parametrize(
    ("function", "shapes", "symbolic"),
    [
        (lambda x: x - x.mean(0), lambda n: [(n, 3)], "[n0, 3]"),
        (lambda x, y: x + y, lambda n: [(n,), (n,)], "[n0] [n0]"),
        (lambda x, y: x * y, lambda n: [(n, 2), (1, 2)], "[n0, 2] [1, 2]"),
        (lambda x, y: x @ y, lambda n: [(n + 2, n), (n, 2 * n)], "[n0, n1] [n1, n3]"),
        (lambda cells, edges: cells * (edges[1:] - edges[:-1]), lambda n: [(n,), (n + 1,)], "[n0] [n0 + 1]"),
        (lambda a, flat: a.ravel() + flat, lambda n: [(n, n + 1), (n * n + n,)], "[n0, n1] [n0 * n1]"),
        (lambda x: x[: len(x) // 2] / np.sqrt(x.size + 1) * min(len(x), 5), lambda n: [(n,)], "[n0]"),
        (lambda x: (np.zeros(len(x)) + np.arange(x.shape[0]), x.shape, len(x) / 2), lambda n: [(n,)], "[n0]"),
        (lambda x: x[: int(0.8 * len(x))], lambda n: [(n,)], "[n0] [n1, 0]"),
        (lambda x, k: x[:k] * np.arange(k), lambda n: [(20,), n], "[20] [] [n0, 0]"),
        (lambda k: np.ones(2 * k + 1), lambda n: [np.int64(n)], "[] [n0, 0]"),
        (lambda x, k: x * k, lambda n: [(n,), n], "[n0] []"),
        (lambda items: np.array(items) * len(items), lambda n: [[0.5] * (n + 1)], "[n0]"),
    ],
)
def test_a_stream_of_lengths_compiles_twice(function, shapes, symbolic, compiled):
    follow(function, map(shapes, (4, 7, 9, 2, 1, 0, 4, 12)))
    assert compiled[1:] == [symbolic]


def test_edges_before_cells(compiled, target):
    lengths = [[(n + 1,), (n,)] for n in (4, 7, 2, 1, 0, 30)]
    follow(lambda edges, cells: (edges[1:] + edges[:-1]) * cells, lengths, target)
    assert compiled[1:] == ["[n0] [n0 - 1]"]


def test_axes_that_only_happened_to_be_equal(compiled):
    follow(lambda x, y: x[:, None] * y, [[(n,), (m,)] for n, m in ((3, 3), (4, 4), (5, 2), (1, 6), (0, 1))])
    assert len(compiled) == 2


def test_a_length_of_one_that_broadcasts(compiled, target):
    pairs = (3, 3), (4, 4), (5, 1), (6, 1), (1, 1), (1, 7), (1, 0), (8, 8)
    jitted = follow(lambda x, y: x + y, [[(n,), (m,)] for n, m in pairs], target)
    assert compiled == ["[3] [3]", "[n0] [n0]", "[n0] [1]", "[1] [n1]"]
    with pytest.raises(ValueError, match=r"the shapes \(5,\) and \(2,\)"):
        jitted(np.ones(5), np.ones(2))


def test_nested_and_captured_arrays(compiled):
    held = SimpleNamespace()
    function = lambda data: data["pair"].first * held.weights + len(held.unread) + data["list"][0].sum()  # noqa: E731
    jitted = cinn.jit(function, target="reference")
    for n in (3, 5, 8, 1, 0):
        held.weights, held.unread = values(n), values(n + 2)
        data = {"pair": Pair(values(n), None), "list": [values(2, n)]}
        assert_same(jitted(data), function(data))
    assert len(compiled) == 2


def test_arrays_on_a_device(gpu, compiled):
    jitted = cinn.jit(lambda x: x[1:] / len(x), target=gpu.target)
    for n in (3, 5, 70, 1):
        assert_same(np.asarray(jitted(gpu.put(values(n)))), values(n)[1:] / n)
    assert compiled == ["[3]", "[n0]"]


def test_a_branch_compiles_for_each_outcome(compiled):
    follow(lambda x: x * 2 if len(x) > 10 else -x, [[(n,)] for n in (3, 4, 11, 10, 50, 0, 12)])
    assert compiled == ["[3]", "[n0]", "[n0]"]


def test_an_axis_that_python_needs_stays_fixed(compiled):
    follow(
        lambda a: sum(row * 2 for row in a), [[shape] for shape in ((2, 3), (3, 4), (3, 5), (2, 6), (2, 1))]
    )
    assert compiled == ["[2, 3]", "[3, n1]", "[2, n1]"]


def test_a_broken_requirement_takes_numpys_path(target):
    def function(x):
        try:
            return x.reshape(-1, 2)[1]
        except ValueError:
            return -x

    jitted = follow(function, [[(n,)] for n in (4, 6, 7, 8)], target)
    with pytest.raises(IndexError, match="index 1 is out of bounds for axis 0 with size 1"):
        jitted(np.ones(2))


def test_arithmetic_on_a_length_does_not_overflow():
    follow(lambda x: x[:1] / (len(x) ** 2 * x.size**3), [[(n,)] for n in (4, 6, 10_000)])


def test_a_pass_that_takes_no_symbols(monkeypatch, compiled):
    def picky(options, binding, traced, build=jitting.Version):
        assert not traced.symbols.values
        return build(options, binding, traced)

    monkeypatch.setattr(jitting, "Version", picky)
    follow(lambda x: x + 1, [[(3,)], [(4,)]])
    assert compiled == ["[3]", "[4]"]


def test_compile_and_trace_keep_the_exact_shapes():
    jitted = follow(lambda x: x + 1, [[(3,)], [(4,)]])
    assert jitted.compile(np.ones(5)).inputs == {"x": cinn.Spec(5, float)}
    assert "f64[6]" in str(jitted.trace(np.ones(6)))


def test_exact_code_keeps_its_shapes(monkeypatch):
    served = []

    def watch(*args):
        version = Version(*args)
        fast, name = version.fast, "symbolic" if version.is_symbolic else "exact"
        version.fast = lambda x: result if (result := fast(x)) is NotImplemented else served.append(name)
        return version

    monkeypatch.setattr(jitting, "Version", watch)
    jitted = cinn.jit(lambda x: x + 1)
    for n in (3, 4, 5, 3, 6, 3):
        jitted(np.ones(n))
    jitted.compile(np.ones(6))
    for n in (6, 5, 3, 7, 6):
        jitted(np.ones(n))
    assert served == ["symbolic", "exact"] * 2 + ["exact", "symbolic"] * 2 + ["exact"]


def test_calls_that_alternate_run_one_python_function():
    function = lambda x: x * (1.0 / (len(x) - 1)) + math.sqrt(x.size) if len(x) > 2 else x  # noqa: E731
    jitted, arrays, calls = follow(function, [[(3,)], [(4,)]], "cpu"), [np.ones(n) for n in (5, 3, 9)], []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        for x in arrays:
            jitted(x)
    finally:
        sys.setprofile(None)
    assert calls == ["__call__"] * 3


def test_a_captured_number_that_changes_becomes_an_input(compiled, target):
    clock, settings = SimpleNamespace(), {"name": "run"}
    function = lambda x: x * math.cos(clock.time) + clock.step + settings["gain"]  # noqa: E731
    jitted = cinn.jit(function, target=target)
    for step in range(6):
        clock.time, clock.step, settings["gain"] = step / 4, step, np.float32(step)
        assert_same(jitted(values(3)), function(values(3)))
    assert len(compiled) <= 3


def by_rows(x, _):
    return [row + 1 for row in x]


@pytest.mark.parametrize(
    ("function", "static", "why"),
    [
        (
            by_rows,
            (),
            rf"`x` no longer has the shape \(7,\), and .*py:{by_rows.__code__.co_firstlineno + 1} needs",
        ),
        (lambda x, n: [x[0] for _ in range(n)], (), r"`n` is no longer 7, and .*py:\d+ needs its value"),
        (lambda x, n: x * n, "n", "`n` is no longer 7"),
    ],
)
def test_a_function_that_keeps_compiling_warns_once(function, static, why):
    with pytest.warns(UserWarning, match=f"compiled 8 times, now because {why}") as caught:
        follow(function, [[(n,), n] for n in range(1, 20)], static=static)
    (warning,) = caught
    assert (warning.category, warning.filename) == (RecompileWarning, __file__)
    assert "cinn.fori_loop" in str(warning.message)


def test_new_dtypes_and_lengths_do_not_warn():
    jitted = cinn.jit(lambda x: x + 1, target="reference")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for dtype in "bBhHiIlLfd":
            for n in range(4):
                assert_same(jitted(np.ones(n, dtype)), np.ones(n, dtype) + 1)


def test_the_product_of_a_shape_stays_a_symbol(compiled):
    follow(lambda x: x.reshape(np.prod(x.shape)), [[(n, 3)] for n in (2, 5, 9, 0, 1)])
    assert len(compiled) == 2
