"""Finds a kernel that is one sum of products whose operands are reused, whatever op or formula it came from.

for batch, rows, columns:       # in any order, and any number of each
  sum = 0
  for depth: sum += left[batch, rows, depth] * right[batch, depth, columns]
  ...                           # the epilogue
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import scalars, sched


@dataclass(frozen=True)
class Contraction:
    block: sched.BlockOp
    left: sched.LoadOp
    right: sched.LoadOp
    """The operand that changes with the innermost spatial loop. In a depthwise convolution, both do."""

    @property
    def depth(self) -> list[sched.ForOp]:
        return loops.reduce_loops(self.block)

    @property
    def spatial(self) -> list[sched.ForOp]:
        return [loop for loop in loops.loops_around(self.block) if loop not in self.depth]

    @property
    def rows(self) -> list[sched.ForOp]:
        """The loops whose iterations share an element of `right`."""
        return [loop for loop in self.spatial if loop.var not in loops.offset_of(self.right).symbols]

    @property
    def columns(self) -> list[sched.ForOp]:
        """The loops whose iterations share an element of `left`."""
        return [loop for loop in self.spatial if loop.var not in loops.offset_of(self.left).symbols]


def contraction_of(kernel: sched.KernelOp) -> Contraction | None:
    reductions = [block for block in loops.blocks_in(kernel) if isinstance(block.write, sched.ReduceOp)]
    if len(reductions) != 1 or not _sums_products(block := reductions[0]):
        return None
    loads, nest, depth = list(block.loads()), loops.loops_around(block), loops.reduce_loops(block)
    spatial = nest[: len(nest) - len(depth)]
    is_plain = (
        nest == loops.loops_in(kernel)
        and nest[len(spatial) :] == depth
        and not any(loop.extent.symbols & {outer.var for outer in nest} for loop in nest)
        # The strides of an empty operand are 0, so every loop would seem to reuse it.
        and not any(loop.extent == 0 for loop in nest)
    )
    if not (is_plain and depth and len(spatial) > 1 and len(loads) == 2):
        return None
    if any(
        loops.parent_of(other) is not spatial[-1] for other in loops.blocks_in(kernel) if other is not block
    ):
        return None
    if any(load.buffer not in kernel.inputs or load.conditions.data or loops.gathers(load) for load in loads):
        return None
    for left, right in (loads, loads[::-1]):
        found = Contraction(block, left, right)
        if found.rows and spatial[-1] not in found.rows and (found.columns or len(depth) > 1):
            return found
    return None


def _sums_products(block: sched.BlockOp) -> bool:
    write = block.write
    assert isinstance(write, sched.ReduceOp)
    term = write.operands[0].owner
    function = scalars.function_of(term) if isinstance(term, Operation) else None
    return write.reducer.data == "add" and function is not None and function[0] == "multiply"
