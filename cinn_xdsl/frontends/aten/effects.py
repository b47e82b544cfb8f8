"""The nodes of a graph that do more than compute their results."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch import fx

_QUANTISES = re.compile(r"aten\.(quantize_per_|_make_per_|_?empty_\w*quantized)")


def draws(op: Any) -> bool:
    """Whether an op may use a random generator."""
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


def is_random(node: fx.Node) -> bool:
    """Attention counts as random, but draws nothing without dropout."""
    if not draws(node.target):
        return False
    for position, argument in enumerate(node.target._schema.arguments):  # type: ignore[union-attr]
        if argument.name == "dropout_p":
            given = node.kwargs.get(argument.name, argument.default_value)
            return bool((node.args[position] if position < len(node.args) else given) != 0)
    return True


def has_effects(node: fx.Node) -> bool:
    """Nothing tells what the graphs within a higher-order op do, and an op with no result must be a check."""
    if isinstance(node.target, torch._ops.OpOverload):
        return is_random(node) or not node.target._schema.returns or node.is_impure(impure_random=False)
    return isinstance(node.target, torch._ops.HigherOrderOperator) or node.is_impure()


def bars_its_graph(node: fx.Node) -> str | None:
    """Why no part of the graph can be compiled beside this node, if so."""
    if not isinstance(op := node.target, torch._ops.OpOverload):
        return None
    # AOTAutograd takes nearly every write out of the graph, and does it after the call.
    if op._schema.is_mutable:
        return f"{op} writes in place"
    # Its fake tensor, and those that follow, claim to hold floats.
    return f"{op} makes a quantised tensor" if _QUANTISES.match(str(op)) else None


def may_be_token(node: fx.Node) -> bool:
    """An input that only orders ops with effects, or is only passed on, may be `None` at the call."""
    ordering = torch.ops.higher_order.with_effects
    return all(
        user.op == "output" or (user.target is ordering and user.args[0] is node) for user in node.users
    )
