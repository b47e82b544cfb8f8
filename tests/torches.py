"""Runs a function eagerly and through the back end, and compares the two."""

import torch
from torch.utils._pytree import tree_leaves, tree_map

from cinn_xdsl.torch_backend import Backend


def compiled(function, dynamic=False, fullgraph=True, **options):
    """The compiled function, and its back end."""
    torch._dynamo.reset()
    backend = Backend(**options)
    return torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=fullgraph), backend


def foreign_of(backend):
    return [name for graph in backend.graphs for name in graph.program.foreign]


def assert_same(found, expected, **tolerances):
    """Values, dtypes and strides. The stride of an axis with one element means nothing."""
    torch.testing.assert_close(found, expected, equal_nan=True, **tolerances)
    for a, b in zip(tree_leaves(found), tree_leaves(expected)):
        if isinstance(a, torch.Tensor) and a.layout is torch.strided and a.numel():
            assert [s for s, n in zip(a.stride(), a.shape) if n > 1] == [
                s for s, n in zip(b.stride(), b.shape) if n > 1
            ]


def check(function, *args, foreign=(), dynamic=False, options=None, **tolerances):
    """Results, and the gradients of the arguments that require them. Only `foreign` may stay with PyTorch."""
    ours, backend = compiled(function, dynamic, **(options or {}))
    found, expected = (_results_and_gradients(each, args) for each in (ours, function))
    assert_same(found[0], expected[0], **tolerances)
    torch.testing.assert_close(found[1], expected[1], equal_nan=True, **tolerances)
    assert backend.graphs
    if foreign is not None:
        assert sorted(set(foreign_of(backend))) == sorted(foreign)
    return backend


def _results_and_gradients(function, args):
    torch.manual_seed(0)
    results = function(*args)
    outputs = [r for r in tree_leaves(results) if isinstance(r, torch.Tensor) and r.requires_grad]
    inputs = [a for a in tree_leaves(args) if isinstance(a, torch.Tensor) and a.requires_grad]
    generator = torch.Generator().manual_seed(1)
    seeds = [torch.randn(r.shape, generator=generator).to(r) for r in outputs]
    gradients = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True) if outputs and inputs else ()
    return tree_map(lambda r: r.detach() if isinstance(r, torch.Tensor) else r, results), gradients
