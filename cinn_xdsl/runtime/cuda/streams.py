"""Which stream a call runs on."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from cinn_xdsl.runtime.cuda.device import LEGACY_STREAM, Stream

chosen: ContextVar[Stream | None] = ContextVar("stream", default=None)


@contextmanager
def use_stream(stream: Stream) -> Iterator[None]:
    """Run this thread's calls on a `CUstream` of their device, which must outlive their results."""
    token = chosen.set(canonical(stream))
    try:
        yield
    finally:
        chosen.reset(token)


def canonical(stream: Stream) -> Stream:
    """The legacy stream stands for each thread's default stream too, since it is ordered with them all."""
    return LEGACY_STREAM if stream in (0, 1, 2) else stream


class _Kept(int):
    """A stream's handle, with the object whose end would destroy it."""

    owner: object


def library_stream(array: object, number: int) -> Stream | None:
    """The stream on which an array's own library would run its next op, if we know the library."""
    if (torch := sys.modules.get("torch")) is not None and isinstance(array, torch.Tensor):
        return torch_stream(torch, number)
    if (cupy := sys.modules.get("cupy")) is not None and isinstance(array, cupy.ndarray):
        owner = cupy.cuda.get_current_stream(number)
        stream = _Kept(owner.ptr)
        stream.owner = owner
        return canonical(stream)
    return None


def torch_stream(torch: Any, number: int) -> Stream:
    """PyTorch's current stream on a card. It never destroys one."""
    try:
        # Triton asks this way too. The public way makes an object, and takes many times as long.
        return canonical(torch._C._cuda_getCurrentRawStream(number))
    except AttributeError:
        return canonical(torch.cuda.current_stream(number).cuda_stream)
