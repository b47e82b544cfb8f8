"""Which of PyTorch's decompositions run before a graph reaches us."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch._decomp import core_aten_decompositions

from cinn_xdsl.base.selection import Selection
from cinn_xdsl.frontends.aten.effects import draws
from cinn_xdsl.frontends.importer.registry import mappers_of


def decompositions(lists: Selection) -> dict[Any, Callable[..., Any]]:
    """Those to core ATen. An op stays whole if it has a mapper, is denied, or would draw other numbers."""
    mappers, denied = mappers_of("torch"), Selection(deny=lists.deny)
    return {
        op: decomposition
        for op, decomposition in core_aten_decompositions().items()
        if not (
            str(op) in mappers
            or str(op).rpartition(".")[0] in mappers
            or denied.refusal(str(op))
            or draws(op)
        )
    }
