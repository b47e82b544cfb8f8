"""Stores results into the caller's own arrays, as a function's `cinn.write_back` asks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.api import destinations
from cinn_xdsl.api.calls import Runnable, miss
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.overlap import overlap
from cinn_xdsl.runtime import arguments, dlpack


class _Memory(NamedTuple):
    """Where an argument's elements are."""

    device: object
    """`None` for the host."""
    elements: NDArray[Any]
    """On a device, it has only the address and the strides, and must not be read."""


class WritingBack:
    """Called like the executable that it wraps. It checks the written inputs, and sees them filled."""

    def __init__(self, executable: Runnable, write_backs: Mapping[int, int], is_for_gpu: bool) -> None:
        self.signature = executable.signature
        self._executable, self._write_backs, self._is_for_gpu = executable, write_backs, is_for_gpu
        self.direct = self.entry()

    def __call__(self, *inputs: object) -> Any:
        if (found := self.direct(*inputs)) is not NotImplemented:
            return found
        parameters = self.signature.inputs
        if len(inputs) != len(parameters):
            raise arguments.wrong_count(parameters, len(inputs))
        memories = [None if p.is_opaque else self._memory(v, p.name) for p, v in zip(parameters, inputs)]
        targets = {at: self._destination(at, inputs[at], memories) for at in self._write_backs.values()}
        given = self._executable(*inputs)
        results = list(given) if isinstance(given, tuple) else [given]
        writes = [
            destinations.writer(
                f"argument `{parameters[at].name}`", targets[at], results[n], self._is_for_gpu
            )
            for n, at in self._write_backs.items()
        ]
        for write, (n, at) in zip(writes, self._write_backs.items()):
            write()
            results[n] = inputs[at]
        return results[0] if len(results) == 1 else tuple(results)

    def entry(self, *layout: Any, **named_layout: Any) -> Callable[..., Any]:
        """Only code that writes the inputs itself has a fast one, and that makes its own checks."""
        is_native = self.signature.written == self._write_backs
        return self._executable.entry(*layout, **named_layout) if is_native else miss

    def _memory(self, value: object, name: str) -> _Memory | None:
        """A number has none."""
        if isinstance(value, int | float | np.generic):
            return None
        if not self._is_for_gpu or dlpack.device_of(value) is None:
            return _Memory(None, arguments.as_array(value, name))
        from cinn_xdsl.runtime.cuda.borrowing import borrow

        view = borrow(value, name)
        layout = {"shape": view.shape, "strides": view.strides, "typestr": f"|V{view.dtype.itemsize}"}
        # An empty array may have no address, which NumPy refuses.
        data = view.address or 1, not view.writeable
        return _Memory(
            view.context, np.asarray(SimpleNamespace(__array_interface__={**layout, "data": data}))
        )

    def _destination(self, at: int, value: object, memories: Sequence[_Memory | None]) -> object:
        subject = f"argument `{self.signature.inputs[at].name}` is written to"
        if (memory := memories[at]) is None:
            raise CinnTypeError(f"{subject}, so it must be an array, not {type(value).__name__}")
        if not memory.elements.flags.writeable:
            raise CinnValueError(f"{subject}, but is read-only", hint="pass a copy")
        if _may_overlap_itself(memory.elements):
            raise CinnValueError(f"{subject}, but its elements share their memory", hint="pass a copy")
        for parameter, other in zip(self.signature.inputs, memories):
            is_beside = other is not None and other is not memory and other.device is memory.device
            if other and is_beside and overlap(memory.elements, other.elements):
                raise CinnValueError(
                    f"{subject}, but shares memory with argument `{parameter.name}`",
                    hint="pass a copy of one of them",
                )
        return memory.elements if memory.device is None else value


def _may_overlap_itself(array: NDArray[Any]) -> bool:
    """In any slice or transposition of a dense array, each axis steps over all the finer ones."""
    span = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape)) if array.size else ():
        if extent > 1 and stride < span:
            return True
        span += stride * (extent - 1)
    return False
