"""Which of PyTorch's decompositions run before a graph reaches us."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

from cinn_xdsl.base.selection import Selection
from cinn_xdsl.base.strides import inverse
from cinn_xdsl.frontends.aten.effects import draws
from cinn_xdsl.frontends.importer.registry import mappers_of

_ATEN = torch.ops.aten
_BEYOND_CORE = _ATEN.batch_norm_backward, _ATEN._addmm_activation
# Its decomposition does not check that the probabilities are between 0 and 1.
_UNFAITHFUL = {_ATEN.binary_cross_entropy.default}


def _draws_in_memory_order() -> bool:
    """Some builds of PyTorch fill a tensor in the order of its indices instead."""
    with _disable_current_modes():
        rows, columns = torch.empty(2, 8, 8, device="cpu")
        for tensor in (rows, columns.t()):
            tensor.bernoulli_(0.5, generator=torch.Generator().manual_seed(0))
        return torch.equal(rows, columns)


_DRAWS_IN_MEMORY_ORDER = _draws_in_memory_order()


def decompositions(lists: Selection) -> dict[Any, Callable[..., Any]]:
    """Those to core ATen. An op stays whole if it has a mapper, is denied, or would draw other numbers."""
    denied = Selection(deny=lists.deny)
    theirs = {**core_aten_decompositions(), **get_decompositions(_BEYOND_CORE)}
    table = {
        op: decomposition for op, decomposition in theirs.items() if not (draws(op) or op in _UNFAITHFUL)
    }
    table[_ATEN.native_dropout.default] = _dropout
    return {
        op: decomposition
        for op, decomposition in table.items()
        if not (has_mapper(op) or denied.refusal(str(op)))
    }


def has_mapper(op: Any) -> bool:
    mappers = mappers_of("torch")
    return str(op) in mappers or str(op).rpartition(".")[0] in mappers


def _dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    """Only the mask is left to PyTorch, and it does not wait for `x`. It draws what `F.dropout` would."""
    if x.device.type != "cpu" or train is False or not x.is_floating_point():
        return NotImplemented
    if p == 1 or statically_known_true(x.numel() == 0):
        return x * 0, torch.zeros_like(x, dtype=torch.bool)
    order = torch.empty_like(x).dim_order() if _DRAWS_IN_MEMORY_ORDER else range(x.dim())
    blank = torch.empty((), dtype=torch.bool, device=x.device).expand([x.shape[axis] for axis in order])
    mask = _ATEN.bernoulli.p(blank, 1 - p).permute(inverse(order))
    return x * (mask.to(x.dtype) * (1 / (1 - p))), mask
