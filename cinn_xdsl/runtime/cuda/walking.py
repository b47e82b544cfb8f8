"""Follows a plan through its loops, and gives each launch as it is to run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.runtime.cuda.plan import Buffer, Item, Launch, Loop, Plan, Swap, While

Chosen: TypeAlias = tuple[int, Launch, Mapping[str, int]]
"""A step, the bucket of it that runs, and the values of its symbols."""


def has_while(items: Iterable[Item]) -> bool:
    return any(isinstance(item, While) or (isinstance(item, Loop) and has_while(item.body)) for item in items)


class Walk:
    """Of one call. `goes_on` reads a flag, and so the launches that were given before must have been made."""

    def __init__(self, plan: Plan, goes_on: Callable[[Buffer], bool] | None = None) -> None:
        self._steps, self._goes_on = plan.steps, goes_on
        self._offsets: dict[int | None, Expr] = {}
        """Where each buffer that has been swapped is now, by its identity."""

    def launches(self, items: Iterable[Item], symbols: Mapping[str, int]) -> Iterator[Chosen]:
        for item in items:
            if isinstance(item, Loop):
                for value in range(item.start.evaluate(symbols), item.stop.evaluate(symbols)):
                    yield from self.launches(item.body, {**symbols, item.variable: value})
            elif isinstance(item, While):
                assert self._goes_on is not None
                while self._goes_on(self._moved(item.flag)):
                    yield from self.launches(item.body, symbols)
            elif isinstance(item, Swap):
                first, second = self._moved(item.first), self._moved(item.second)
                self._offsets.update({first.identity: second.offset, second.identity: first.offset})
            elif (launch := self._bucket(item, symbols)) is not None:
                yield item, launch, symbols

    def _bucket(self, step: int, symbols: Mapping[str, int]) -> Launch | None:
        buckets = (b for b in self._steps[step] if all(c.evaluate(symbols) >= 0 for c in b.conditions))
        if (launch := next(buckets, None)) is None or any(n.evaluate(symbols) <= 0 for n in launch.grid):
            return None
        return replace(launch, buffers=tuple(map(self._moved, launch.buffers))) if self._offsets else launch

    def _moved(self, buffer: Buffer) -> Buffer:
        offset = self._offsets.get(buffer.identity, buffer.offset)
        return buffer if offset is buffer.offset else replace(buffer, offset=offset)
