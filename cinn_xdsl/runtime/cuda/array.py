"""`cinn.DeviceArray`: a result that stays on its device."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.arguments import as_array
from cinn_xdsl.runtime.cuda import streams
from cinn_xdsl.runtime.cuda.context import View, context_of
from cinn_xdsl.runtime.cuda.copying import copied
from cinn_xdsl.runtime.cuda.device import LEGACY_STREAM, Device
from cinn_xdsl.runtime.cuda.targets import default_device


class DeviceArray:
    """A dense array on a GPU, whose kernels may still be running.

    Pass it to another call, to `torch.from_dlpack` or `cupy.from_dlpack`, or to `np.asarray`.
    """

    __slots__ = ("__weakref__", "_view")

    def __init__(self, view: View) -> None:
        if type(view) is not View:
            raise CinnTypeError(
                "a DeviceArray is made by a call", hint="or use DeviceArray.from_numpy(array)"
            )
        self._view = view

    @staticmethod
    def from_numpy(array: Any, target: str | Device = "cuda") -> DeviceArray:
        """A copy of a host array, on the first GPU, or in the simulator for `"cuda-sim"`."""
        if dlpack.device_of(array) is not None:
            raise CinnTypeError(
                "from_numpy takes a host array, and this one is on a device",
                hint="give it to a call as it is",
            )
        array = as_array(array, "array")
        DType.of(array.dtype)
        device = target if isinstance(target, Device) else default_device(target)
        with device.current():
            return DeviceArray(context_of(device).upload(array, streams.chosen.get() or LEGACY_STREAM))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype

    def synchronize(self) -> None:
        """Wait until its elements have been computed."""
        context = self._view.context
        with context.device.current():
            context.device.synchronize(self._view.stream)
            context.repay()

    def item(self) -> Any:
        """Its one element, as a Python number."""
        return np.asarray(self).item()

    def __eq__(self, other: object) -> Any:
        """As NumPy's, on a copy. Comparing identities would silently change `if count == 0`."""
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    def __format__(self, spec: str) -> str:
        return format(np.asarray(self), spec) if spec else repr(self)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise CinnValueError("a DeviceArray cannot become a NumPy array without a copy")
        context = self._view.context
        with context.device.current():
            array = context.download(self._view)
            context.repay()
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._view.context.device.dlpack

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The work that is queued on `stream` from now on sees the elements. With -1, nothing is ordered."""
        view, place = self._view, self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != place:
            if dl_device[0] != dlpack.CPU or copy is False:
                way = "without a copy" if dl_device[0] == dlpack.CPU else f"to the device {tuple(dl_device)}"
                raise BufferError(f"cannot export an array from {view.context.name} {way}")
            array = np.asarray(self)
            return _capsule(
                view._replace(address=array.ctypes.data, owner=array), dl_device, max_version, True
            )
        if stream is not None and (not isinstance(stream, int) or stream == 0 or stream < -1):
            raise CinnValueError(
                f"stream must be None, -1, 1, 2 or the handle of a CUDA stream, not {stream!r}",
                hint="DLPack calls the legacy default stream 1",
            )
        consumer = streams.canonical(stream or LEGACY_STREAM)
        with view.context.device.current():
            if copy:
                view = copied(view, view.stream)
            if consumer != -1:
                view.context.order(view.stream, consumer)
        if consumer != view.stream:
            # The consumer lets go when its last use is queued, and its stream may be gone by then.
            view.owner.reusable = False
        return _capsule(view, place, max_version, bool(copy))

    def __reduce__(self) -> NoReturn:
        raise CinnTypeError("a DeviceArray cannot be pickled or copied", hint="convert it with np.asarray")

    def __repr__(self) -> str:
        return f"<DeviceArray {DType.of(self.dtype)}{list(self.shape)} on {self._view.context.name}>"


class _Disguise:
    """Shows NumPy a view's memory as unsigned integers on the host. Nothing ever reads them."""

    def __init__(self, view: View) -> None:
        self.owner = view.owner
        self.__array_interface__ = {
            "version": 3,
            "data": (view.address, False),
            "shape": view.shape,
            "typestr": np.dtype(f"u{view.dtype.itemsize}").str,
        }


def _capsule(view: View, place: tuple[int, int], max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """NumPy makes it, for the sake of its deleter.

    That is native code, which any thread may call, with an exception pending or after Python has ended.
    A ctypes callback survives neither of those.
    """
    stand_in = np.asarray(_Disguise(view))
    try:
        capsule = stand_in.__dlpack__(max_version=max_version)
    except TypeError:
        # NumPy 2.0 makes only the unversioned kind, which every consumer takes.
        capsule = stand_in.__dlpack__()
    tensor, _ = dlpack.opened(capsule)
    tensor.device_type, tensor.device_number = place
    tensor.code = dlpack.CODES[DType.of(view.dtype)]
    if is_copy:
        dlpack.mark_as_copy(capsule)
    return capsule
