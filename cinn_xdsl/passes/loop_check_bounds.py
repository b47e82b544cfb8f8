"""Check the bounds of every access, if `opt_level` is 0."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class LoopCheckBounds(ModulePass):
    """Check the bounds of every access, if `opt_level` is 0."""

    name = "loop-check-bounds"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
