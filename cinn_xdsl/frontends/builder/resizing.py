"""Resizing by interpolation, one axis at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE, Expr, ExprLike, maximum, minimum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.arranging import ArrangingBuilder
from cinn_xdsl.frontends.builder.axes import as_shape, describe, replaced
from cinn_xdsl.frontends.builder.core import dtype_of, shape_of
from cinn_xdsl.frontends.builder.reductions import ReductionBuilder
from cinn_xdsl.frontends.builder.terms import Term

Scale = tuple[Expr, Expr]
"""The new length over the old, as a numerator and a denominator."""

# More positions than this are computed by the kernel, and not listed in a constant.
_LONGEST_LISTED = 2**20


@dataclass(frozen=True)
class _Axis:
    old: Expr
    new: Expr
    scale: Scale
    region: tuple[Term, Term] | None

    def centred(self, position: Term) -> Term:
        up, down = self.scale
        return ((position * 2 + 1) * down - up) / (up * 2)

    def cornered(self, position: Term) -> Term:
        return position * (self.old - 1) / maximum(self.new - 1, 1)

    def symmetric(self, position: Term) -> Term:
        up, down = self.scale
        return ((position * 2 + (1 - self.new)) * down + (self.old - 1) * up) / (up * 2)

    def cropped(self, position: Term) -> Term:
        assert self.region is not None
        start, end = self.region
        # A single sample is taken from the middle.
        steps = position * 2 + (1 - minimum(self.new - 1, 1))
        return steps * (end - start) * (self.old - 1) / (maximum(self.new - 1, 1) * 2) + start * (
            self.old - 1
        )


# Where each new position lies among the old. Each divides once, so that a tie is found exactly.
COORDINATES: dict[str, Callable[[_Axis, Term], Term]] = {
    "half_pixel": _Axis.centred,
    "half_pixel_symmetric": _Axis.symmetric,
    "pytorch_half_pixel": lambda axis, position: axis.centred(position) * minimum(axis.new - 1, 1),
    "align_corners": _Axis.cornered,
    "asymmetric": lambda axis, position: position * axis.scale[1] / axis.scale[0],
    "tf_half_pixel_for_nn": lambda axis, position: (position + 0.5) * axis.scale[1] / axis.scale[0],
    "tf_crop_and_resize": _Axis.cropped,
}
ROUNDINGS: dict[str, Callable[[Term], Term]] = {
    "floor": lambda place: place.apply(hlir.FloorOp),
    "ceil": lambda place: place.apply(hlir.CeilOp),
    "round_prefer_floor": lambda place: (place - 0.5).apply(hlir.CeilOp),
    "round_prefer_ceil": lambda place: (place + 0.5).apply(hlir.FloorOp),
}
# With these, growing by a whole factor repeats each element.
_REPEATING = {("asymmetric", "floor"), ("tf_half_pixel_for_nn", "floor")} | {
    (coordinates, rounding)
    for coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
    for rounding in ("round_prefer_floor", "round_prefer_ceil")
}
REACH = {"nearest": 0, "linear": 1, "cubic": 2}
"""How many elements on each side of a place have a weight."""


def interpolation_weight(mode: str, distance: Term, cubic_a: float = -0.75) -> Term:
    """The weight of an element at a distance, which is not negative."""
    if mode == "linear":
        return (1 - distance).at_least(0)
    near = (distance * (cubic_a + 2) - (cubic_a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * cubic_a
    return near.where(distance <= 1, far.where(distance < 2, 0))


def scale_of(factor: float) -> Scale:
    """The simplest fraction that has the same float32 value: 0.7 is 7/10, though it is stored as less."""
    if not 0 < factor < 2**31:
        raise CinnValueError(f"cannot resize by a factor of {factor}")
    fractions = (Fraction(float(factor)).limit_denominator(4**power) for power in range(1, 16))
    found = next((f for f in fractions if np.float32(float(f)) == np.float32(factor)), None)
    if found is None:
        raise CinnValueError(f"cannot resize by a factor of {factor}")
    return Expr.of(found.numerator), Expr.of(found.denominator)


class ResizingBuilder(ArrangingBuilder, ReductionBuilder):
    def positions(self, extent: ExprLike, trailing: int = 0) -> Term:
        """0, 1, 2 and so on, with `trailing` axes of extent 1. What is made of a static one can fold."""
        count = Expr.of(extent).const
        if count is None or count > _LONGEST_LISTED:
            values = self.iota(extent)
        else:
            values = self.constant(np.arange(count), DType.i64)
        return Term(self, self.reshape(values, [extent, *[1] * trailing]))

    def resize(
        self,
        value: SSAValue,
        sizes: Sequence[ExprLike] | None = None,
        *,
        scales: Sequence[float | Scale] | None = None,
        mode: str = "nearest",
        coordinates: str = "half_pixel",
        rounding: str = "round_prefer_floor",
        cubic_a: float = -0.75,
        antialias: bool = False,
        exclude_outside: bool = False,
        regions: Sequence[tuple[SSAValue, SSAValue]] | None = None,
        fill: float = 0.0,
    ) -> SSAValue:
        """Resize the last axes to `sizes`, or by `scales`, rounding down. The options are ONNX's.

        Given both, `scales` places the samples. `regions` has the start and end of each axis, from 0 to 1,
        for "tf_crop_and_resize", which gives `fill` outside the input.
        """
        for name, table in ((mode, REACH), (coordinates, COORDINATES), (rounding, ROUNDINGS)):
            if name not in table:
                raise CinnValueError(f"cannot resize with {name!r}", hint=f"use one of {', '.join(table)}")
        if (coordinates == "tf_crop_and_resize") != (regions is not None):
            raise CinnValueError("tf_crop_and_resize needs a region, and no other mode takes one")
        dtype, rank = dtype_of(value), len(shape_of(value))
        axes = self._resized_axes(value, sizes, scales, regions)
        computed = dtype.accumulator if dtype.kind == "f" else DType.f32 if dtype.bytes <= 2 else DType.f64
        outside: list[Term] = []
        for number, axis in enumerate(axes, rank - len(axes)):
            up, down = axis.scale
            if axis.new == axis.old and up == down and axis.region is None:
                continue
            self.require([maximum(axis.old - 1, -axis.new)], f"cannot resize the empty axis {number}")
            factor = up.exact_div(down)
            repeats = mode == "nearest" and (coordinates, rounding) in _REPEATING
            if repeats and factor is not None and axis.new == axis.old * factor:
                value = self.repeat(value, factor, number)
                continue
            position = self.positions(axis.new, rank - 1 - number).cast(DType.f64)
            place = COORDINATES[coordinates](axis, position)
            if axis.region is not None:
                outside.append((place < 0) | (place > axis.old - 1))
            if mode == "nearest":
                value = self._sample(value, ROUNDINGS[rounding](place), number)
            else:
                value = self.cast(value, computed)
                value = self._interpolate(
                    value, place, number, axis, mode, cubic_a, antialias, exclude_outside
                )
        for mask in outside:
            value = self.select(mask.value, self.cast(self.constant(fill, DType.f64), dtype_of(value)), value)
        if dtype.kind != "f" and dtype_of(value) is not dtype:
            value = self.apply(hlir.RintOp, value)
        return self.cast(value, dtype)

    def _resized_axes(
        self,
        value: SSAValue,
        sizes: Sequence[ExprLike] | None,
        scales: Sequence[float | Scale] | None,
        regions: Sequence[tuple[SSAValue, SSAValue]] | None,
    ) -> list[_Axis]:
        shape = shape_of(value)
        counts = {len(each) for each in (sizes, scales, regions) if each is not None}
        if (sizes is None and scales is None) or len(counts) != 1 or max(counts) > len(shape):
            raise CinnValueError(f"resizing {describe(shape)} needs a size or a scale for each resized axis")
        axes = []
        for i, old in enumerate(shape[len(shape) - max(counts) :]):
            if scales is None:
                assert sizes is not None
                scale = Expr.of(sizes[i]), old
            else:
                scale = given if isinstance(given := scales[i], tuple) else scale_of(given)
            new = old * scale[0] // scale[1] if sizes is None else as_shape(sizes)[i]
            self.require([new], f"cannot resize an axis to {new} elements")
            ends = [Term(self, end).cast(DType.f64) for end in regions[i]] if regions else None
            axes.append(_Axis(old, new, scale, (ends[0], ends[1]) if ends else None))
        return axes

    def _sample(self, value: SSAValue, place: Term, axis: int) -> SSAValue:
        """The elements at whole places, or the nearest end. `place` has a unit axis for each later one."""
        shape = shape_of(value)
        index = place.cast(DType.i64).clip(0, shape[axis] - 1).value
        return self.take(value, self.reshape(index, shape_of(index)[: axis + 1 - len(shape) or None]), axis)

    def _interpolate(
        self,
        value: SSAValue,
        place: Term,
        number: int,
        axis: _Axis,
        mode: str,
        cubic_a: float,
        antialias: bool,
        exclude_outside: bool,
    ) -> SSAValue:
        up, down = axis.scale
        # To shrink without aliasing, the filter is stretched by the same factor.
        stretched = antialias and not self.ranges.holds(up - down)
        reach = (maximum(up, down) * REACH[mode]).ceil_div(up) if stretched else Expr.of(REACH[mode])
        first = place.apply(hlir.FloorOp) + (1 - reach)

        def weight(tap: Term, centre: Term) -> Term:
            distance = abs(tap - centre) * up / maximum(up, down) if stretched else abs(tap - centre)
            found = interpolation_weight(mode, distance, cubic_a)
            return found.where((tap >= 0) & (tap < axis.old), 0) if exclude_outside else found

        def share(part: Term, whole: Term) -> Term:
            return part / whole.where(whole.differs(0), 1) if stretched or exclude_outside else part

        if not stretched:
            # A sum of a few terms fuses with its neighbours, which a reduction does less well.
            taps = [first + step for step in range(2 * REACH[mode])]
            weights = [weight(tap, place) for tap in taps]
            whole = reduce(add, weights)
            terms = (
                share(part, whole).cast(dtype_of(value)) * self._sample(value, tap, number)
                for tap, part in zip(taps, weights)
            )
            return reduce(add, terms).value
        column = replaced(shape_of(place.value), 0, axis.new, ONE)
        first, place = (Term(self, self.reshape(each.value, column)) for each in (first, place))
        tap = first + self.positions(reach * 2, len(column) - 2).cast(DType.f64)
        part = weight(tap, place)
        part = share(part, Term(self, self.reduce(hlir.SumOp, part.value, 1, keepdims=True)))
        products = part.cast(dtype_of(value)) * self._sample(value, tap, number)
        return self.reduce(hlir.SumOp, products.value, number + 1)
