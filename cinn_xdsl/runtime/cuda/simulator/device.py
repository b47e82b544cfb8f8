"""The simulator as a `Device`."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.runtime.cuda.device import Device, Handle, KernelCall, Stream
from cinn_xdsl.runtime.cuda.overlap import Overlap, among_launches
from cinn_xdsl.runtime.cuda.simulator import launch, native
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError
from cinn_xdsl.runtime.cuda.simulator.memory import Memory
from cinn_xdsl.runtime.cuda.simulator.module import Module
from cinn_xdsl.runtime.cuda.simulator.streams import Operation, Streams

_DLPACK_EXTENSION_DEVICE = 12


@dataclass(frozen=True)
class _Event:
    operation: Operation
    seconds: float | None


@dataclass(frozen=True)
class _Graph:
    kernels: tuple[tuple[Handle, str], ...]
    overlap: Overlap
    """With as many streams as it takes to order no more than the edges do."""


class _Current(threading.local):
    device: Simulator | None = None


_current = _Current()


class Simulator(Device):
    """Does all work at once, and raises `SimulationError` where a GPU's result could depend on luck."""

    seed: int
    """The order of blocks, warps and lanes: 0 is ascending, 1 is descending, and any other is a shuffle."""
    memory_bytes = 4 << 30

    def __init__(self, description: Gpu | None = None) -> None:
        self.description = description or Gpu()
        self.dlpack = (_DLPACK_EXTENSION_DEVICE, 0)
        self.seed = _default_seed()
        self._memory = Memory()
        self._streams = Streams()
        self._graph_streams: list[Stream] = []

    @property
    def allocated_bytes(self) -> int:
        return self._memory.used

    @contextmanager
    def current(self) -> Iterator[None]:
        before, _current.device = _current.device, self
        try:
            yield
        finally:
            _current.device = before

    def load(self, source: str, fast_math: bool = False) -> Handle:
        # Fast math allows contraction, and demands none.
        self._require_current()
        return Module(source)

    def unload(self, module: Handle) -> None:
        with self._call():
            module.unload()

    def allocate(self, size: int) -> int:
        with self._call():
            return self._memory.allocate(size, self.memory_bytes)

    def free(self, address: int) -> None:
        with self._call():
            self._memory.free(address)

    def forget(self, address: int, size: int) -> None:
        # The pool reuses memory before any device is current, since a card has nothing to do here.
        with native.LOCK:
            self._memory.forget(address, size)

    def upload(self, address: int, array: NDArray[Any], stream: Stream) -> None:
        with self._call():
            operation = self._streams.enqueue(stream, "an upload")
            target = self._memory.use(operation, "its target", address, array.nbytes, writes=True)
            target.data[:], target.defined[:] = _bytes_of(array), True

    def download(self, array: NDArray[Any], address: int, stream: Stream) -> None:
        with self._call():
            operation = self._streams.enqueue(stream, "a download")
            source = self._memory.use(operation, "its source", address, array.nbytes, writes=False)
            _bytes_of(array)[:] = source.data
            self._streams.finish(operation)

    def zero(self, address: int, size: int, stream: Stream) -> None:
        with self._call():
            operation = self._streams.enqueue(stream, "a memset")
            target = self._memory.use(operation, "its target", address, size, writes=True)
            target.data[:], target.defined[:] = 0, True

    def launch(self, call: KernelCall, stream: Stream) -> None:
        with self._call():
            operation = self._streams.enqueue(stream, f"kernel `{call.kernel}`")
            launch.run(call, self.description, self._memory, operation, self.seed)

    def create_stream(self) -> Stream:
        with self._call():
            return self._streams.create()

    def synchronize(self, stream: Stream) -> None:
        with self._call():
            self._streams.finish(self._streams.enqueue(stream, "a wait"))

    def record(self, stream: Stream, timed: bool = False) -> Handle:
        with self._call():
            return _Event(self._streams.enqueue(stream, "an event"), time.perf_counter() if timed else None)

    def wait(self, stream: Stream, event: Handle) -> None:
        with self._call():
            self._streams.make_wait(stream, event.operation)

    def has_happened(self, event: Handle) -> bool:
        with self._call():
            self._streams.finish(event.operation)
            return True

    def seconds_between(self, start: Handle, end: Handle) -> float:
        with self._call():
            if start.seconds is None or end.seconds is None:
                raise SimulationError("an event has no time", hint="record it with timed=True")
            self._streams.finish(end.operation)
            return float(end.seconds - start.seconds)

    def create_graph(
        self, calls: Sequence[KernelCall], after: Sequence[Sequence[int]] | None = None
    ) -> Handle:
        with self._call():
            for call in calls:
                launch.check(call, self.description)
            edges = among_launches([()], [len(calls)]) if after is None else after
            return _Graph(_kernels_of(calls), Overlap(edges, len(calls)))

    def replay(self, graph: Handle, calls: Sequence[KernelCall], stream: Stream) -> None:
        with self._call():
            if _kernels_of(calls) != graph.kernels:
                made, given = ([name for _, name in each] for each in (graph.kernels, _kernels_of(calls)))
                other = "those of another module" if made == given else given
                raise SimulationError(f"a graph of the kernels {made} is replayed with {other}")
            while len(self._graph_streams) < graph.overlap.side_streams:
                self._graph_streams.append(self._streams.create())
            graph.overlap.run(self, calls, stream, self._graph_streams[: graph.overlap.side_streams])

    @contextmanager
    def _call(self) -> Iterator[None]:
        self._require_current()
        with native.LOCK:
            yield

    def _require_current(self) -> None:
        # The driver would have no context, but only on a thread that no other library had given one.
        if _current.device is not self:
            hint = "call it within `with device.current():`"
            raise SimulationError("the device is used by a thread for which it is not current", hint=hint)


def simulator() -> Simulator:
    """The process's simulator."""
    with native.LOCK:
        return _only_simulator()


@cache
def _only_simulator() -> Simulator:
    return Simulator()


def _default_seed() -> int:
    text = os.environ.get("CINN_SIM_SEED") or "0"
    try:
        return int(text)
    except ValueError:
        raise CinnValueError(f"CINN_SIM_SEED is {text!r}", hint="set it to an integer") from None


def _kernels_of(calls: Sequence[KernelCall]) -> tuple[tuple[Handle, str], ...]:
    return tuple((call.module, call.kernel) for call in calls)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    if not array.flags.c_contiguous:
        raise SimulationError(f"cannot copy an array of shape {array.shape} with strides {array.strides}")
    return np.asarray(array).reshape(-1).view(np.uint8)
