"""A device's memory, kept for reuse, since freeing it waits for the whole device."""

from __future__ import annotations

import gc
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import Any, TypeAlias

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.runtime.cuda.device import Device, Stream

_SMALLEST_BYTES = 256
# The rest is left to the results that are in use, and to the other libraries in the process.
_SHARE_OF_MEMORY = 8
_MOST_BLOCKS = 1024

_Kind: TypeAlias = tuple[Stream, int, bool]
"""A block's stream, its size, and whether it holds zeros."""


class Block:
    """Memory that goes back to its pool when it is no longer referenced, perhaps with work still queued.

    That is safe because its next user is on the same stream. Where it is not, clear `reusable`.
    """

    __slots__ = ("__weakref__", "_kind", "_pool", "address", "reusable")

    def __init__(self, pool: Pool, kind: _Kind, address: int) -> None:
        self._pool, self._kind, self.address = pool, kind, address
        self.reusable = True

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            self._pool._give_back(self._kind if self.reusable else None, self.address)


class Pool:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.limit = device.memory_bytes // _SHARE_OF_MEMORY
        """The most bytes that wait to be reused."""
        self.pooled_bytes = self._pooled_blocks = 0
        self._free: dict[_Kind, list[int]] = {}
        """The kind that was returned longest ago comes first."""
        self._returned: deque[tuple[_Kind | None, int]] = deque()
        self._lock = forks.renewed(threading.Lock())

    def take(self, size: int, stream: Stream, zeroed: bool = False) -> Block:
        """A block for work on `stream`. A `zeroed` one holds zeros, and must do so again when it returns."""
        # Eight sizes for each power of two let calls of nearly the same shape share their blocks.
        step = max(1 << size.bit_length() >> 4, _SMALLEST_BYTES)
        kind = stream, -(-size // step) * step or step, zeroed
        address = None
        with self._lock:
            if addresses := self._free.get(kind):
                address = self._pop(kind, len(addresses) - 1)
        if self._returned:
            self._settle()
        if address is not None:
            if not zeroed:
                self._device.forget(address, kind[1])
            return Block(self, kind, address)
        block = self.take_once(kind[1], kind)
        if zeroed:
            self._device.zero(block.address, kind[1], stream)
        block.reusable = True
        return block

    def take_once(self, size: int, kind: _Kind = (0, 0, False)) -> Block:
        """A new block of exactly this size, for any stream. It is freed when it returns."""
        if size > sys.maxsize:
            raise MemoryError(f"cannot allocate {size:,} bytes on the GPU")
        try:
            address = self._device.allocate(size or 1)
        except MemoryError:
            address = None
        if address is None:
            # A cycle of garbage may hold gigabytes that Python knows nothing about.
            gc.collect()
            self.empty()
            address = self._device.allocate(size or 1)
        block = Block(self, kind, address)
        block.reusable = False
        return block

    def empty(self) -> None:
        with self._lock:
            surplus = self._surplus(0)
        self._release(surplus)

    def _give_back(self, kind: _Kind | None, address: int) -> None:
        self._returned.append((kind, address))
        # This runs in a finaliser, where no one can hear of a failure. The next call will meet it too.
        with suppress(CinnError):
            self._settle()

    def _settle(self) -> None:
        # The collector may call this while the same thread has the lock, so the holder finishes the job.
        # Ctrl-C could come between an `acquire` and its `try`, but not into a `with`.
        while self._returned and not self._lock.locked():
            with self._lock:
                surplus = self._surplus(self.limit)
            self._release(surplus)

    def _surplus(self, limit: int) -> list[int]:
        """File the returned blocks, and give the addresses of those that there is no room for."""
        surplus = []
        while self._returned:
            kind, address = self._returned.popleft()
            if kind is None or kind[1] > limit:
                surplus.append(address)
            else:
                addresses = self._free[kind] = self._free.pop(kind, [])
                addresses.append(address)
                self.pooled_bytes += kind[1]
                self._pooled_blocks += 1
        while self._free and (self.pooled_bytes > limit or self._pooled_blocks > _MOST_BLOCKS):
            surplus.append(self._pop(next(iter(self._free)), 0))
        return surplus

    def _pop(self, kind: _Kind, position: int) -> int:
        addresses = self._free[kind]
        if len(addresses) == 1:
            del self._free[kind]
        self.pooled_bytes -= kind[1]
        self._pooled_blocks -= 1
        return addresses.pop(position)

    def _release(self, addresses: list[int]) -> None:
        if addresses:
            with self._device.current():
                for address in addresses:
                    self._device.free(address)
