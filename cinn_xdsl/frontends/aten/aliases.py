"""Finds the memory that a result of the graph shares with a tensor of another kind.

Kernels know only elements: to them a clone is its source, and a tensor of zeros is a constant. A view of such
memory as another dtype, which PyTorch makes, would let the caller write to an argument or to that constant.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch
from torch import fx

from cinn_xdsl.base.trees import leaves
from cinn_xdsl.frontends.aten.examples import is_strided


def shared_with_objects(graph: fx.Graph) -> set[torch.UntypedStorage]:
    kinds = defaultdict[torch.UntypedStorage, set[Any]](set)
    wrapped = set()
    for node in graph.nodes:
        for example in leaves(node.meta.get("val")):
            if is_strided(example):
                kinds[example.untyped_storage()].add((example.dtype, example.is_neg()))
            elif isinstance(example, torch.Tensor):
                # A sparse or nested tensor may be made around its operands.
                wrapped |= _storages_read(node)
    return wrapped | {storage for storage in _storages_read(graph.output_node()) if len(kinds[storage]) > 1}


def _storages_read(node: fx.Node) -> set[torch.UntypedStorage]:
    examples = leaves([operand.meta.get("val") for operand in node.all_input_nodes])
    return {example.untyped_storage() for example in examples if is_strided(example)}
