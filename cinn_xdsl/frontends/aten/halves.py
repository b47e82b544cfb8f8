"""Cuts a training graph into its forward and backward halves, so that each random op draws once."""

from __future__ import annotations

from typing import Any

from torch import fx
from torch._functorch import config
from torch._functorch.compile_utils import get_aten_target, rand_ops
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.frontends.aten.effects import is_random

# At exactly 0 the partitioner saves nothing, whatever the tags say.
_LEAST_BUDGET = 1e-9


def halves(joint: fx.GraphModule, *args: Any, **settings: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
    """PyTorch's partitioner knows only some random ops, and would merge or repeat the others."""
    drawing = _drawing(joint)
    for node in drawing:
        # Within a checkpoint it has a tag already, and the generator's state is saved instead.
        node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
    may_merge = all(get_aten_target(node) in rand_ops for node in drawing)
    budget = max(config.activation_memory_budget, _LEAST_BUDGET if drawing else 0)
    with config.patch(cse=config.cse and may_merge, activation_memory_budget=budget):
        forward, backward = min_cut_rematerialization_partition(joint, *args, **settings)
    drawn = {node.name for node in _drawing(forward)}
    if repeated := next((node for node in _drawing(backward) if node.name in drawn), None):
        message = f"the backward pass would draw other numbers for {repeated.target} than the forward pass"
        raise CinnValueError(message, hint="give it an activation memory budget above 0")
    return forward, backward


def _drawing(module: fx.GraphModule) -> list[fx.Node]:
    return [node for node in module.graph.nodes if is_random(node)]
