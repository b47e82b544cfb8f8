"""A plan's launches for one set of extents, worked out once, so that a call only supplies addresses."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from cinn_xdsl.runtime.cuda.device import Device, Handle, KernelCall, Pointer, Stream
from cinn_xdsl.runtime.cuda.plan import Launch, Plan, Region

# With fewer launches, updating a graph's nodes costs about as much as launching them.
MIN_GRAPH_LAUNCHES = 4
# In a loop, the pool hands out the same few addresses in turn.
_REMEMBERED_CALLS = 8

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
        self._steps = len(plan.steps)
        self._callers: dict[int, _Caller] = {}
        """For each step that launches anything."""
        regions: tuple[Region, ...] = "input", "constant", "output", "scratch", "semaphore", "status"
        counts = len(signature.inputs), len(signature.constants), len(signature.outputs), 1, 1
        starts = dict(zip(regions, accumulate(counts, initial=0)))
        self.regions: set[Region] = set()
        """Those that some launch is given."""
        for step, buckets in enumerate(plan.steps):
            launch = next((b for b in buckets if all(c.evaluate(symbols) >= 0 for c in b.conditions)), None)
            if launch is not None and all(blocks.evaluate(symbols) > 0 for blocks in launch.grid):
                self._callers[step] = _caller(launch, module, symbols, starts)
                self.regions.update(buffer.region for buffer in launch.buffers)
        self._has_run = False
        self._graph: Handle = None

    def run(self, device: Device, bases: Sequence[int], stream: Stream) -> None:
        calls = [caller(bases) for caller in self._callers.values()]
        # Building a graph costs many launches, so extents that come only once get none.
        if self._has_run and len(calls) >= MIN_GRAPH_LAUNCHES:
            if self._graph is None:
                self._graph = device.create_graph(calls)
            device.replay(self._graph, calls, stream)
        else:
            for call in calls:
                device.launch(call, stream)
            self._has_run = True

    def time(self, device: Device, bases: Sequence[int], stream: Stream) -> list[float]:
        """Run, and give the seconds of each step."""
        calls = [caller(bases) for caller in self._callers.values()]
        events = [device.record(stream, timed=True)]
        for call in calls:
            device.launch(call, stream)
            events.append(device.record(stream, timed=True))
        seconds = dict(zip(self._callers, map(device.seconds_between, events, events[1:])))
        return [seconds.get(step, 0.0) for step in range(self._steps)]


def _caller(
    launch: Launch, module: Handle, symbols: Mapping[str, int], starts: Mapping[Region, int]
) -> _Caller:
    grid = launch.grid[0].evaluate(symbols), launch.grid[1].evaluate(symbols)
    integers = tuple(symbols[symbol] for symbol in launch.symbols)
    places = [(b, b.offset.evaluate(symbols), b.size.evaluate(symbols)) for b in launch.buffers]

    @lru_cache(_REMEMBERED_CALLS)
    def call(*addresses: int) -> KernelCall:
        pointers = tuple(
            Pointer(address + offset, buffer.name, buffer.dtype, size, buffer.written)
            for address, (buffer, offset, size) in zip(addresses, places)
        )
        return KernelCall(module, launch.kernel, grid, launch.threads, pointers, integers)

    slots = [starts[buffer.region] + buffer.number for buffer in launch.buffers]
    return lambda bases: call(*[bases[slot] for slot in slots])
