"""All that the host code asks of a GPU. The driver and the simulator each provide it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array as packed
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.base.gpu import Gpu

Stream: TypeAlias = int
"""A `CUstream`. As in DLPack, 1 is the legacy default stream and 2 is the calling thread's."""
LEGACY_STREAM: Stream = 1
Handle: TypeAlias = Any
"""A device's own name for a module, an event or a graph."""


@dataclass(frozen=True)
class Pointer:
    """A kernel's buffer. The driver needs only the address, and the simulator checks against the rest."""

    address: int
    name: str
    dtype: DType
    size: int
    """In elements."""
    written: bool
    atomic: bool = False
    """Whether it is only written by atomics that commute, so that kernels which overlap may share it."""


@dataclass(frozen=True)
class KernelCall:
    module: Handle
    kernel: str
    grid: tuple[int, int]
    threads: tuple[int, int]
    pointers: tuple[Pointer, ...]
    integers: tuple[int, ...] = ()
    """The parameters after the pointers, each a `long long`."""

    @cached_property
    def parameters(self) -> packed[int]:
        """As the driver reads them: the address of each parameter, and then what those point to."""
        values = [*(pointer.address for pointer in self.pointers), *self.integers]
        words = packed("q", values * 2)
        first = words.buffer_info()[0] + len(values) * words.itemsize
        for position in range(len(values)):
            words[position] = first + position * words.itemsize
        return words


class Device(ABC):
    """Work on a stream runs in order, and perhaps long after the method that asked for it has returned.

    Every method may be called from any thread, within `current`. A failure raises a `CinnError`.
    """

    description: Gpu
    dlpack: tuple[int, int]
    """DLPack's type and number for this device's memory."""
    memory_bytes: int
    """How much memory it has, which bounds what the host code keeps for reuse."""

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Make this the calling thread's device, and restore the one before on leaving."""

    @abstractmethod
    def load(self, source: str, fast_math: bool = False) -> Handle:
        """Compile CUDA C into a module."""

    @abstractmethod
    def unload(self, module: Handle) -> None:
        """Once the work that uses it has finished."""

    @abstractmethod
    def allocate(self, size: int) -> int:
        """The address, a multiple of 256, of `size > 0` bytes. Raises `MemoryError` if there is no room."""

    @abstractmethod
    def free(self, address: int) -> None:
        """Once the work that uses it has finished."""

    def forget(self, address: int, size: int) -> None:  # noqa: B027
        """An allocation is being reused, so nothing may depend on what it holds. Only a checker cares."""

    @abstractmethod
    def upload(self, address: int, array: NDArray[Any], stream: Stream) -> None:
        """Copy the bytes of a C-contiguous array, which may change as soon as this returns."""

    @abstractmethod
    def download(self, array: NDArray[Any], address: int, stream: Stream) -> None:
        """Wait for the stream, and fill a C-contiguous array."""

    @abstractmethod
    def zero(self, address: int, size: int, stream: Stream) -> None: ...

    @abstractmethod
    def launch(self, call: KernelCall, stream: Stream) -> None: ...

    @abstractmethod
    def create_stream(self) -> Stream:
        """One that is not ordered with the legacy default stream."""

    def is_capturing(self, stream: Stream) -> bool:
        """Whether another library is recording the stream's work as a graph. The legacy stream never is."""
        return False

    @abstractmethod
    def synchronize(self, stream: Stream) -> None: ...

    @abstractmethod
    def record(self, stream: Stream, timed: bool = False) -> Handle:
        """An event after the stream's work so far. It is destroyed when it is no longer referenced."""

    @abstractmethod
    def wait(self, stream: Stream, event: Handle) -> None:
        """Make the stream's later work follow the event."""

    @abstractmethod
    def has_happened(self, event: Handle) -> bool:
        """Whether the work before the event has finished."""

    @abstractmethod
    def seconds_between(self, start: Handle, end: Handle) -> float:
        """Of two timed events. It waits for the second."""

    @abstractmethod
    def create_graph(
        self, calls: Sequence[KernelCall], after: Sequence[Sequence[int]] | None = None
    ) -> Handle:
        """Each call waits for those that `after` lists for it, or else for the one before.

        The graph is destroyed when it is no longer referenced.
        """

    @abstractmethod
    def replay(self, graph: Handle, calls: Sequence[KernelCall], stream: Stream) -> None:
        """Launch a graph. `calls` have the kernels that it was made with, but may have other arguments."""
