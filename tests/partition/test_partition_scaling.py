"""Partitioning ten times the graph takes at most twelve times the work, counted in calls."""

import pytest
from execution.work import calls
from modules import parse
from xdsl.context import Context

from cinn_xdsl.passes.hlir_partition import HlirPartition

TENSOR = "!hlir.tensor<f32[n, n]>"


def foreign(result, *operands, type=TENSOR, flag=""):
    return f'{result} = hlir.foreign "onnx" "F"({", ".join(operands)}) {flag} : {type}'


def alternating(size):
    for at in range(size):
        yield f"%e{at} = hlir.exp %v{at} : {TENSOR}"
        yield foreign(f"%v{at + 1}", f"%e{at}", flag="ordered")


def diamonds(size):
    for at in range(size):
        yield foreign(f"%f{at}", f"%v{at}")
        yield f"%e{at} = hlir.mul %v{at}, %v0 : {TENSOR}"
        yield f"%v{at + 1} = hlir.add %e{at}, %f{at} : {TENSOR}"


def side_by_side(size):
    for at in range(size):
        yield f"%e{at} = hlir.exp %v0 : {TENSOR}"
        yield foreign(f"%f{at}", f"%e{at}")
        yield f"%v{at + 1} = hlir.add %v{at}, %f{at} : {TENSOR}"


def views_that_every_subgraph_reads(size):
    yield f"%t0 = hlir.neg %v0 : {TENSOR}"
    for at in range(size):
        yield f"%t{at + 1} = hlir.transpose %t{at} axes [1, 0] : {TENSOR} -> {TENSOR}"
    for at in range(size):
        yield f"%e{at} = hlir.add %v{at}, %t{size} : {TENSOR}"
        yield foreign(f"%v{at + 1}", f"%e{at}")


def found_extents(size):
    for at in range(size):
        found = f"!hlir.tensor<f32[k{at}]>"
        yield foreign(f"%f{at}", f"%v{at}", type=found)
        yield f'hlir.require [k{at} <= n] else ValueError "too many"'
        yield f"%e{at} = hlir.exp %f{at} : {found}"
        yield foreign(f"%v{at + 1}", f"%e{at}")


def a_requirement_for_each_layer(size):
    for at in range(size):
        yield f'hlir.require [n >= {at}, n <= 512] else ValueError "not for layer {at}"'
    yield from alternating(size)


GRAPHS = (
    alternating,
    diamonds,
    side_by_side,
    views_that_every_subgraph_reads,
    found_extents,
    a_requirement_for_each_layer,
)


@pytest.mark.parametrize("graph", GRAPHS)
def test_partitioning_is_linear(graph):
    def work(size):
        body = "\n".join(graph(size))
        module = parse(f"func.func @f(%v0: {TENSOR}) -> {TENSOR} {{{body} func.return %v{size} : {TENSOR}}}")
        return calls(lambda: HlirPartition().apply(Context(), module))

    work(2)
    assert work(200) <= 12 * work(20)
