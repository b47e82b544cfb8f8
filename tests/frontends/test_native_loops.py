"""`fori_loop` and `while_loop` under `jit`, against the same functions as Python runs them."""

import copy
import inspect
from collections import namedtuple

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl import fori_loop, while_loop
from cinn_xdsl.base.trees import leaves

Pair = namedtuple("Pair", "u v")
WEIGHTS = np.array([0.25, 0.5, 0.25], np.float32)


def vector(size=8):
    return np.random.default_rng(size).integers(-8, 9, size).astype(np.float32) / 4


def check(function, *args, target="reference", jitted=None):
    """The results and the arguments afterwards are Python's."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    found, expected = (jitted or cinn.jit(function, target=target))(*ours), function(*theirs)
    assert type(found) is type(expected)
    for a, b in zip(leaves([found, ours]), leaves([expected, theirs]), strict=True):
        assert type(a) is type(b)
        if isinstance(b, str | None):
            assert a == b
        else:
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6, strict=True)


def accumulate(x):
    return fori_loop(0, len(x), lambda i, total: total + x[i] * i, 0.0)


def python_numbers(x):
    return fori_loop(
        2, 9, lambda i, s: (s[0] + i, s[1] * 0.5 + i / 2, s[2] ^ (i > 4), s[3] + 0.5), (0, 1.0, False, 0)
    )


def promotion_reaches_every_slot(x):
    return fori_loop(0, 5, lambda i, s: (s[1], s[2], s[0] + x[i]), (0, 0.0, 1))


def weak_index(x):
    return fori_loop(0, 5, lambda i, s: (s[0] + i, s[1] * 0.5 + i), (x.astype(np.int8), x.astype(np.float16)))


def nest_of_containers(x):
    def body(i, s):
        u, v = s["pair"]
        return {"tag": s["tag"], "all": [s["all"][0] + u.sum(), None], "pair": Pair(v, u + v)}

    state = fori_loop(0, 4, body, {"pair": Pair(x, x * 2), "all": [np.float32(0), None], "tag": "a"})
    return state["pair"].u, state["pair"].v, state["all"], state["tag"]


def fill_the_state(x):
    def body(i, out):
        out[i] = out[i - 1] * 0.5 + x[i]
        return out

    first = np.zeros_like(x)
    last = fori_loop(1, len(x), body, first)
    last[0] = 7
    return first, last


def write_what_is_closed_over(x):
    out, tail = np.zeros(len(x) - 2, x.dtype), x[2:]

    def body(i, _):
        out[i] = (x[i : i + 3] * WEIGHTS).sum()
        tail[i] += out[i]

    fori_loop(0, len(x) - 2, body, None)
    return out, tail * 1


def from_the_end(x):
    return fori_loop(-6, -2, lambda i, s: s * 0.5 + x[i : i + 2] + x[i] + x[-i], np.zeros(2, x.dtype))


def backwards(x):
    return fori_loop(3, 8, lambda i, s: s * 0.5 + x[i : i - 3 : -2], np.zeros(2, x.dtype))


def double_buffers(x):
    def body(i, state):
        old, new = state
        new[1:-1] = (old[2:] + old[:-2]) / 2
        return new, old

    return fori_loop(0, 5, body, (x.copy(), np.ones_like(x)))


def assign_to_the_dict(x):
    def body(i, state):
        state["u"] = state["u"] + state["k"]
        state["k"] += 1
        return state

    first = {"u": x, "k": 0}
    return fori_loop(0, 4, body, first) is first, first["u"], first["k"]


def triangle(x):
    table = np.zeros((len(x), len(x)), x.dtype)

    def row(i, total):
        def cell(j, total):
            table[i, j] = total
            return total + x[i] * x[j]

        return fori_loop(0, i + 1, cell, total)

    return fori_loop(0, len(x), row, 0.0), table


def stale_views(x):
    head, picked = x[:3], x.reshape(2, 4)[np.argmax(x[:2])]
    x += 1
    total = fori_loop(0, 3, lambda i, s: s + head[i] + picked[i], 0.0)
    return total, head * 2, picked * 2


def write_to_the_result(x):
    u, before = fori_loop(0, 3, lambda i, s: (s[0] + s[1], s[0]), (x, x))
    u[0] = before[1] = 9
    return u, before


def computed_bounds(x):
    out = np.zeros_like(x)

    def body(i, total):
        out[i : i + 2] += x[i - 1 : i + 1] * i
        out[i] *= 2
        return total + fori_loop(0, i, lambda j, s: s + x[j], 0.0)

    return fori_loop(np.argmax(x[:2]) + 1, (x > -1).sum().clip(3, 6), body, 0.0), out


def no_iterations(x):
    return fori_loop(5, 2, lambda i, s: s + x[i], x[0]), fori_loop((x > 9).sum(), 0, lambda i, s: s + 1, x[1])


def newton(x):
    a = abs(x) + 1
    return while_loop(
        lambda s: (abs(s[0] * s[0] - a) > 1e-3).any(), lambda s: ((s[0] + a / s[0]) / 2, s[1] + 1), (a, 0)
    )


def converge_in_place(x):
    def body(state):
        _, steps = state
        old = x.copy()
        x[1:-1] = (x[2:] + x[:-2]) / 2
        return abs(x - old).max(), steps + 1

    return while_loop(lambda s: (s[0] > 0.01) & (s[1] < 50), body, (np.inf, 0))


def running_extremes(x):
    def body(i, s):
        return {"low": min(s["low"], x[min(i + 1, 7)]), "high": max(s["high"], x @ np.roll(x, i + 1))}

    return list(fori_loop(0, 7, body, {"high": -np.inf, "low": np.inf}).values())


def search(x):
    return while_loop(lambda i: x[i : i + 2].sum() < x[5:7].sum(), lambda i: i + 1, 0)


def python_loop_around(x):
    for t in range(20):
        x = fori_loop(0, 3, lambda i, u: np.roll(u, 1) * 0.5 + i, x) + t
    return x


def python_loop_within(x):
    def body(i, u):
        for t in range(20):
            u = np.roll(u, 1) * 0.5 + x[i] * t
        return u

    return fori_loop(0, 3, body, x)


def triangular_solve(x):
    a, y = np.outer(x, x) + 9 * np.eye(len(x), dtype=x.dtype), x.copy()

    def body(i, total):
        x[i] = (x[i] - a[i, :i] @ x[:i]) / a[i, i]
        y[i + 1 :] -= a[i + 1 :, i] * y[i] / 9
        a[:, i] = a[i]
        return total + y[-i:].max()

    return fori_loop(0, len(x), body, 0.0), y, a


def indices_that_change_sign(x):
    def row(i, total):
        return fori_loop(0, i + 2, lambda j, s: s + x[i - j] * x[abs(j - i)] + x[j - 1], total + x[i - 1])

    return fori_loop(0, len(x), row, 0.0)


def first_read_in_the_body(x):
    rows, evens = np.outer(x, x)[x > 0], x[np.arange(len(x)) % 2 == 0]
    column = rows[:, x.argmax()]
    rows += 1
    total = fori_loop(0, 3, lambda i, s: s + column.sum() + np.sort(evens)[i], 0.0)
    return total + column.sum(), np.sort(evens)


def reshape_what_has_an_unknown_order(x):
    a = np.einsum("i,j", x, x)

    def body(i, total):
        a[i] += 1
        return total + a.ravel()[i]

    return fori_loop(0, 3, body, 0.0), a


NATIVE = [write_what_is_closed_over, double_buffers, triangle, computed_bounds, converge_in_place]
PROGRAMS = [
    *(triangular_solve, indices_that_change_sign, first_read_in_the_body, reshape_what_has_an_unknown_order),
    *(
        accumulate,
        python_numbers,
        promotion_reaches_every_slot,
        weak_index,
        nest_of_containers,
        fill_the_state,
    ),
    *(from_the_end, backwards, assign_to_the_dict, stale_views, write_to_the_result, no_iterations, newton),
    *(running_extremes, search, *NATIVE),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_loop_means_what_it_does_in_python(program):
    check(program, vector())


@pytest.mark.parametrize("program", [*NATIVE, python_loop_around, python_loop_within])
def test_loops_run_in_native_code(program):
    check(program, vector(), target="cpu")


@pytest.mark.parametrize(
    "program",
    [
        accumulate,
        fill_the_state,
        write_what_is_closed_over,
        triangle,
        triangular_solve,
        indices_that_change_sign,
    ],
)
def test_an_extent_bounds_a_loop(program):
    compiled = cinn.jit(program, target="reference").compile(cinn.Spec(("n",), np.float32))
    for size in (3, 9):
        check(program, vector(size), jitted=compiled)


@pytest.mark.parametrize("program", [accumulate, fill_the_state, write_what_is_closed_over, from_the_end])
def test_lengths_change(program):
    jitted = cinn.jit(program, target="reference")
    for size in (8, 9, 12, 7):
        check(program, vector(size), jitted=jitted)


def counted(x, first, stop):
    return fori_loop(first, stop, lambda i, u: np.roll(u, 1) * 0.5 + i, x)


def counted_by_hand(x, first, stop):
    return while_loop(lambda s: s[0] < stop, lambda s: (s[0] + 1, np.roll(s[1], 1) + s[0]), (first, x))[1]


@pytest.mark.parametrize("program", [counted, counted_by_hand])
def test_a_new_count_compiles_nothing(program):
    jitted = cinn.jit(program)
    check(program, vector(), 1, 4, jitted=jitted)
    before = cinn.stats()
    for bounds in [(0, 0), (0, 1), (3, 100), (9, 2)]:
        check(program, vector(), *bounds, jitted=jitted)
    assert cinn.stats() == before
    check(program, vector(), -3, 2, jitted=jitted)


def test_a_count_stays_apart_from_the_symbols_of_a_spec():
    def program(count, x):
        return fori_loop(0, count, lambda i, u: u + x, x)

    compiled = cinn.jit(program, target="reference").compile(2, cinn.Spec(("n0", "n1"), np.float32))
    for count in (2, 5):
        check(program, count, vector().reshape(4, 2), jitted=compiled)


def test_a_batch_size_may_be_an_argument():
    def batches(x, size, start):
        by_index = fori_loop(0, len(x) // size, lambda i, s: s * 2 + x[i * size : (i + 1) * size].sum(), 0.0)
        return by_index, while_loop(
            lambda i: x[i : i + size].sum() < x[4 : 4 + size].sum(), lambda i: i + 1, start
        )

    jitted = cinn.jit(batches, target="reference")
    for size in (2, 3, 4, 1):
        check(batches, vector(), size, size % 2, jitted=jitted)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


@pytest.mark.parametrize("bound", [lambda x: 9, lambda x: len(x) + 1, lambda x: (x < 99).sum() + 1])
@pytest.mark.parametrize("read", [lambda x, i: x[i], lambda x, i: x[i - 1 : i + 1].sum()])
def test_leaving_an_axis_raises(bound, read):
    def program(x):
        return fori_loop(1, bound(x), lambda i, s: s + read(x, i), 0.0)

    with pytest.raises(IndexError) as caught:
        cinn.jit(program, target="reference").compile(cinn.Spec(("n",), np.float32))(vector())
    assert caught.value.place.line == read.__code__.co_firstlineno


def branch_on_the_index(x):
    def body(i, u):
        return u if i % 2 else -u  # here

    return fori_loop(0, 4, body, x)


def branch_on_the_result(x):
    return x if fori_loop(0, 4, lambda i, s: s + i, 0) > 2 else -x  # here


def growing_array(x):
    def body(i, total):
        return total + np.zeros(i).sum()  # here

    return fori_loop(0, 4, body, 0.0)


def changing_dtype(x):
    return fori_loop(0, 4, lambda i, u: u * np.float64(2), x)  # here


def changing_shape(x):
    return fori_loop(0, 4, lambda i, total: total + x, 0.0)  # here


def changing_structure(x):
    return fori_loop(0, 4, lambda i, s: [s[0], s[1] + 1], (x, x))  # here


def changing_string(x):
    return fori_loop(0, 4, lambda i, s: (s[0] + "a", s[1]), ("", x))[1]  # here


def appending(x):
    seen = []
    fori_loop(0, 4, lambda i, u: seen.append(u) or u + 1, x)  # here
    return seen


def counting_in_python(x):
    count = 0

    def body(i, u):
        nonlocal count
        count += 1
        return u * count

    return fori_loop(0, 4, body, x)  # here


class Box:
    value = None


def setting_an_attribute(x):
    box = Box()
    fori_loop(0, 4, lambda i, u: setattr(box, "value", u) or u + 1, x)  # here
    return box.value


def counting_in_a_class(x):
    class Counter:
        count = 0

    def body(i, u):
        Counter.count += 1
        return u * Counter.count

    return fori_loop(0, 4, body, x)  # here


def iterating(x):
    rates = iter([1, 2, 3, 4])
    return fori_loop(0, 4, lambda i, u: u * next(rates), x)  # here


def write_and_replace(i, u):
    u[0] = 0
    return u + 1


def replacing_the_argument(x):
    return fori_loop(0, 4, write_and_replace, x)  # here


def reading_a_spent_array(x):
    first = x.copy()
    last = fori_loop(0, 4, write_and_replace, first)
    return first + last  # here


def carrying_a_view_of_what_is_written(x):
    def body(i, head):
        x[0] += 1
        x[1] = head[0]
        return x[:2]

    return fori_loop(0, 4, body, np.zeros(2, x.dtype))  # here


def carrying_one_array_twice(x):
    def body(i, state):
        state[0][0] += 1
        new = state[0] + state[1]
        return new, new

    return fori_loop(0, 4, body, (x.copy(), x.copy()))  # here


def writing_to_a_swapped_array(x):
    a, b = x + 1, x + 2
    first, _ = fori_loop(0, 3, lambda i, s: (s[1], s[0]), (a, b))
    first[0] = 0
    return b + 1  # here


def float_bound(x):
    return fori_loop(0, 2.0, lambda i, u: u, x)  # here


def ambiguous_condition(x):
    return while_loop(lambda u: u > 0, lambda u: u - 1, x)  # here


REFUSED = {
    branch_on_the_index: "Python needs the value of `i mod 2`",
    branch_on_the_result: "cannot branch on",
    growing_array: "depends on the loop's index",
    changing_dtype: "changes `state` from float32 .* to float64",
    changing_shape: r"changes `state` from float to float32 with shape \(8,\)",
    changing_structure: "from a tuple of 2 to a list of 2",
    changing_string: r"cannot carry `state\[0\]`",
    appending: "cannot change `seen`",
    counting_in_python: "cannot change `count`",
    setting_an_attribute: "cannot change `box`",
    counting_in_a_class: "cannot change `Counter`",
    iterating: "the iterator in `rates`",
    replacing_the_argument: "writes to the caller's array",
    reading_a_spent_array: "a loop's state passed through both",
    carrying_a_view_of_what_is_written: "shares memory with another array that the body writes",
    carrying_one_array_twice: "which shares memory with another array",
    writing_to_a_swapped_array: "a loop's state passed through both",
    float_bound: "must be an integer, not float",
    ambiguous_condition: "is ambiguous",
}


@pytest.mark.parametrize(("program", "message"), REFUSED.items())
def test_what_would_differ_is_refused(program, message):
    with pytest.raises(cinn.CinnError, match=message) as caught:
        cinn.jit(program, target="reference")(vector())
    assert caught.value.place.line == line_of(program, "# here")
