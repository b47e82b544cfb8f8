"""What is sure to have finished before what, by vector clocks. The work itself is done at once."""

from __future__ import annotations

import itertools
import threading
from dataclasses import dataclass, field
from typing import TypeAlias

from cinn_xdsl.runtime.cuda.device import Stream
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError

_LEGACY, _PER_THREAD = 1, 2
_FIRST_CREATED = 16

Clock: TypeAlias = dict["Queue", int]
"""How many of each stream's operations have finished."""


@dataclass(eq=False)
class Queue:
    name: str
    finished: Clock = field(default_factory=dict)
    """Before its next operation starts."""


@dataclass(frozen=True)
class Operation:
    what: str
    queue: Queue
    clock: Clock
    """When it has finished."""

    def follows(self, other: Operation) -> bool:
        return self.clock.get(other.queue, 0) >= other.clock[other.queue]

    def __str__(self) -> str:
        return f"{self.what} on {self.queue.name}"


class Streams:
    def __init__(self) -> None:
        self._legacy = Queue("the legacy default stream")
        self._queues = {0: self._legacy, _LEGACY: self._legacy}
        self._numbers = itertools.count(_FIRST_CREATED)
        self._of_thread = threading.local()
        self._per_thread: Clock = {}
        # One for all host threads, since how they wait for each other cannot be seen from here.
        self._host: Clock = {}

    def create(self) -> Stream:
        stream = next(self._numbers)
        self._queues[stream] = Queue(f"stream {stream}")
        return stream

    def enqueue(self, stream: Stream, what: str) -> Operation:
        queue = self._queue(stream)
        _join(queue.finished, self._host)
        # The legacy stream and the threads' default streams wait for each other.
        if queue is self._legacy:
            _join(queue.finished, self._per_thread)
        elif stream == _PER_THREAD:
            _join(queue.finished, self._legacy.finished)
        queue.finished[queue] = queue.finished.get(queue, 0) + 1
        if stream == _PER_THREAD:
            _join(self._per_thread, queue.finished)
        return Operation(what, queue, dict(queue.finished))

    def make_wait(self, stream: Stream, operation: Operation) -> None:
        _join(self._queue(stream).finished, operation.clock)

    def finish(self, operation: Operation) -> None:
        """The host waits for it, so it precedes all that is enqueued later."""
        _join(self._host, operation.clock)

    def _queue(self, stream: Stream) -> Queue:
        if stream == _PER_THREAD:
            name = f"the default stream of {threading.current_thread().name}"
            queue: Queue = vars(self._of_thread).setdefault("queue", Queue(name))
            return queue
        if stream not in self._queues:
            raise SimulationError(f"there is no stream {stream}", hint="use 1, 2, or one from create_stream")
        return self._queues[stream]


def _join(clock: Clock, other: Clock) -> None:
    # A copy, because a finalizer that calls the device can run in the middle of any loop.
    for queue, count in list(other.items()):
        if count > clock.get(queue, 0):
            clock[queue] = count
