"""Reading an image at places that are data, and need not be whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, mul

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, maximum, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.core import dtype_of, shape_of
from cinn_xdsl.frontends.builder.resizing import REACH, ResizingBuilder, interpolation_weight
from cinn_xdsl.frontends.builder.terms import Term


def _mirrored(index: Term, period: Expr, repeated: int) -> Term:
    turned = index % period
    return turned.at_most(-turned + (period - repeated))


# The element that stands in for any index. The names of the mirrors are those of NumPy's `pad`.
BORDERS: dict[str, Callable[[Term, Expr], Term]] = {
    "zeros": lambda index, extent: index.clip(0, extent - 1),
    "edge": lambda index, extent: index.clip(0, extent - 1),
    "reflect": lambda index, extent: _mirrored(index, maximum(extent * 2 - 2, 1), 0),
    "symmetric": lambda index, extent: _mirrored(index, extent * 2, 1),
}


class SamplingBuilder(ResizingBuilder):
    def sample(self, value: SSAValue, places: Sequence[Term], mode: str, border: str) -> SSAValue:
        """Interpolate the last axes of `value`, with a place along each. `border` says what is outside.

        A place starts with the other axes of `value`, which broadcast, and the result has its further axes.
        """
        if mode not in REACH or border not in BORDERS:
            raise CinnValueError(f"cannot sample in mode {mode!r} with the border {border!r}")
        shape, rank, dtype = shape_of(value), len(places), dtype_of(value)
        kept, plane = len(shape) - rank, shape[-rank:]
        self.require((extent - 1 for extent in plane), "cannot sample an empty image")
        further = len(shape_of(places[0].value)) - kept
        tap_axes = range(kept, kept + rank)
        offset, weights, inside = Term(self, self.extent(0)), [], []
        for axis, (place, extent) in enumerate(zip(places, plane)):
            place = Term(self, self.expand_dims(place.value, tap_axes))
            if border in ("zeros", "edge"):
                # Farther out nothing changes, and an infinite place would have no weights.
                place = place.clip(-3, extent + 2)
            if mode == "nearest":
                tap = place.apply(hlir.RintOp)
            else:
                steps = self.positions(2 * REACH[mode], rank - 1 - axis + further) + (1 - REACH[mode])
                tap = place.apply(hlir.FloorOp) + steps.cast(dtype_of(place.value))
                weights.append(interpolation_weight(mode, abs(tap - place)))
            index = tap.cast(DType.i64)
            inside.append((index >= 0) & (index < extent))
            offset = offset * extent + BORDERS[border](index, extent)
        flat = self.reshape(value, [*shape[:kept], *[1] * (rank + further - 1), product(plane)])
        found = Term(self, self.take_along_axis(flat, offset.value, -1))
        if border == "zeros":
            found = found.where(reduce(and_, inside), 0)
        if mode == "nearest":
            return self.squeeze(found.value, tap_axes)
        computed = dtype.accumulator if dtype.kind == "f" else DType.f64
        weighted = found.cast(computed) * reduce(mul, weights).cast(computed)
        return self.cast(self.reduce(hlir.SumOp, weighted.value, tap_axes), dtype)
