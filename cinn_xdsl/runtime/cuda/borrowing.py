"""Other libraries' device arrays, used where they lie."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.arguments import as_array, unreadable
from cinn_xdsl.runtime.cuda import driver, streams
from cinn_xdsl.runtime.cuda.array import DeviceArray
from cinn_xdsl.runtime.cuda.context import Context, Origin, View, context_of, contexts
from cinn_xdsl.runtime.cuda.copying import copied, copy, row_major
from cinn_xdsl.runtime.cuda.device import LEGACY_STREAM, Stream


def borrow(value: Any, name: str) -> View:
    """A view of an array that is known to be on a device."""
    view = borrow_if_on_device(value, name)
    assert view is not None
    return view


def borrow_if_on_device(value: Any, name: str) -> View | None:
    """A view of an array that is on a device, and `None` for anything else."""
    if type(value) is DeviceArray:
        return value._view
    if type(value) is View:
        return value
    if (view := _plain_tensor(value)) is not None:
        return view
    if (place := dlpack.device_of(value)) is None:
        return None
    context = _context_at(place, name)
    own_stream = streams.library_stream(value, place[1])
    stream = own_stream or streams.chosen.get() or LEGACY_STREAM
    try:
        # PyTorch exports only from the current device. On its own stream, there is nothing for it to order.
        with context.device.current():
            capsule = _exported(value, -1 if own_stream else stream)
        tensor, writeable = dlpack.opened(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise unreadable(name, error) from error
    if (dtype := tensor.dtype) is None:
        kind = f"type code {tensor.code}, {tensor.bits} bits and {tensor.lanes} lane(s)"
        raise unreadable(name, f"its dtype, with {kind}, is not supported")
    shape, strides = tuple(tensor.shape[: tensor.rank]), None
    if tensor.strides and 0 not in shape:
        strides = _unless_dense(shape, tensor.strides[: tensor.rank], dtype.bytes)
    origin = Origin.LIBRARY if own_stream else Origin.UNKNOWN
    # A capsule that is never marked as used calls its producer's deleter when it goes.
    address = tensor.data + tensor.offset
    return View(context, address, shape, dtype.numpy, stream, capsule, origin, strides, writeable)


def read(value: Any, name: str) -> View | NDArray[Any]:
    """An array, wherever it is."""
    return borrow_if_on_device(value, name) or as_array(value, name)


def on_host(view: View) -> NDArray[Any]:
    with view.context.device.current():
        return view.context.download(view if view.strides is None else copied(view, view.stream))


def stream_for(views: Sequence[View]) -> Stream:
    """A call behaves like an op of the library whose arrays it takes, and else stays with its inputs."""
    if (chosen := streams.chosen.get()) is not None:
        return chosen
    for view in views:
        if view.origin is Origin.LIBRARY:
            return view.stream
    return views[0].stream if views else LEGACY_STREAM


def check_fillable(destination: View, result: DeviceArray | NDArray[Any], name: str) -> None:
    if isinstance(result, DeviceArray) and (home := result._view.context) is not destination.context:
        raise CinnValueError(f"{name} is on {destination.context.name}, but the result is on {home.name}")
    if any(not stride and extent > 1 for extent, stride in zip(destination.shape, destination.strides or ())):
        raise CinnValueError(f"{name} is broadcast, so its elements share their memory")


def fill(destination: View, result: DeviceArray | NDArray[Any]) -> None:
    context, stream = destination.context, stream_for([destination])
    with context.device.current():
        source = result._view if isinstance(result, DeviceArray) else context.upload(result, stream)
        context.begin([destination, source], stream)
        copy(destination, source, stream)
        context.end([destination, source], stream)
        if destination.origin is Origin.UNKNOWN:
            # DLPack has no way to tell a producer when a write is done.
            context.device.synchronize(stream)


def _plain_tensor(value: Any) -> View | None:
    """PyTorch's `__dlpack__` takes longer than a launch, so an ordinary CUDA tensor is asked directly."""
    if (torch := sys.modules.get("torch")) is None or not getattr(value, "is_cuda", False):
        return None
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.requires_grad or torch.version.hip:
        return None
    if (dtype := _torch_dtype(value.dtype)) is None or value.layout is not torch.strided:
        return None
    # A view may be negated lazily, which its memory does not show.
    tensor = value.resolve_neg() if value.is_neg() else value
    try:
        address, shape = tensor.data_ptr(), tuple(tensor.shape)
    except RuntimeError:
        return None
    strides = None if tensor.is_contiguous() else _unless_dense(shape, tensor.stride(), dtype.itemsize)
    number = tensor.get_device()
    context, stream = context_of(driver.card(number)), streams.torch_stream(torch, number)
    return View(context, address, shape, dtype, stream, tensor, Origin.LIBRARY, strides)


@cache
def _torch_dtype(dtype: object) -> np.dtype[Any] | None:
    name = str(dtype).removeprefix("torch.")
    return next((ours.numpy for ours in DType if ours.numpy_name == name), None)


def _context_at(place: tuple[int, int], name: str) -> Context:
    if place[0] in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return context_of(driver.card(place[1]))
    for device, context in [*contexts.items()]:
        if device.dlpack == place:
            return context
    raise CinnTypeError(
        f"argument `{name}` is on a device of DLPack's type {place[0]}, which is not CUDA",
        hint="copy it to the host, or to a CUDA device",
    )


def _exported(value: Any, stream: int) -> Any:
    try:
        return value.__dlpack__(stream=int(stream), max_version=dlpack.VERSION)
    except TypeError:
        return value.__dlpack__(stream=int(stream))


def _unless_dense(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, ...] | None:
    """Strides in bytes. That of an axis with one element means nothing."""
    if all(extent == 1 or a == b for extent, a, b in zip(shape, strides, row_major(shape, 1))):
        return None
    return tuple(stride * itemsize for stride in strides)
