"""Lists a dialect's ops, so that exporting an op from its package is all it takes to register it."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Operation


def ops_among(names: Mapping[str, object]) -> list[type[Operation]]:
    classes = (value for value in names.values() if isinstance(value, type))
    return [cls for cls in classes if issubclass(cls, Operation) and "name" in vars(cls)]
