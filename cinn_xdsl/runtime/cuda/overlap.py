"""Spreads launches over streams, with an event for each edge of the plan that crosses between two."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from cinn_xdsl.runtime.cuda.device import Device, Handle, KernelCall, Stream

Edges: TypeAlias = Sequence[Sequence[int]]
"""For each launch, the earlier ones that it waits for."""


def among_launches(after: Edges, counts: Iterable[int]) -> list[tuple[int, ...]]:
    """The edges between steps as edges between their launches, of which each step makes `count` in turn."""
    edges: list[tuple[int, ...]] = []
    ends: list[tuple[int, ...]] = []
    for earlier, count in zip(after, counts, strict=True):
        # A step that launches nothing still orders those around it.
        latest = tuple(sorted({launch for step in earlier for launch in ends[step]}))
        for _ in range(count):
            edges.append(latest)
            latest = (len(edges) - 1,)
        ends.append(latest)
    return edges


class Overlap:
    """A launch goes on the stream that ends with one it waits for, or else on the one longest idle."""

    def __init__(self, after: Edges, most_streams: int) -> None:
        self._lanes: list[int] = []
        """The number of each launch's stream. The first is the call's own."""
        self._waits: list[list[int]] = []
        tails: list[int] = []
        for launch, earlier in enumerate(after):
            lane = min((self._lanes[e] for e in earlier if tails[self._lanes[e]] == e), default=None)
            if lane is None:
                if len(tails) < most_streams:
                    tails.append(-1)
                lane = tails.index(min(tails))
            tails[lane] = launch
            self._lanes.append(lane)
            self._waits.append([e for e in earlier if self._lanes[e] != lane])
        self._awaited = {launch for waits in self._waits for launch in waits}
        self.side_streams = max(len(tails) - 1, 0)

    def run(
        self, device: Device, calls: Sequence[KernelCall], stream: Stream, sides: Sequence[Stream]
    ) -> None:
        """To the work before and after on `stream`, it is as if all of the calls ran there."""
        streams, events = [stream, *sides], dict[int, Handle]()
        start = device.record(stream) if sides else None
        for side in sides:
            device.wait(side, start)
        try:
            for launch, (call, lane, waits) in enumerate(zip(calls, self._lanes, self._waits, strict=True)):
                for earlier in waits:
                    device.wait(streams[lane], events[earlier])
                device.launch(call, streams[lane])
                if launch in self._awaited:
                    events[launch] = device.record(streams[lane])
        finally:
            # Even after a failure, since the call's memory goes back to the pool of its own stream.
            for side in sides:
                device.wait(stream, device.record(side))
