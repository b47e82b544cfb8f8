"""What `program.kernels` lists."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cinn_xdsl.base.expr import Expr


@dataclass(frozen=True)
class Launch:
    name: str
    bytes_moved: Expr
    """The sizes of its inputs and outputs. This and `flops` count all iterations, but one of a while loop."""
    flops: Expr
    """Its elementwise functions and reduction steps, each counted as one."""
    blocks: tuple[Expr, ...]
    """The tasks of each bucket."""
    layout: str
    """Its spatial (S) and reduce (R) axes, in the order of memory."""
    cross_block: bool
    loops: tuple[tuple[str, Expr, Expr] | None, ...] = ()
    """The variable, start and stop of each host loop around it, outermost first. A while loop is `None`."""
    native: str | None = None
    """The function, if a user wrote it in C or CUDA."""

    @property
    def work(self) -> Expr:
        """A measure of its length, in bytes."""
        return self.bytes_moved + self.flops

    def substitute(self, values: Mapping[str, Expr]) -> Launch:
        return replace(
            self,
            bytes_moved=self.bytes_moved.substitute(values),
            flops=self.flops.substitute(values),
            blocks=tuple(count.substitute(values) for count in self.blocks),
            loops=tuple(
                each and (each[0], each[1].substitute(values), each[2].substitute(values))
                for each in self.loops
            ),
        )
