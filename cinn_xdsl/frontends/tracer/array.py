"""The stand-in for an array: a view of a base that has versions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer import strides
from cinn_xdsl.frontends.tracer.context import current, is_tracing, refusal
from cinn_xdsl.frontends.tracer.dispatch import call
from cinn_xdsl.frontends.tracer.memory import Base, IndexMap as IndexMap
from cinn_xdsl.frontends.tracer.number import Number, from_extent
from cinn_xdsl.frontends.tracer.protocols import ArrayLike
from cinn_xdsl.frontends.tracer.strides import Layout
from cinn_xdsl.frontends.tracer.write_through import ops_between, written_through


class Array(ArrayLike):
    """An array, or with `is_scalar` a NumPy scalar, which is immutable and has no views."""

    __slots__ = ("_base", "_layout", "_maps", "_seen", "_trace", "_value", "_writable", "is_scalar")

    def __init__(self, value: SSAValue, *, scalar: bool = False, owner: str | None = None) -> None:
        self._trace = current()
        self._base = Base(value, owner)
        self._maps: tuple[IndexMap, ...] = ()
        self._layout: Layout | None = None
        self._value = value
        self._seen: SSAValue | None = value
        self._writable = True
        limits.RANK.check(rank := hlir.type_of(value).rank)
        self.is_scalar = scalar and not rank

    @staticmethod
    def of_caller(input: SSAValue, layout: Layout) -> Array:
        """An argument or a captured array. The caller sees what is written to it."""
        array = Array(input)
        array._base.input, array._layout = input, layout
        return array

    @property
    def value(self) -> SSAValue:
        """The elements as they are now."""
        current(self._trace)
        if self._base.version is not self._seen:
            self._value = self._seen = self._base.read()
            for index_map in self._maps:
                self._value = index_map(self._value)
            if self._maps and self._trace.loop_variables is not None:
                self._trace.after_body.append(lambda: setattr(self, "_seen", None))
        return self._value

    @property
    def memory(self) -> Base:
        return self._base

    @property
    def layout(self) -> Layout:
        return self._layout or Layout(strides.dense(self.type.shape))

    def lay_out(self, layout: Layout) -> None:
        """Note the strides that NumPy gives it, where they may not be those of C's order."""
        self._layout = layout

    def is_view(self, of: Base | Array, *index_maps: IndexMap) -> bool:
        """Whether it is exactly what these maps make of that memory or array."""
        base, first = (of._base, of._maps) if isinstance(of, Array) else (of, ())
        return self._base is base and self._maps == (*first, *index_maps)

    def viewed(self, index_map: IndexMap, *, writable: bool = True) -> Array:
        view = Array(index_map(self.value))
        view._writable = self._writable and writable
        if not self.is_scalar:
            view._base, view._maps, view._seen = self._base, (*self._maps, index_map), self._seen
            (steps, inputs), ops = self.layout, ops_between(self._value, view._value)
            for op in ops or ():
                steps = strides.through(steps, op)
            view._layout = Layout(None if ops is None else steps, inputs)
        return view

    def view_or_copy(self, view: Array, is_view: bool | None, order: str = "C") -> Array:
        """For where NumPy gives `view` if this array's strides allow it, and else a copy in that order."""
        inputs = self.layout.inputs
        self._base.relies_on |= inputs
        if is_view:
            return view
        copy, axes = Array(view.value), range(view.ndim)
        copy._base.relies_on |= inputs
        if is_view is None:
            self._base.may_be(copy._base)
            copy._layout = strides.UNKNOWN
        else:
            copy._layout = Layout(strides.dense(view.type.shape, axes[:: 1 if order == "C" else -1]), inputs)
        return copy

    def contiguous(self, order: str) -> Array:
        """The array itself if it is dense in the order "C" or "F", and else a copy that is."""
        answer = strides.is_contiguous(self.layout.strides, self.type.shape, order)
        return self.view_or_copy(self, answer, order)

    def forbid_writes(self) -> None:
        self._writable = False

    def expect_writable(self) -> None:
        if self.is_scalar:
            raise CinnTypeError(f"'numpy.{self.dtype}' object does not support item assignment")
        if not self._writable:
            raise CinnValueError("the array that is written to is read-only")

    def write(self, value: SSAValue) -> None:
        """Replace all the elements, with as many of the same dtype."""
        self.expect_writable()
        if self.type.size == 0:
            return
        if self._maps:
            value = written_through(self._trace.builder, self._base.read(), self.value, value)
        self._base.store(value)

    def concrete(self) -> Any | None:
        if (elements := self._trace.evaluate(self.value)) is None:
            return None
        return elements[()] if self.is_scalar else np.broadcast_to(elements, elements.shape)

    def lend(self) -> None:
        self._base.owner = self._base.owner or "an array that has a view which is not traced"

    @property
    def type(self) -> hlir.TensorType:
        return hlir.type_of(self._value)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Makes `isinstance` answer as it would for the real thing."""
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype.numpy

    @property
    def shape(self) -> tuple[int | Number, ...]:
        return tuple(map(from_extent, self.type.shape))

    @shape.setter
    def shape(self, shape: object) -> None:
        raise refusal("cannot set the shape of an array", "write `a = a.reshape(shape)`")

    @property
    def flat(self) -> Any:
        return call(np.flatiter, self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    @property
    def ndim(self) -> int:
        return self.type.rank

    @property
    def size(self) -> int | Number:
        return from_extent(self.type.size)

    @property
    def itemsize(self) -> int:
        return self.type.dtype.bytes

    @property
    def nbytes(self) -> int | Number:
        return from_extent(self.type.bytes)

    @property
    def length(self) -> int | Number:
        if not self.ndim:
            raise CinnTypeError("an array of dimension 0 has no length")
        return from_extent(self.type.shape[0])

    def __repr__(self) -> str:
        return self._shown(repr)

    def __str__(self) -> str:
        return self._shown(str)

    def __format__(self, spec: str) -> str:
        return self._shown(lambda value: format(value, spec))

    def _shown(self, show: Callable[[Any], str]) -> str:
        if not is_tracing() or (trace := current()) is not self._trace:
            return f"<traced {self.type.brief}>"
        # The text of a scalar may be a key, as in `weights[f"w{i}"]`.
        elements = trace.evaluate(self.value, may_guard=self.is_scalar and not trace.texts.is_printing)
        if elements is not None:
            return show(elements[()] if self.is_scalar else elements)
        return trace.texts.placeholder(Array(self.value, scalar=self.is_scalar), self.type.brief, show)

    def _needed(self, purpose: str, hint: str) -> Any:
        if (concrete := self.concrete()) is None:
            raise refusal(f"cannot {purpose} while tracing", f"{hint}, or list the argument in static=")
        return concrete

    def __bool__(self) -> bool:
        return bool(self._needed("branch on the value of an array", "use np.where(condition, a, b)"))

    def __index__(self) -> int:
        if self.ndim or self.type.dtype.kind not in "iu":
            raise CinnTypeError(f"{self.type.brief} cannot be interpreted as an integer")
        return int(self._needed("take a shape, axis or count from an array", "pass a Python int"))

    def __hash__(self) -> int:  # type: ignore[override]
        if not self.is_scalar:
            raise CinnTypeError("unhashable type: 'numpy.ndarray'")
        return hash(self._needed("use an array's value as a key", "index an array with it")[()])

    def __int__(self) -> int:
        return int(self._needed("turn an array into a Python int", "use .astype(int)"))

    def __float__(self) -> float:
        hint = "use .astype(float), and NumPy's functions instead of those of `math`"
        return float(self._needed("turn an array into a Python float", hint))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        real = self._needed("hand an array to code that needs its elements", "do that outside the function")
        return np.array(real, dtype)

    def __copy__(self, *_: object) -> Any:
        return self if self.is_scalar else call(np.copy, self)

    __deepcopy__ = __copy__
