"""Computes a convolution with constant weights in fewer multiplications, by Winograd's minimal filtering.

Along one axis, `m` results of a window of `r` need only `m + r - 1` products, where `m * r` are written:

    results = A @ ((G @ window) * (B @ inputs))

`G` and `B` evaluate two polynomials at that many points, and `A` interpolates. With channels, the product
at each point is a matmul. `hlir-fold-weights` computes `G @ window`, and the sums with `B` and `A` are a
kernel each.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.constants import is_compact, known_values
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr, product
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.dialects.hlir.loops import blocks_within
from cinn_xdsl.dialects.module import entry_function, options_of, target_of
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.frontends.builder import Builder, shape_of, splat_of
from cinn_xdsl.passes.base import Rewriter
from cinn_xdsl.passes.folding import Folder

# The finite points, by the number of products. These round three times better than the usual 0, ±1 and ±2.
# With more points, or on more axes, the error would pass 1e-5 of the largest result.
_POINTS = {4: (0, 1, -1), 5: (0, 0.75, -0.75, 1.5), 6: (0, 0.75, -0.75, 1.5, -1.5)}
_AXES = 2
# Weights on a grid of this many bits leave f32 room for exact sums, as with masks and quantised networks.
_GRID_BITS = 16

# Costs are in multiply-adds of a matmul. These are to read a weight from memory, and to make, store and read
# one transformed input or result.
_WEIGHT_COST, _TRANSFORM_COST = 20, 30
# The estimate must be this much lower to pay for larger weights, and for two more kernels.
_MARGIN, _MIN_SAVING = 0.85, 1 << 22


@dataclass(frozen=True)
class HlirApplyWinograd(ModulePass):
    """Turn a convolution by small constant windows into matmuls of its tiles, where that is less work.

    Only for f32 on a CPU, and from `opt_level` 2 on, since it rounds differently and spreads NaN further.
    Sequences, causal padding, and weights that are whole, fixed-point or not finite keep the plain form.
    With `tile`, a tile has that many results along each axis, whatever it costs.
    """

    name = "hlir-apply-winograd"

    tile: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not isinstance(target_of(op), Target) or options_of(op).opt_level < 2:
            return
        for block in blocks_within(entry_function(op).body.block):
            if convs := [inner for inner in block.ops if isinstance(inner, hlir.ConvOp) and _is_dense(inner)]:
                adopt_tensor_types(op)
                known = known_values(block)
                for conv in convs:
                    axes = self._choose(conv) if is_compact(conv.rhs, known) else None
                    if axes and not _is_causal(conv) and _rounds_anyway(Folder().array(conv.rhs)):
                        rewriter = Rewriter(conv)
                        rewriter.replace_with(_convolve(Builder(rewriter.insert), conv, axes))

    def _choose(self, op: hlir.ConvOp) -> _Tiling | None:
        tilings = _tilings(op)
        if self.tile is None:
            return _cheapest(op, tilings) if tilings and not _transposes_any_size(op) else None
        return next(
            (axes for axes in tilings if all(a.tile == self.tile or a.window == 1 for a in axes)), None
        )


def _is_dense(op: hlir.ConvOp) -> bool:
    return (
        op.type.dtype is DType.f32
        and op.type.size != 0
        and {op.groups.data, *op.strides.data, *op.dilations.data} == {1}
    )


def _unpadded(value: SSAValue) -> tuple[SSAValue, list[hlir.PadOp]]:
    """What it was before its padding, and the ops that padded it."""
    pads = []
    while isinstance(pad := value.owner, hlir.PadOp):
        pads.append(pad)
        value = pad.input
    return value, pads


def _transposes_any_size(op: hlir.ConvOp) -> bool:
    """Whether its input has channels first and rows of a symbolic length, which a transform would gather."""
    value, _ = _unpadded(op.lhs)
    return isinstance(value.owner, hlir.TransposeOp) and shape_of(value)[-2].const is None


def _is_causal(op: hlir.ConvOp) -> bool:
    """Whether its padding makes it look back more than ahead. A tile would let later inputs reach back."""
    _, pads = _unpadded(op.lhs)
    return any(estimate(low - high) > 0 for pad in pads for low, high in zip(pad.low.data, pad.high.data))


def _rounds_anyway(weights: Array) -> bool:
    """Whether the plain form has no exact sums or infinities to lose. A zero must stay one for `sign`."""
    largest = float(np.maximum(weights.max(), -weights.min()))
    if not math.isfinite(largest):
        return False
    step = np.float64(2) ** min(math.frexp(largest)[1] - _GRID_BITS, 0)
    return any(np.fmod(row, step).any() for tap in np.ndindex(weights.shape[:-2]) for row in weights[tap])


@dataclass(frozen=True)
class _Axis:
    """A spatial axis with `extent` results, which are made a `tile` at a time."""

    extent: Expr
    window: int
    tile: int

    @property
    def points(self) -> int:
        return self.tile + self.window - 1

    @property
    def tiles(self) -> Expr:
        return self.extent.ceil_div(self.tile)

    def matrices(self) -> tuple[Array, Array, Array]:
        """A, G and B. The last point is infinity, where a polynomial is its leading coefficient."""
        if self.window == 1:
            return (np.ones((1, 1)),) * 3
        finite = np.array(_POINTS[self.points], float)
        others = [np.delete(finite, at) for at in range(len(finite))]
        scales = [np.prod(point - rest) for point, rest in zip(finite, others)]
        results, window = (
            np.vstack([np.vander(finite, count, increasing=True), np.eye(count)[-1]])
            for count in (self.tile, self.window)
        )
        inputs = np.array([*([*np.poly(rest)[::-1], 0] for rest in others), np.poly(finite)[::-1]])
        return results.T, window / np.array([*scales, 1])[:, None], inputs


_Tiling = Sequence[_Axis]


def _tilings(op: hlir.ConvOp) -> list[_Tiling]:
    windows = [extent.evaluate({}) for extent in shape_of(op.rhs)[:-2]]
    choices = (
        [_Axis(extent, window, points - window + 1) for points in _POINTS if points > window]
        if window > 1
        else [_Axis(extent, 1, 1)]
        for extent, window in zip(op.type.shape[1:-1], windows)
    )
    # One axis saves half at most, and is often time, where a later position must not spoil an earlier one.
    return list(itertools.product(*choices)) if sum(window > 1 for window in windows) == _AXES else []


def _cheapest(op: hlir.ConvOp, tilings: Sequence[_Tiling]) -> _Tiling | None:
    """Unless the plain form is."""
    *windows, inputs, outputs = (extent.evaluate({}) for extent in shape_of(op.rhs))
    batch, *extents, _ = op.type.shape

    def cost(products: int, tiles: Expr, transform_cost: int) -> int:
        # Larger weights lose on few rows, so a symbolic batch is taken to be 1.
        rows = estimate(tiles) * (batch.const or 1)
        return products * (
            inputs * outputs * max(rows, _WEIGHT_COST) + (inputs + outputs) * rows * transform_cost
        )

    costs = {
        axes: cost(math.prod(a.points for a in axes), product(a.tiles for a in axes), _TRANSFORM_COST)
        for axes in tilings
    }
    best, plain = min(costs, key=costs.__getitem__), cost(math.prod(windows), product(extents), 0)
    return best if costs[best] < min(plain * _MARGIN, plain - _MIN_SAVING) else None


def _convolve(b: Builder, op: hlir.ConvOp, axes: _Tiling) -> SSAValue:
    (batch, *_, inputs), outputs, rank = shape_of(op.lhs), op.type.shape[-1], len(axes)
    for_results, for_window, for_inputs = zip(*(axis.matrices() for axis in axes))
    points, tiles = [axis.points for axis in axes], [axis.tiles for axis in axes]
    spatial, at_points = range(1, rank + 1), range(rank)

    weights = b.matmul(_table(b, reduce(np.kron, for_window)), b.reshape(op.rhs, [-1, inputs * outputs]))
    weights = b.reshape(weights, [*points, inputs, outputs])

    padded = _padded(b, op.lhs, [ZERO, *(axis.tiles * axis.tile - axis.extent for axis in axes), ZERO])
    value = b.emit(hlir.WindowsOp(padded, spatial, points, [axis.tile for axis in axes], [1] * rank))
    # From here on the axes are [points..., batch, tiles..., channels].
    value = b.moveaxis(value, range(-rank, 0), at_points)
    value = _transform(b, value, for_inputs)
    value = b.matmul(b.emit(hlir.ReshapeOp(value, [*points, batch * product(tiles), inputs])), weights)
    value = b.emit(hlir.ReshapeOp(value, [*points, batch, *tiles, outputs]))
    value = _transform(b, value, for_results)

    value = b.moveaxis(value, at_points, [2 * axis for axis in spatial])
    value = b.emit(hlir.ReshapeOp(value, [batch, *(axis.tiles * axis.tile for axis in axes), outputs]))
    if value.type == op.type:
        return value
    return b.emit(hlir.SliceOp(value, [0] * (rank + 2), [1] * (rank + 2), op.type.shape))


def _padded(b: Builder, value: SSAValue, high: Sequence[Expr]) -> SSAValue:
    """With zeros, so that the last tiles are whole. It joins the convolution's own padding."""
    if all(width == 0 for width in high):
        return value
    if isinstance(pad := value.owner, hlir.PadOp) and splat_of(pad.value) == 0:
        return b.emit(
            hlir.PadOp(pad.input, pad.value, pad.low.data, [*map(operator.add, pad.high.data, high)])
        )
    return b.emit(hlir.PadOp(value, b.constant(0, DType.f32), [0] * len(high), high))


def _table(b: Builder, matrix: Array) -> SSAValue:
    return b.constant(matrix.astype(np.float32), DType.f32)


def _transform(b: Builder, value: SSAValue, matrices: Sequence[Array]) -> SSAValue:
    """Multiplies each of the first axes by its matrix. As matmuls, they would be a kernel each."""
    for axis, matrix in enumerate(matrices):
        if matrix.size > 1:
            table = b.expand_dims(_table(b, matrix), range(2, len(shape_of(value)) - axis + 1))
            value = b.reduce(hlir.SumOp, b.apply(hlir.MulOp, table, b.expand_dims(value, axis)), axis + 1)
    return value
