"""Takes ops out of their blocks, to be put elsewhere."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation


def detached(ops: Iterable[Operation]) -> list[Operation]:
    return [op.parent.detach_op(op) if op.parent else op for op in list(ops)]
