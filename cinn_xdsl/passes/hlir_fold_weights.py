"""Computes once, when the program is loaded, all that follows from large constants alone.

The constant operand of a matmul or convolution is also packed for a CPU: each panel of columns lies together,
in the order in which a register tile reads it. Views give it back its shape, and fold into the kernel.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.constants import is_compact, is_table, known_values
from cinn_xdsl.analysis.fusion.contractions import is_tiled
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import blocks_within
from cinn_xdsl.dialects.module import entry_function, target_of
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.passes.base import Rewriter
from cinn_xdsl.passes.folding import Folder


@dataclass(frozen=True)
class HlirFoldWeights(ModulePass):
    """Fold arithmetic on large constants, and pack those that a matmul or convolution reads."""

    name = "hlir-fold-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in blocks_within(entry_function(op).body.block):
            if any(map(is_table, block.ops)) and not any(
                isinstance(each, hlir.FusionOp) for each in block.ops
            ):
                adopt_tensor_types(op)
                _fold(block, target_of(op))


def _fold(block: Block, target: Target | Gpu) -> None:
    known = known_values(block)
    packed: dict[SSAValue, None] = {}
    for inner in list(block.ops):
        if (
            isinstance(inner, hlir.ContractionOp)
            and is_compact(inner.rhs, known)
            and inner.result not in known
        ):
            packed[_pack(inner, target)] = None
    folder = Folder()
    for value in _worth_storing(block, known_values(block), packed):
        assert isinstance(value.owner, hlir.TensorOp)
        rewriter = Rewriter(value.owner)
        rewriter.replace_with(rewriter.value(folder.constant(value)))


def _pack(op: hlir.ContractionOp, target: Target | Gpu) -> SSAValue:
    """Gives the value that is to be stored."""
    *depth, columns = (extent.evaluate({}) for extent in shape_of(op.rhs))
    groups = op.groups.data if isinstance(op, hlir.ConvOp) else 1
    if isinstance(target, Gpu) or not is_tiled(op) or groups == columns:
        return op.rhs
    width = target.panel_columns(columns // groups, op.type.dtype)
    if groups > 1 and (columns // groups) % width:
        width = columns // groups
    if width >= columns:
        return op.rhs
    b, panels, rank = Builder(Rewriter(op).insert), -(-columns // width), len(depth)
    padded = b.pad(op.rhs, [0] * (rank + 1), [*[0] * rank, panels * width - columns])
    # The batch axes of a matmul stay outermost.
    place = rank - 1 if isinstance(op, hlir.MatmulOp) else 0
    packed = b.moveaxis(b.reshape(padded, [*depth, panels, width]), rank, place)
    unpacked = b.reshape(b.moveaxis(packed, place, rank), [*depth, panels * width])
    op.operands[1] = b.slice(unpacked, -1, 0, columns)
    return packed


def _worth_storing(
    block: Block, known: Mapping[SSAValue, int], packed: Mapping[SSAValue, None]
) -> list[SSAValue]:
    """The last values that arithmetic or packing makes, users first. A view alone would only be a copy."""
    needed: set[SSAValue] = set()
    stored: list[SSAValue] = []
    for op in reversed(block.ops):
        value = op.results[0] if op.results else None
        if value is None or value not in known:
            needed.update(op.operands)
        elif value in needed and op.operands:
            if value in packed or (is_compact(value, known) and not isinstance(op, hlir.ViewOp)):
                stored.append(value)
            else:
                needed.update(op.operands)
    return stored
