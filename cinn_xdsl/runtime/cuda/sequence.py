"""A plan's launches for one set of extents, worked out once, so that a call only supplies addresses."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, islice
from typing import Any

import numpy as np

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.runtime.cuda.context import Context
from cinn_xdsl.runtime.cuda.device import Device, Handle, KernelCall, Pointer, Stream
from cinn_xdsl.runtime.cuda.overlap import Overlap, among_launches
from cinn_xdsl.runtime.cuda.plan import Buffer, Launch, Plan, Region
from cinn_xdsl.runtime.cuda.walking import Chosen, Walk, has_while

# With fewer launches, updating a graph's nodes costs about as much as launching them.
MIN_GRAPH_LAUNCHES = 4
# More kernels than this seldom fit on a card at once.
_MOST_STREAMS = 4
# In a loop, the pool hands out the same few addresses in turn.
_REMEMBERED_CALLS = 8
# Host loops can make any number of launches. More than this are worked out as they run, in turn.
_REMEMBERED_LAUNCHES = 4096

_Caller = Callable[[Sequence[int]], KernelCall]


class LaunchSequence:
    """Its `bases` are the addresses of the inputs, constants, outputs, scratch, semaphores and status."""

    def __init__(self, plan: Plan, module: Handle, symbols: Mapping[str, int]) -> None:
        signature = plan.signature
        self.outputs: list[tuple[tuple[int, ...], Any, int]] = []
        """The shape, NumPy dtype and bytes of each."""
        for output in signature.outputs:
            shape = tuple(extent.evaluate(symbols) for extent in output.shape)
            self.outputs.append((shape, output.dtype.numpy, math.prod(shape) * output.dtype.bytes))
        self.scratch_bytes = signature.scratch_bytes.evaluate(symbols)
        self.semaphore_bytes = plan.semaphore_bytes.evaluate(symbols)
        self._plan, self._module, self._symbols = plan, module, symbols
        regions: tuple[Region, ...] = "input", "constant", "output", "scratch", "semaphore", "status"
        counts = len(signature.inputs), len(signature.constants), len(signature.outputs), 1, 1
        self._starts = dict(zip(regions, accumulate(counts, initial=0)))
        self._order = range(len(plan.steps)) if plan.order is None else plan.order
        most = max(_REMEMBERED_LAUNCHES, len(plan.steps))
        # The launches of a while loop cannot be told before they run.
        walk, is_known = Walk(plan), not has_while(self._order)
        numbered = (
            (at, each) for at, item in enumerate(self._order) for each in walk.launches([item], symbols)
        )
        found = list(islice(numbered, most + 1)) if is_known else []
        first, made = [each for _, each in found], Counter(at for at, _ in found)
        if plan.after is None:
            self._edges = among_launches([()], [len(first)])
        else:
            self._edges = among_launches(plan.after, (made[at] for at in range(len(self._order))))
        self._overlap = Overlap(self._edges, _MOST_STREAMS)
        self._callers = list(self._callers_of(first)) if is_known and len(first) <= most else None
        """The step and the caller of each launch that runs, unless there are too many."""
        launches = [launch for _, launch, _ in first]
        if self._callers is None:
            launches = [launch for buckets in plan.steps for launch in buckets]
        self.regions = {buffer.region for launch in launches for buffer in launch.buffers}
        """Those that some launch is given."""
        self._has_run = False
        self._graph: Handle = None

    def run(self, context: Context, bases: Sequence[int], stream: Stream) -> None:
        device = context.device
        if self._callers is None:
            for _, caller in self._as_they_come(device, bases, stream):
                device.launch(caller(bases), stream)
            return
        calls = [caller(bases) for _, caller in self._callers]
        # Building a graph costs many launches, so extents that come only once get none.
        if self._has_run and len(calls) >= MIN_GRAPH_LAUNCHES:
            if self._graph is None:
                self._graph = device.create_graph(calls, self._edges)
            device.replay(self._graph, calls, stream)
            return
        if count := self._overlap.side_streams:
            self._overlap.run(device, calls, stream, context.side_streams(count))
        else:
            for call in calls:
                device.launch(call, stream)
        self._has_run = True

    def time(self, device: Device, bases: Sequence[int], stream: Stream) -> list[float]:
        """Run, and give the seconds of each step."""
        calls: Iterable[tuple[int, KernelCall]]
        if self._callers is None:
            calls = ((step, caller(bases)) for step, caller in self._as_they_come(device, bases, stream))
        else:
            calls = [(step, caller(bases)) for step, caller in self._callers]
        steps, events = list[int](), [device.record(stream, timed=True)]
        for step, call in calls:
            device.launch(call, stream)
            steps.append(step)
            events.append(device.record(stream, timed=True))
        seconds = [0.0] * len(self._plan.steps)
        for step, elapsed in zip(steps, map(device.seconds_between, events, events[1:])):
            seconds[step] += elapsed
        return seconds

    def _as_they_come(
        self, device: Device, bases: Sequence[int], stream: Stream
    ) -> Iterator[tuple[int, _Caller]]:
        def is_set(address: int, dtype: type[np.generic]) -> bool:
            device.download(value := np.empty(1, dtype), address, stream)
            return bool(value[0])

        def goes_on(flag: Buffer) -> bool:
            base, status = bases[self._starts[flag.region] + flag.number], bases[self._starts["status"]]
            address = base + flag.offset.evaluate(self._symbols)
            return is_set(address, np.uint8) and not (status and is_set(status, np.uint32))

        return self._callers_of(Walk(self._plan, goes_on).launches(self._order, self._symbols))

    def _callers_of(self, launches: Iterable[Chosen]) -> Iterator[tuple[int, _Caller]]:
        for step, launch, symbols in launches:
            yield step, _caller(launch, self._module, symbols, self._starts)


def _caller(
    launch: Launch, module: Handle, symbols: Mapping[str, int], starts: Mapping[Region, int]
) -> _Caller:
    grid = launch.grid[0].evaluate(symbols), launch.grid[1].evaluate(symbols)
    integers = tuple(Expr.of(symbol).evaluate(symbols) for symbol in launch.symbols)
    places = [(b, b.offset.evaluate(symbols), b.size.evaluate(symbols)) for b in launch.buffers]

    @lru_cache(_REMEMBERED_CALLS)
    def call(*addresses: int) -> KernelCall:
        pointers = tuple(
            Pointer(
                address + offset, buffer.name, buffer.dtype, size, buffer.written, buffer.region == "status"
            )
            for address, (buffer, offset, size) in zip(addresses, places)
        )
        return KernelCall(module, launch.kernel, grid, launch.threads, pointers, integers)

    slots = [starts[buffer.region] + buffer.number for buffer in launch.buffers]
    return lambda bases: call(*[bases[slot] for slot in slots])
