"""Compiling ten times the graph takes at most twelve times the work, counted in calls and in memory."""

from itertools import product

import numpy as np
import pytest
from execution.compare import assert_close, in_float64, normal
from execution.work import calls, peak_memory
from large_graphs import GRAPHS

import cinn_xdsl as cinn
from cinn_xdsl.analysis.fusion import partition, roots
from cinn_xdsl.passes import hlir_fuse


def chain(x, size):
    for step in range(10 * size):
        x = np.maximum(x * 0.5, x - step)
    return x


def normalisations(x, size):
    for _ in range(size):
        x = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1)
    return x


def alternating_axes(x, size):
    for _ in range(size):
        x = x - x.mean(axis=0)
        x = x - x.mean(axis=1, keepdims=True)
    return x


def independent_outputs(x, size):
    return [x * (step + 2) for step in range(3 * size)]


def independent_reductions(x, size):
    return [abs(x + step).sum(axis=-1) for step in range(2 * size)]


def concatenation(x, size):
    return np.concatenate([x * (step + 2) for step in range(3 * size)], axis=-1)


@pytest.mark.parametrize(
    ("graph", "measure"),
    [
        *product([chain, normalisations, independent_outputs], [calls, peak_memory]),
        *product([alternating_axes, independent_reductions, concatenation], [calls]),
    ],
)
def test_compile_work_is_linear(graph, measure):
    x = normal(64, 96)

    def work(size):
        jitted = cinn.jit(graph, static=("size",))
        amount = measure(lambda: jitted(x, size))
        assert_close(jitted(x, size), in_float64(lambda x: graph(x, size), x), ulps=64, scale=1)
        return amount

    work(1)  # The first compile in a process also builds the runtime.
    assert work(20) <= 12 * work(2)


@pytest.mark.parametrize(
    ("name", "size"),
    [("fan into a concat", 70), ("fan of inputs", 40), ("chain of diamonds", 20)],
)
def test_a_graph_that_is_too_large_for_one_kernel(name, size, monkeypatch):
    monkeypatch.setattr(partition, "MAX_MEMBERS", 60)
    monkeypatch.setattr(roots, "_MAX_FOLDED", 50)
    monkeypatch.setattr(hlir_fuse, "_MAX_MERGED_MEMBERS", 10)
    function, arguments = GRAPHS[name][0](size)
    program = cinn.jit(function).compile(*arguments)
    assert len(program.kernels) > 1
    assert_close(program(*arguments), in_float64(function, *arguments), ulps=64, scale=1)


def test_many_stored_operands_join_their_reader_at_once():
    def squares(x):
        parts = [np.minimum(x, step / 8) for step in range(2 * partition.MAX_TRIED_SINGLY)]
        return sum(part * part[::-1] for part in parts)

    program = cinn.jit(squares).compile(x := normal(300))
    assert len(program.kernels) == 1
    assert_close(program(x), in_float64(squares, x), ulps=64, scale=1)


def test_a_concat_of_many_symbolic_lengths():
    def joined(*pieces):
        return np.concatenate(pieces) * 2

    program = cinn.jit(joined).compile(*(cinn.Spec((f"n{at}",), np.float32) for at in range(9)))
    assert len(program.kernels) == 3
    for lengths in [range(9), [40, 0, 0, 1, 17, 0, 100, 3, 0]]:
        pieces = [normal(length) for length in lengths]
        np.testing.assert_array_equal(program(*pieces), joined(*pieces))
