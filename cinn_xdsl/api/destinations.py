"""The `out` of `Program.run`: arrays of the caller's, on the host or on a device, that results go into."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.runtime import dlpack
from cinn_xdsl.runtime.arguments import Shaped


def fill(out: Mapping[str, Any], results: Mapping[str, Any], is_for_gpu: bool) -> None:
    """Nothing is written unless every destination fits."""
    if unknown := [name for name in out if name not in results]:
        raise CinnValueError(f"out names {unknown[0]!r}, but the outputs are {', '.join(results)}")
    for write in [writer(f"out[{name!r}]", out[name], results[name], is_for_gpu) for name in out]:
        write()


def writer(name: str, destination: object, result: Any, is_for_gpu: bool) -> Callable[[], None]:
    if isinstance(destination, np.ndarray):
        _check(name, destination, destination.flags.writeable, result)
        return partial(np.copyto, destination, np.asarray(result))
    if not is_for_gpu or dlpack.device_of(destination) is None:
        wanted = "a NumPy array or a device array" if is_for_gpu else "a NumPy array"
        raise CinnTypeError(f"{name} must be {wanted}, not {type(destination).__name__}")
    from cinn_xdsl.runtime.cuda import borrowing

    view = borrowing.borrow(destination, name)
    _check(name, view, view.writeable, result)
    borrowing.check_fillable(view, result, name)
    return partial(borrowing.fill, view, result)


def _check(name: str, destination: Shaped, writeable: bool, result: Shaped) -> None:
    if destination.dtype.newbyteorder("=") != result.dtype:
        raise CinnTypeError(f"{name} must have dtype {result.dtype}, not {destination.dtype}")
    if destination.shape != result.shape:
        raise CinnValueError(f"{name} must have shape {result.shape}, not {destination.shape}")
    if not writeable:
        raise CinnValueError(f"{name} is read-only")
