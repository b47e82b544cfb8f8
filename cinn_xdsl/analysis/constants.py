"""Which tensors are known at compile time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of

# Of the functions that only floats have, those that IEEE 754 defines to the last bit.
_EXACT_FLOAT_OPS = (
    *(hlir.DivOp, hlir.SqrtOp, hlir.FloorOp, hlir.CeilOp, hlir.TruncOp, hlir.RintOp),
    *(hlir.FminOp, hlir.FmaxOp, hlir.CopysignOp, hlir.SignbitOp),
)
# A weight is computed by recursion through the ops behind it, and once for each path to one of them.
_MAX_DEPTH, _MAX_EVALUATIONS = 32, 512
# NumPy holds each step whole, where a kernel computes only what is used. So no step may outgrow its tables.
_MAX_GROWTH, _SMALL = 8, 1 << 16
# A matmul of this depth takes no longer to load than a few copies do. Its order of rounding is open.
_MAX_MIXED_ROWS = 32


def is_exact(op: Operation) -> bool:
    """Whether NumPy gives the bits that a kernel would. For `exp` and its like, it does not."""
    if isinstance(op, hlir.ElementwiseOp):
        return isinstance(op, _EXACT_FLOAT_OPS) or (op.KINDS != "f" and not isinstance(op, hlir.PowOp))
    return not isinstance(op, hlir.CompositeOp)


def is_table(op: Operation | Block) -> bool:
    """A constant with distinct elements is data that kernels read, like an input."""
    return isinstance(op, hlir.ConstantOp) and op.splat is None


def is_compact(value: SSAValue, known: Mapping[SSAValue, int]) -> bool:
    """Whether it is known, and no broadcast has made it larger than the tables behind it."""
    return value in known and 0 < hlir.type_of(value).size.evaluate({}) <= 2 * known[value]


def known_values(block: Block) -> dict[SSAValue, int]:
    """The values that follow exactly from constants, each with the size of the largest table behind it."""
    known: dict[SSAValue, int] = {}
    depths: dict[SSAValue, int] = {}
    evaluations: Counter[SSAValue] = Counter()
    for op in block.ops:
        if isinstance(op, hlir.ConstantOp):
            if op.type.size.const is not None:
                known[op.result], depths[op.result] = op.elements.count * is_table(op), 0
        elif (
            (isinstance(op, hlir.ElementwiseOp | hlir.ViewOp | hlir.ConcatOp | hlir.PadOp) or _mixes_rows(op))
            and all(operand in known and depths[operand] < _MAX_DEPTH for operand in op.operands)
            and is_exact(op)
            and not symbols_of(op)
        ):
            combined = sum if isinstance(op, hlir.ConcatOp) else max
            value, behind = op.results[0], combined(known[operand] for operand in op.operands)
            evaluations[value] = 1 + sum(evaluations[operand] for operand in op.operands)
            copies = isinstance(op, hlir.ReshapeOp) or not isinstance(op, hlir.ViewOp)
            outgrows = copies and op.type.size.evaluate({}) > max(_MAX_GROWTH * behind, _SMALL)
            if evaluations[value] <= _MAX_EVALUATIONS and not outgrows:
                known[value] = op.type.size.evaluate({}) if _mixes_rows(op) else behind
                depths[value] = 1 + max(depths[operand] for operand in op.operands)
    return known


def _mixes_rows(op: Operation) -> bool:
    return isinstance(op, hlir.MatmulOp) and 0 < (op.count.const or 0) <= _MAX_MIXED_ROWS
