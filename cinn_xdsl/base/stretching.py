"""The inputs' extents to pin, for a call in which a symbolic extent of 1 is broadcast."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cinn_xdsl.base.expr import Expr

Shapes = Mapping[str, Sequence[int | str | None]]
Pins = frozenset[tuple[str, int]]
"""Symbols, each with its value."""


@dataclass(frozen=True)
class Stretching:
    """An import takes extents that are broadcast together to be equal, though one may turn out to be 1."""

    shapes: Mapping[str, Sequence[Expr]]
    """Those of the inputs, before any symbols were merged."""
    pairs: Sequence[tuple[Expr, Expr]]
    """A symbolic extent, and one to which it would stretch."""

    def pins(self, sizes: Mapping[str, Sequence[int]]) -> Pins:
        """The symbols of the extents that stretch, given the inputs' shapes in a call."""
        values: dict[str, int] = {}
        for name, shape in self.shapes.items():
            if len(shape) != len(sizes[name]):
                return frozenset()
            for extent, size in zip(shape, sizes[name]):
                if extent.symbol is not None and values.setdefault(extent.symbol, size) != size:
                    return frozenset()
        return frozenset(
            (symbol, values[symbol])
            for extent, target in self.pairs
            if _value(extent, values) == 1 and _value(target, values) != 1
            for symbol in extent.symbols
        )

    def pinned(self, pins: Pins) -> Shapes:
        values = {symbol: Expr.of(value) for symbol, value in pins}
        shapes = {name: [e.substitute(values) for e in shape] for name, shape in self.shapes.items()}
        return {name: [e.symbol or e.const for e in shape] for name, shape in shapes.items()}


def _value(extent: Expr, values: Mapping[str, int]) -> int | None:
    # The call was refused, so nothing that the import required of it need hold.
    try:
        return extent.evaluate(values)
    except ZeroDivisionError:
        return None
