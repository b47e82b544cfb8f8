"""What may share a kernel with a matmul or a convolution.

One that reuses its operands is bound by arithmetic, and needs every register for its tile. So only views and
casts come before it, and after it only an elementwise epilogue that stores each row of the result whole.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.fusion.instances import Instances, Unfusable
from cinn_xdsl.analysis.fusion.nesting import Nest
from cinn_xdsl.analysis.fusion.stages import Stage, cost_of
from cinn_xdsl.base.expr import ONE, Expr, flatten, product
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import target_of

_MIN_TRANSPOSING_EXTENT = 256
# Where each input is read no more often than this, storing its padding costs more than tiles save.
_MAX_POOL_READS = 3


def is_tiled(op: Operation | Block | None) -> bool:
    """A product with a vector reuses nothing, so it fuses as any other sum does."""
    if not isinstance(op, hlir.ContractionOp) or op.type.size == 0 or op.count.const in (0, 1):
        return False
    *rows, columns = op.type.shape
    if isinstance(op, hlir.MatmulOp):
        rows = rows[hlir.type_of(op.rhs).rank - 2 :]
    return product(rows) != 1 and columns != 1 and not _reads_like_a_pool(op)


def _reads_like_a_pool(op: hlir.ContractionOp) -> bool:
    """Whether it is a depthwise convolution whose windows overlap little, as with a stride."""
    if not isinstance(op, hlir.ConvOp) or op.type.shape[-1] != op.groups.data or op.folded_shape[-1] != 1:
        return False
    return estimate(op.count) <= _MAX_POOL_READS * math.prod(op.strides.data)


def is_prologue(op: hlir.TensorOp) -> bool:
    """Whether an op is cheap enough to repeat at each use of an element."""
    return cost_of(op) == 0 or isinstance(op, hlir.CastOp)


def _stores_left(op: hlir.TensorOp) -> bool:
    """Whether the left operand lies across its depth, and is read often enough to pay for transposing it."""
    view = op.operands[0].owner
    if not isinstance(view, hlir.TransposeOp) or view.axes.data[-1] == (last := view.type.rank - 1):
        return False
    # A GPU's tiles run along the rows in shared memory, so it reads such an operand as it lies.
    if isinstance(op, hlir.MatmulOp) and view.axes.data[-2] == last and _is_for_a_gpu(op):
        return False
    return min(estimate(n) for n in op.type.shape[-2:]) >= _MIN_TRANSPOSING_EXTENT


def _is_for_a_gpu(op: Operation) -> bool:
    module = op.get_toplevel_object()
    return isinstance(module, ModuleOp) and isinstance(target_of(module), Gpu)


def _is_stored_left(op: hlir.TensorOp) -> bool:
    readers = (use.operation for use in op.results[0].uses if use.index == 0)
    return any(
        isinstance(each, hlir.ContractionOp) and is_tiled(each) and _stores_left(each) for each in readers
    )


def stored_values(ops: Sequence[hlir.TensorOp]) -> set[SSAValue]:
    """What should not fold into its consumers: the end of each epilogue, and the operands to transpose."""
    riding: set[SSAValue] = set()
    ends: set[SSAValue] = set()
    for op in ops:
        if is_tiled(op):
            riding.add(op.results[0])
            ends.update(op.operands[:1] if _stores_left(op) else ())
        elif carried := [value for value in op.operands if value in riding and value not in ends]:
            if isinstance(op, hlir.ElementwiseOp) or _keeps_rows(op):
                riding.add(op.results[0])
            elif joined := _joined_rows(op):
                ends.add(joined)
            else:
                ends.update(carried)
    return ends


def _keeps_rows(op: hlir.TensorOp) -> bool:
    return isinstance(op, hlir.ReshapeOp) and op.source.shape[-1:] == op.type.shape[-1:]


def _joined_rows(op: hlir.TensorOp) -> SSAValue | None:
    """The result of reordering whole rows and joining them, as with the heads of an attention.

    The epilogue can store that for nothing, and a reader would otherwise gather each row in pieces.
    """
    if not isinstance(op, hlir.TransposeOp) or op.axes.data[-1] != op.type.rank - 1:
        return None
    user = op.result.get_user_of_unique_use()
    joins = isinstance(user, hlir.ReshapeOp) and not _keeps_rows(user) and _holds_rows(user.type, op.type)
    return user.results[0] if user and joins and op.input.has_one_use() else None


def _holds_rows(whole: hlir.TensorType, part: hlir.TensorType) -> bool:
    return whole.rank > 0 and whole.shape[-1].exact_div(part.shape[-1]) is not None


def check_members(members: Sequence[hlir.TensorOp]) -> None:
    """Raise `Unfusable` if the ops have a tiled contraction, and others that would slow it."""
    if (tiled := next(filter(is_tiled, members), None)) is None:
        if any(map(_is_stored_left, members)) and any(isinstance(op, hlir.FoldOp) for op in members):
            raise Unfusable("a matmul's operand is transposed in tiles, which a reduction would prevent")
        return
    if sum(isinstance(op, hlir.FoldOp) for op in members) > 1:
        raise Unfusable(f"{tiled.name} shares its kernel only with an elementwise epilogue")
    before = set(tiled.operands)
    for op in reversed(members):
        if op.results[0] in before:
            if not is_prologue(op) or (op is tiled.operands[0].owner and _stores_left(tiled)):
                raise Unfusable(f"{tiled.name} reads each element many times")
            before.update(op.operands)


def plain_tree(instances: Instances, stages: Sequence[Stage]) -> list[Nest | Stage] | None:
    """Loops over the results in the order of memory, around the sum and its epilogue, if that is all."""
    reductions = [stage for stage in stages if stage.is_reduction]
    if (
        instances.patches
        or len(reductions) != 1
        or not isinstance(op := (summed := reductions[0]).instance.op, hlir.ContractionOp)
    ):
        return None
    index, folded = summed.instance.index, summed.instance.reduced
    simplify = instances.variables.ranges.simplify
    position = simplify(flatten(index, op.type.shape))
    for stage in stages:
        if stage.spatial != summed.spatial or stage in summed.reads:
            return None
        if stage.output is not None:
            stored = hlir.type_of(stage.instance.value)
            row = simplify(flatten(stage.instance.index, stored.shape) - index[-1])
            if not _holds_rows(stored, op.type) or row.symbols & instances.variables.among(index[-1:]):
                return None
    depth = _nested(_by_stride(summed.reduce, flatten(folded, op.folded_shape)), [summed])
    body = [node for stage in stages for node in (depth if stage is summed else [stage])]
    return _nested(_by_stride(summed.spatial, position), body)


def _by_stride(variables: Iterable[str], position: Expr) -> list[str]:
    return sorted(variables, key=lambda name: (-abs(estimate(position.stride(name) or ONE)), name))


def _nested(variables: Sequence[str], body: list[Nest | Stage]) -> list[Nest | Stage]:
    for name in reversed(variables):
        body = [Nest(name, body)]
    return body
