"""What the host code keeps for each device, and arrays in a device's memory."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.arguments import dense
from cinn_xdsl.runtime.cuda.device import LEGACY_STREAM, Device, Handle, Stream
from cinn_xdsl.runtime.cuda.pool import Block, Pool


class Origin(Enum):
    OURS = auto()
    LIBRARY = auto()
    """PyTorch's or CuPy's. Whatever the library does next with the memory, it does on the view's stream."""
    UNKNOWN = auto()
    """Its producer may reuse the memory on any stream, as soon as we let go of it."""


class View(NamedTuple):
    """An array on a device, whose elements are ready for the work that is queued on `stream`."""

    context: Context
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stream: Stream
    owner: Any
    """Keeps the memory alive."""
    origin: Origin = Origin.OURS
    strides: tuple[int, ...] | None = None
    """In bytes, unless it is dense and row-major."""
    writeable: bool = True


@dataclass(frozen=True, eq=False)
class Constant:
    """An array that never changes, and its copy on a device."""

    array: NDArray[Any]
    block: Block


class Context:
    """One for each device. Its methods are for use within `device.current()`."""

    def __init__(self, device: Device) -> None:
        self.device, self.pool = device, Pool(device)
        self.modules: dict[str, Handle] = {}
        """The runtime's own kernels, by their source."""
        self._side_streams: list[Stream] = []
        self._constants: WeakValueDictionary[int, Constant] = WeakValueDictionary()
        self._making = forks.renewed(threading.Lock())
        self._loans: deque[tuple[Handle, list[Any]]] = deque()
        self._repaying = forks.renewed(threading.Lock())

    @property
    def name(self) -> str:
        kind, number = self.device.dlpack
        return f"GPU {number}" if kind == dlpack.CUDA else "the simulator"

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], stream: Stream) -> View:
        block = self.pool.take(math.prod(shape) * dtype.itemsize, stream)
        return View(self, block.address, shape, dtype, stream, block)

    def upload(self, array: NDArray[Any], stream: Stream) -> View:
        array = dense(array)
        view = self.empty(array.shape, array.dtype, stream)
        if array.size:
            self.device.upload(view.address, array, stream)
        return view

    def constants(self, arrays: Sequence[NDArray[Any]]) -> list[Constant]:
        """Ready for any stream. An array is uploaded once, however many programs hold it."""
        found = []
        with self._making:
            for array in arrays:
                if (constant := self._constants.get(id(array))) is None:
                    constant = Constant(array, self.pool.take_once(array.nbytes))
                    if array.size:
                        self.device.upload(constant.block.address, dense(array), LEGACY_STREAM)
                    self._constants[id(array)] = constant
                found.append(constant)
        if found:
            self.device.synchronize(LEGACY_STREAM)
        return found

    def side_streams(self, count: int) -> list[Stream]:
        """For the launches that overlap those on a call's own stream. All calls share them."""
        if len(self._side_streams) < count:
            with self._making:
                while len(self._side_streams) < count:
                    self._side_streams.append(self.device.create_stream())
        return self._side_streams[:count]

    def download(self, view: View) -> NDArray[Any]:
        """Of a dense view."""
        array = np.empty(view.shape, view.dtype)
        if array.size:
            self.device.download(array, view.address, view.stream)
        return array

    def order(self, first: Stream, then: Stream) -> None:
        if first != then:
            self.device.wait(then, self.device.record(first))

    def begin(self, views: Sequence[View], stream: Stream) -> None:
        """Before work on `stream` that uses the views."""
        if stream != LEGACY_STREAM and self.device.is_capturing(stream):
            # Each replay would write to blocks that the pool has since given to others.
            raise CinnError(
                "cannot run a program while its stream is being captured as a CUDA graph",
                hint="call it outside the capture",
            )
        if self._loans:
            self.repay()
        for view in views:
            if view.stream != stream:
                self.order(view.stream, stream)

    def end(self, views: Sequence[View], stream: Stream) -> None:
        """After that work is queued: nothing may overwrite or reuse the views' memory until it has run."""
        borrowed = []
        for view in views:
            if view.stream != stream:
                self.order(stream, view.stream)
            if view.origin is Origin.UNKNOWN:
                borrowed.append(view.owner)
        if borrowed:
            self._loans.append((self.device.record(stream), borrowed))

    def repay(self) -> None:
        """Let go of the other libraries' arrays that our kernels have finished with."""
        if not self._repaying.locked():
            with self._repaying:
                while self._loans and self.device.has_happened(self._loans[0][0]):
                    self._loans.popleft()


Lender: TypeAlias = Callable[[Context, tuple[int, ...], np.dtype[Any], Stream], View | None]
"""Gives an array for work on the stream, or `None` to leave that to the pool."""

lender: ContextVar[Lender | None] = ContextVar("cinn_xdsl.lender", default=None)
"""Another library's allocator, for the results and the scratch of calls."""

contexts: dict[Device, Context] = {}


def context_of(device: Device) -> Context:
    return contexts.get(device) or contexts.setdefault(device, Context(device))
