"""Computes only the part of a matmul or convolution that a later slice takes.

    relu(x @ w)[:, 0]    becomes    relu(x[:, 0] @ w)

Fusion does as much within a kernel, but a product is stored whole. A classifier that reads one token of a
transformer so skips most of the last layer. A walk backwards finds the part of each value that all its users
stay within, and a walk forwards rebuilds the ops on those parts.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.loops import blocks_within
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of, splat_of
from cinn_xdsl.frontends.builder.axes import Shape, Span
from cinn_xdsl.passes.base import Rewriter

# Equal layers share their kernels, so a narrower one must be worth compiling again.
_MIN_SHRINKING = 2

_Narrowable = hlir.ElementwiseOp | hlir.ReshapeOp | hlir.BroadcastOp | hlir.TransposeOp | hlir.FoldOp


@dataclass(frozen=True)
class HlirHoistSlices(ModulePass):
    """Move slices before the matmuls and convolutions whose other results nothing needs."""

    name = "hlir-hoist-slices"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in blocks_within(entry_function(op).body.block):
            ops = _after_products(block)
            if any(isinstance(use.operation, hlir.SliceOp) for each in ops for use in each.results[0].uses):
                adopt_tensor_types(op)
                _rebuild(block, _plan(ops))


@dataclass(frozen=True)
class _Part:
    """Of a value that is reshaped to `shape`: the positions in `spans`, and the whole of the other axes."""

    shape: Shape
    spans: Mapping[int, Span] = field(default_factory=dict)

    @property
    def extents(self) -> Shape:
        return tuple(self.spans[axis].count if axis in self.spans else n for axis, n in enumerate(self.shape))

    def within(self, shape: Shape) -> _Part:
        """With the spans of the axes that reshaping leaves as they are."""
        if shape == self.shape:
            return self
        axes = {_surroundings(shape, axis): axis for axis in range(len(shape))}
        places = ((axes.get(_surroundings(self.shape, axis)), span) for axis, span in self.spans.items())
        return _Part(shape, {axis: span for axis, span in places if axis is not None})

    def covering(self, other: _Part) -> _Part:
        spans = other.within(self.shape).spans
        return _Part(self.shape, {axis: span for axis, span in self.spans.items() if spans.get(axis) == span})


def _surroundings(shape: Shape, axis: int) -> tuple[Expr, Expr, Expr]:
    return product(shape[:axis]), shape[axis], product(shape[axis + 1 :])


@dataclass(frozen=True)
class _Narrowing:
    result: _Part
    operands: Sequence[_Part]


def _after_products(block: Block) -> list[hlir.TensorOp]:
    """The products, and the ops through which a slice could reach one."""
    found: dict[SSAValue, hlir.TensorOp] = {}
    for op in block.ops:
        if isinstance(op, _Narrowable) and (
            isinstance(op, hlir.ContractionOp) or any(operand in found for operand in op.operands)
        ):
            found[op.results[0]] = op
    return list(found.values())


def _plan(ops: Sequence[hlir.TensorOp]) -> dict[Operation, _Narrowing]:
    plan: dict[Operation, _Narrowing] = {}
    for op in reversed(ops):
        needed: _Part | None = None
        for use in op.results[0].uses:
            user = use.operation
            part = plan[user].operands[use.index] if user in plan else _taken_by(user, op.type.shape)
            needed = part if needed is None else needed.covering(part)
        if needed and needed.spans and op.type.size != 0 and (found := _narrowing(op, needed)).result.spans:
            plan[op] = found
    return plan


def _taken_by(op: Operation, shape: Shape) -> _Part:
    spans = _spans(op) if isinstance(op, hlir.SliceOp) else {}
    return _Part(
        shape,
        {
            a: span
            for a, span in spans.items()
            if 0 < estimate(span.count) * _MIN_SHRINKING <= estimate(shape[a])
        },
    )


def _spans(op: hlir.SliceOp) -> dict[int, Span]:
    return dict(enumerate(map(Span, *op.window)))


def _narrowing(op: hlir.TensorOp, needed: _Part) -> _Narrowing:
    """As much of `needed` as the op can make alone, and what it then reads."""
    if isinstance(op, hlir.ElementwiseOp | hlir.ReshapeOp):
        return _Narrowing(needed, [needed] * len(op.operands))
    shape, sources = op.type.shape, [shape_of(operand) for operand in op.operands]
    if isinstance(op, hlir.MatmulOp) and len(sources[1]) == 2:
        # Its rows may have any shape, and frameworks flatten those of a batch.
        for rank in range(1, len(needed.shape)):
            if product(needed.shape[rank:]) == shape[-1]:
                shape = (*needed.shape[:rank], shape[-1])
                sources[0] = (*shape[:-1], op.count)
    index = tuple(Expr.of(f"result.{axis}") for axis in range(len(shape)))
    if isinstance(op, hlir.FoldOp):
        reads = op.operand_indices(index, tuple(Expr.of("folded.any") for _ in op.folded_shape))
    else:
        assert isinstance(op, hlir.ViewOp)
        reads = [op.source_index(index)]
    # An axis can shrink if the operands have it as an axis too, or not at all.
    mixed = {name for read in reads for at in read if at not in index for name in at.symbols}
    spans = {a: span for a, span in needed.within(shape).spans.items() if index[a].symbol not in mixed}
    by_position = {index[axis]: span for axis, span in spans.items()}
    operands = [
        _Part(source, {axis: by_position[at] for axis, at in enumerate(read) if at in by_position})
        for source, read in zip(sources, reads)
    ]
    return _Narrowing(_Part(shape, spans), operands)


def _rebuild(block: Block, plan: Mapping[Operation, _Narrowing]) -> None:
    made: dict[SSAValue, tuple[SSAValue, _Part]] = {}

    def take(b: Builder, value: SSAValue, wanted: _Part) -> SSAValue:
        if (splat := splat_of(value)) is not None:
            return b.constant(splat, dtype_of(value), wanted.extents)
        value, held = made.get(value, (value, _Part(shape_of(value))))
        held = held.within(wanted.shape)
        if shape_of(value) != held.extents:
            value = b.emit(hlir.ReshapeOp(value, held.extents))
        return b.window(value, {axis: span for axis, span in wanted.spans.items() if axis not in held.spans})

    for op in list(block.ops):
        if op in plan:
            b, part = Builder(Rewriter(op).insert), plan[op].result
            operands = [take(b, value, wanted) for value, wanted in zip(op.operands, plan[op].operands)]
            if isinstance(op, hlir.ReshapeOp):
                made[op.result] = operands[0], part
            else:
                result = hlir.TensorType.of(dtype_of(op.results[0]), part.extents)
                b.insert(new := op.create(operands=operands, properties=op.properties, result_types=[result]))
                made[op.results[0]] = new.results[0], part
        elif isinstance(op, hlir.SliceOp) and op.input in made:
            rewriter = Rewriter(op)
            rewriter.replace_with(
                take(Builder(rewriter.insert), op.input, _Part(op.source.shape, _spans(op)))
            )
    for op in plan:
        block.erase_op(op)
