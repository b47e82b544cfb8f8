"""The stand-in for an array: a view of a base that has versions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer.context import StandIn, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import IMPLEMENTATIONS, call
from cinn_xdsl.frontends.tracer.number import Number, from_extent

IndexMap: TypeAlias = Callable[[SSAValue], SSAValue]
"""Makes the view ops that take one array's elements to another's."""

NO_WRITES = "make a new array instead: `a = a + b`, `np.where(mask, new, a)` or `np.concatenate`"


@dataclass(eq=False)
class Base:
    """The memory that views share. Each write gives it a new version."""

    version: SSAValue | None
    """`None` after a write through a view, which only that view can follow."""
    owner: str | None = None
    """What it is, if it belongs to the caller."""


class Array(StandIn):
    """An array, or with `is_scalar` a NumPy scalar, which is immutable and has no views."""

    __slots__ = ("_base", "_maps", "_maybe_copy", "_seen", "_trace", "_value", "_writable", "is_scalar")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: SSAValue, *, scalar: bool = False, owner: str | None = None) -> None:
        self._trace = current()
        self._base = Base(value, owner)
        self._maps: tuple[IndexMap, ...] = ()
        self._value = self._seen = value
        self._writable, self._maybe_copy = True, False
        self.is_scalar = scalar and not hlir.type_of(value).rank

    @property
    def value(self) -> SSAValue:
        """The elements as they are now."""
        current(self._trace)
        if (version := self._base.version) is not self._seen:
            if version is None or self._maybe_copy:
                raise refusal("this array may share memory with one that was changed in place", NO_WRITES)
            self._value = self._seen = version
            for index_map in self._maps:
                self._value = index_map(self._value)
        return self._value

    def viewed(self, index_map: IndexMap, *, maybe_copy: bool = False, writable: bool = True) -> Array:
        """A view. `maybe_copy` says that NumPy would copy some layouts, which we do not track."""
        view = Array(index_map(self.value))
        view._writable = self._writable and writable
        if not self.is_scalar:
            view._base, view._maps, view._seen = self._base, (*self._maps, index_map), self._seen
            view._maybe_copy = self._maybe_copy or maybe_copy
        return view

    def write(self, value: SSAValue) -> None:
        """Replace all the elements."""
        if not self._writable:
            raise CinnValueError("the output array is read-only")
        if self._base.owner is not None:
            raise refusal(f"cannot write to {self._base.owner}", NO_WRITES)
        if self._maps:
            self._base.version = None
            self._base, self._maps, self._maybe_copy = Base(value), (), False
        self._base.version = self._value = self._seen = value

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

    def __len__(self) -> int:
        return int(self.length)

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.type.brief}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __getattr__(self, name: str) -> Any:
        if name in _PROPERTIES:
            return call(_PROPERTIES[name], self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if not callable(method := getattr(np.ndarray, name)):
            raise refusal(f"ndarray.{name} is not supported", "a traced array has no memory layout")
        if self.is_scalar and method not in IMPLEMENTATIONS:
            method = getattr(self.dtype.type, name)
        return partial(call, method, self)

    def __getitem__(self, key: Any) -> Array:
        item: Array = call(np.ndarray.__getitem__, self, key)
        return item

    def __setitem__(self, key: Any, value: Any) -> None:
        raise refusal("cannot assign to the elements of an array", NO_WRITES)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, *args, **kwargs)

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

    def __int__(self) -> int:
        return int(self._needed("turn an array into a Python int", "use .astype(int)"))

    def __float__(self) -> float:
        hint = "use .astype(float), and NumPy's functions instead of those of `math`"
        return float(self._needed("turn an array into a Python float", hint))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        real = self._needed("hand an array to code that needs its elements", "do that outside the function")
        return np.array(real, dtype)

    def __contains__(self, item: object) -> bool:
        return bool(call(np.any, self == item))

    def __round__(self, digits: int | None = None) -> Any:
        return round(float(self)) if digits is None else call(np.round, self, digits)

    def __copy__(self, *_: object) -> Array:
        return Array(self.value, scalar=self.is_scalar)

    __deepcopy__ = __copy__


_PROPERTIES: dict[str, Callable[..., Any]] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
}

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.ndarray.__pow__,
    "matmul": np.matmul,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

_OTHER_OPERATORS: dict[str, Callable[..., Any]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}


def _define_operator(name: str, function: Callable[..., Any]) -> None:
    def in_place(self: Array, other: Any) -> Any:
        return call(function, self, other, out=None if self.is_scalar else self)

    setattr(Array, f"__{name}__", lambda *operands: call(function, *operands))
    if name in _ARITHMETIC:
        setattr(Array, f"__r{name}__", lambda self, other: call(function, other, self))
        setattr(Array, f"__i{name}__", in_place)


for _name, _function in (_ARITHMETIC | _OTHER_OPERATORS).items():
    _define_operator(_name, _function)
