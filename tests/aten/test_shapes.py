"""Shapes and numbers that change from call to call."""

import pytest
import torch
from torch.nn import functional
from torches import assert_same, check, compiled, foreign_of

import cinn_xdsl as cinn


def run_on(function, calls, dynamic=None):
    ours, backend = compiled(function, dynamic=dynamic)
    with torch.no_grad():
        for args in calls:
            assert_same(ours(*args), function(*args), rtol=1e-4, atol=1e-4)
    return backend


def symbolic_axes(graph):
    """How many each input has, of those that hold elements."""
    shapes = (spec.shape for spec in graph.program.inputs.values() if 0 not in spec.shape)
    return [sum(not isinstance(extent, int) for extent in shape) for shape in shapes]


@pytest.mark.parametrize(
    "shapes",
    [[(2, 5), (3, 5), (3, 7), (9, 33), (6, 6), (2, 5)], [(2, 5), (2, 7), (4, 7), (64, 2)]],
    ids=["batch first", "length first"],
)
def test_a_training_block_compiles_twice(shapes):
    block = torch.nn.TransformerEncoderLayer(12, 3, 20, dropout=0.0, batch_first=True)
    ours, backend = compiled(block, dynamic=None)
    for shape in shapes:
        x = torch.randn(*shape, 12, requires_grad=True)
        pairs = [(y := each(x), torch.autograd.grad(y.sin().sum(), x)) for each in (ours, block)]
        torch.testing.assert_close(*pairs, rtol=1e-4, atol=1e-4)
    assert [graph.kind for graph in backend.graphs] == ["forward", "backward"] * 2
    assert not foreign_of(backend)


def test_a_mask_that_has_not_changed_yet_does_not_fix_the_length():
    def function(q, mask):
        return functional.scaled_dot_product_attention(q, q, q, mask)

    calls = [(torch.randn(b, 3, t, 8), torch.randn(t, t)) for b, t in [(2, 5), (4, 5), (4, 9), (7, 6)]]
    assert len(run_on(function, calls).graphs) == 2


@pytest.mark.parametrize("axis", [1, 2])
def test_heads_and_length_in_either_order(axis):
    shapes = [(b, t, 3, 8) if axis == 1 else (b, 3, t, 8) for b, t in [(2, 5), (4, 5), (4, 9), (7, 6)]]
    assert len(run_on(lambda x: x.softmax(-1), [(torch.randn(shape),) for shape in shapes]).graphs) == 2


def test_a_signal_with_its_length_last():
    layer = torch.nn.Conv1d(6, 4, 3, padding=1)
    assert len(run_on(layer, [(torch.randn(b, 6, t),) for b, t in [(2, 9), (3, 9), (3, 14)]]).graphs) == 2


@pytest.mark.parametrize(
    ("function", "rest"),
    [(torch.nn.Conv2d(5, 4, 3), (5, 8, 9)), (lambda x: x.square().sum(1), (3,))],
    ids=["images", "points"],
)
def test_a_new_batch_leaves_these_extents_fixed(function, rest):
    backend = run_on(function, [(torch.randn(batch, *rest),) for batch in (2, 6, 7)])
    assert [sum(symbolic_axes(graph)) for graph in backend.graphs] == [0, 1]


def test_the_users_marks_are_kept():
    calls = [(torch.randn(rows, 50),) for rows in (2, 6, 7)]
    for (x,) in calls:
        torch._dynamo.mark_static(x, 1)
    assert [symbolic_axes(graph) for graph in run_on(lambda x: x.sum(1), calls).graphs] == [[0], [1]]
    torch._dynamo.mark_dynamic(x := torch.randn(4, 50), 0)
    assert [symbolic_axes(graph) for graph in run_on(lambda x: x.sum(1), [(x,)]).graphs] == [[1]]
    backend = run_on(lambda x: x.sum(1), [(torch.randn(rows, 50),) for rows in (2, 6)], dynamic=False)
    assert [symbolic_axes(graph) for graph in backend.graphs] == [[0], [0]]


def test_numbers_that_change():
    def function(x, count, scale):
        rows = x.shape[0]
        return x * count + scale, x[: int(rows * 0.7)] / rows**0.5, rows * 2, x.new_ones(rows // 2) * -rows

    ours, backend = compiled(function, dynamic=True, fullgraph=False)
    for rows, count in [(9, 4), (12, -3), (31, 2**40), (10, 7)]:
        assert_same(ours(x := torch.randn(rows, 3), count, 0.5), function(x, count, 0.5))
    assert len(backend.graphs) <= 2


def test_an_equal_graph_compiles_no_kernel():
    first = check(lambda x: (x * 3).tanh().sum(1), torch.randn(4, 9), dynamic=True)
    before = cinn.stats().kernels_compiled
    check(lambda other: (other * 3).tanh().sum(1), torch.randn(6, 11), dynamic=True)
    assert cinn.stats().kernels_compiled == before and first.graphs
