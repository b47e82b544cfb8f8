"""Where the elements of a framework's tensor lie. Strides and offsets count elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cinn_xdsl.base.expr import ZERO, Expr


class Placement(NamedTuple):
    """A `Layout` for one value of each symbol."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    order: tuple[int, ...]
    stored: tuple[int, ...]
    """The sizes in that order, which are the shape of the array that kernels see."""
    is_dense: bool


@dataclass(frozen=True)
class Layout:
    sizes: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    order: tuple[int, ...]
    """The axes from the outermost in memory to the innermost."""
    offset: Expr = ZERO
    """For a view, from the start of the tensor that it views."""

    @property
    def symbols(self) -> set[str]:
        return {symbol for extent in (*self.sizes, *self.strides, self.offset) for symbol in extent.symbols}

    def at(self, symbols: Mapping[str, int]) -> Placement:
        sizes, strides = (tuple(e.evaluate(symbols) for e in part) for part in (self.sizes, self.strides))
        stored, dense = tuple(sizes[axis] for axis in self.order), is_dense(sizes, strides, self.order)
        return Placement(sizes, strides, self.offset.evaluate(symbols), self.order, stored, dense)


def memory_order(sizes: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """An axis whose stride means nothing stays where it is, so that no needless transposition is made."""
    axes = [axis for axis, (size, stride) in enumerate(zip(sizes, strides)) if size > 1 and stride]
    moved = dict(zip(axes, sorted(axes, key=lambda axis: -strides[axis])))
    return tuple(moved.get(axis, axis) for axis in range(len(sizes)))


def is_dense(sizes: Sequence[int], strides: Sequence[int], order: Sequence[int]) -> bool:
    step = 1
    for axis in reversed(order):
        if sizes[axis] != 1 and strides[axis] != step:
            return 0 in sizes
        step *= sizes[axis]
    return True


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
