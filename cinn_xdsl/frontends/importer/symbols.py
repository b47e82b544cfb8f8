"""The symbols for a model's open extents."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.stretching import Shapes
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.frontends.importer.errors import Needs, Undetermined, listed, place_in, quoted
from cinn_xdsl.frontends.importer.graph import Graph

"""Shapes by the names of inputs. `None` leaves an extent as the model has it."""

_RESERVED = ("min", "max", "mod", "floordiv", "true", "false")
_LONGEST_SYMBOL = 40


class Symbols:
    """Gives each text its own valid symbol, which is the text itself where it can be."""

    def __init__(self) -> None:
        self._names = Names(_RESERVED)
        self._by_text: dict[str, Expr] = {}

    def extent(self, declared: int | str | Expr | None, stem: str) -> Expr:
        """An extent with no name gets a new symbol, after `stem`."""
        if isinstance(declared, Expr) or (isinstance(declared, int) and declared >= 0):
            return Expr.of(declared)
        # Exporters write `?` for extents that have nothing to do with each other.
        if not isinstance(declared, str) or declared in ("", "?", "-1", "None"):
            return self._fresh(stem)
        if declared not in self._by_text:
            self._by_text[declared] = self._fresh(declared)
        return self._by_text[declared]

    def shape(self, name: str, declared: Sequence[int | str | Expr | None]) -> tuple[Expr, ...]:
        return tuple(self.extent(e, f"{name[-_LONGEST_SYMBOL + 4 :]}_{a}") for a, e in enumerate(declared))

    def _fresh(self, text: str) -> Expr:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", text[:_LONGEST_SYMBOL]).strip("_")
        return Expr.of(self._names.fresh(stem if stem[:1].isalpha() else f"n{stem}"))


def input_shapes(graph: Graph, shapes: Shapes) -> dict[str, tuple[Expr, ...]]:
    """The shape of each input. Pinning a symbol in one input pins it in all."""
    names = [input.name for input in graph.fed]
    if unknown := [name for name in shapes if name not in names]:
        raise CinnValueError(f"shapes names {unknown[0]!r}, but the inputs are {listed(names)}")
    if opaque := [input.name for input in graph.fed if input.is_opaque and shapes.get(input.name)]:
        raise CinnValueError(f"the input {quoted(opaque[0])} is not compiled, so its shape cannot be pinned")
    if open_ := frozenset(i.name for i in graph.fed if i.shape is None and i.name not in shapes):
        raise Undetermined.of(Needs(shapes=open_), place_in(graph.source))
    symbols = Symbols()
    declared = {
        i.name: symbols.shape(i.name, [None] * len(shapes[i.name]) if i.shape is None else i.shape)
        for i in graph.fed
    }
    pins = {
        name: [None if extent is None else symbols.extent(extent, name) for extent in shape]
        for name, shape in shapes.items()
    }
    values: dict[str, Expr] = {}
    for name, pinned in pins.items():
        for extent, value in zip(declared[name], pinned):
            if extent.symbol is not None and value is not None:
                values.setdefault(extent.symbol, value)
    result = {name: tuple(e.substitute(values) for e in shape) for name, shape in declared.items()}
    for name, pinned in pins.items():
        if len(pinned) != len(result[name]) or any(p not in (None, e) for p, e in zip(pinned, result[name])):
            known = ", ".join(f"{symbol} = {value}" for symbol, value in values.items())
            raise CinnValueError(
                f"the input {quoted(name)} has the shape {declared[name]}, "
                f"and cannot have the shape {tuple(shapes[name])}",
                hint=f"the shapes give {known}" if known else None,
            )
    return result
