"""Sizes as plain numbers, for decisions that cannot wait for the values of the symbols."""

from __future__ import annotations

from collections.abc import Mapping

from cinn_xdsl.base.expr import Expr

# A symbolic extent is taken to be large, since a choice for large arrays costs little on small ones.
TYPICAL_EXTENT = 1024


def estimate(value: Expr, known: Mapping[str, int] | None = None) -> int:
    if value.const is not None:
        return value.const
    return value.evaluate({symbol: (known or {}).get(symbol, TYPICAL_EXTENT) for symbol in value.symbols})
