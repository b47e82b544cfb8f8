"""The slow path of a call: make the arguments fit a signature, or say why they cannot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.capacity import expect_room
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.signature import Parameter, Signature

# The kinds of dtype that a Python number takes on without changing its own kind, as in NumPy's promotion.
_KINDS_FOR_NUMBER = {bool: "biuf", int: "iuf", float: "f"}


class Shaped(Protocol):
    """An array, wherever its elements are."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


_Array = TypeVar("_Array", bound=Shaped)


def prepare(signature: Signature, inputs: Sequence[object]) -> tuple[list[NDArray[Any]], dict[str, int]]:
    """Dense, aligned, native arrays for the inputs, and the value of each symbol."""
    arrays, symbols = checked(signature, inputs, as_array)
    return [dense(array) for array in arrays], symbols


def checked(
    signature: Signature, inputs: Sequence[object], read: Callable[[Any, str], _Array]
) -> tuple[list[_Array], dict[str, int]]:
    """The inputs as `read` gives them from their values and names, and the value of each symbol."""
    parameters = signature.inputs
    if len(inputs) != len(parameters):
        raise wrong_count(parameters, len(inputs))
    arrays = [_typed(parameter, value, read) for parameter, value in zip(parameters, inputs)]
    symbols = _bind_symbols(parameters, arrays)
    for parameter, array in zip(parameters, arrays):
        _check_extents(parameter, array, symbols)
    for requirement, failure in signature.requirements:
        if requirement.evaluate(symbols) < 0:
            raise failure.error()
    return arrays, symbols


def wrong_count(parameters: Sequence[Parameter], count: int) -> CinnTypeError:
    names = f" ({', '.join(p.name for p in parameters)})" if parameters else ""
    plural = "" if len(parameters) == 1 else "s"
    return CinnTypeError(f"expected {len(parameters)} argument{plural}{names}, got {count}")


def as_array(value: object, name: str) -> NDArray[Any]:
    """A plain `ndarray` on the memory of an array, a NumPy scalar or anything with DLPack."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):
        raise CinnTypeError(
            f"argument `{name}` is a masked array, and its mask would be ignored",
            hint="pass its .filled(value) or its .data",
        )
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise CinnTypeError(f"argument `{name}` must be an array, got {type(value).__name__}")
    if dlpack.device_of(value) is not None:
        raise CinnTypeError(
            f"argument `{name}` is in a device's memory, and this program runs on the CPU",
            hint='compile with target="cuda", or copy the array to the host',
        )
    try:
        exporter = _Exporter(value)
        array = np.from_dlpack(exporter)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise unreadable(name, error) from error
    return array.view(DType.bf16.numpy) if exporter.is_bf16 else array


def unreadable(name: str, reason: object) -> CinnTypeError:
    return CinnTypeError(f"argument `{name}` cannot be read through DLPack: {reason}")


def is_dense(array: NDArray[Any]) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def dense(array: NDArray[Any]) -> NDArray[Any]:
    """The array itself if a kernel can read it, or else a copy."""
    if is_dense(array):
        return array
    expect_room(array.nbytes, "a dense copy of an input")
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _typed(parameter: Parameter, value: object, read: Callable[[Any, str], _Array]) -> _Array:
    name, expected = parameter.name, parameter.dtype.numpy
    if not parameter.shape and isinstance(value, int | float) and not isinstance(value, np.generic):
        value = _from_number(parameter, value)
    array = read(value, name)
    if array.dtype not in (expected, expected.newbyteorder()):
        raise CinnTypeError(
            f"argument `{name}` must have dtype {expected}, got {array.dtype}",
            hint="convert it with astype, or compile for its dtype",
        )
    if len(array.shape) != len(parameter.shape):
        raise CinnValueError(
            f"argument `{name}` must have rank {len(parameter.shape)} and shape {parameter.shape}, "
            f"got rank {len(array.shape)} and shape {array.shape}"
        )
    return array


def _from_number(parameter: Parameter, value: float) -> NDArray[Any]:
    name, dtype = parameter.name, parameter.dtype
    kind = next(kind for kind in _KINDS_FOR_NUMBER if isinstance(value, kind))
    if dtype.kind not in _KINDS_FOR_NUMBER[kind]:
        raise CinnTypeError(f"argument `{name}` must be {dtype.numpy}, got the {kind.__name__} {value!r}")
    try:
        return np.array(float(value) if dtype.kind == "f" else int(value), dtype.numpy)
    except OverflowError:
        raise CinnValueError(f"argument `{name}` must fit in {dtype.numpy}, got {value!r}") from None


def _bind_symbols(parameters: Sequence[Parameter], arrays: Sequence[Shaped]) -> dict[str, int]:
    symbols: dict[str, int] = {}
    origins: dict[str, str] = {}
    for parameter, array in zip(parameters, arrays):
        for axis, (extent, size) in enumerate(zip(parameter.shape, array.shape)):
            if (symbol := extent.symbol) is None:
                continue
            here = f"{size} in axis {axis} of argument `{parameter.name}`"
            if symbols.setdefault(symbol, size) != size:
                raise CinnValueError(f"extent `{symbol}` is {origins[symbol]}, but {here}")
            origins.setdefault(symbol, here)
    return symbols


def _check_extents(parameter: Parameter, array: Shaped, symbols: dict[str, int]) -> None:
    for axis, (extent, size) in enumerate(zip(parameter.shape, array.shape)):
        if (expected := extent.evaluate(symbols)) != size:
            formula = "" if extent.const is not None else f"{extent} = "
            raise CinnValueError(
                f"argument `{parameter.name}` must have shape {parameter.shape}, got {array.shape}: "
                f"axis {axis} must be {formula}{expected}"
            )


class _Exporter:
    """Passes on a DLPack export, with bfloat16 relabelled as uint16, since NumPy refuses to import it."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.is_bf16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        tensor, _ = dlpack.opened(capsule)
        if tensor.dtype is DType.bf16:
            tensor.code, self.is_bf16 = dlpack.CODES[DType.u16], True
        return capsule
