"""The operators, methods and protocols of an array, each routed to the NumPy function behind it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, SupportsInt

import numpy as np

from cinn_xdsl.frontends.tracer.context import StandIn, refusal
from cinn_xdsl.frontends.tracer.dispatch import IMPLEMENTATIONS, array_ufunc, call


class ArrayLike(StandIn):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    is_scalar: bool

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @property
    @abstractmethod
    def length(self) -> SupportsInt: ...

    def __len__(self) -> int:
        return int(self.length)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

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

    def __getitem__(self, key: Any) -> Any:
        return call(np.ndarray.__getitem__, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        call(np.ndarray.__setitem__, self, key, value)

    __array_ufunc__ = array_ufunc

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, *args, **kwargs)

    def __contains__(self, item: object) -> bool:
        return bool(call(np.any, self == item))

    def __round__(self, digits: int | None = None) -> Any:
        return round(float(self)) if digits is None else call(np.round, self, digits)


_PROPERTIES: dict[str, Callable[..., Any]] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
    "imag": np.imag,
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
    def in_place(self: ArrayLike, other: Any) -> Any:
        return call(function, self, other, out=None if self.is_scalar else self)

    setattr(ArrayLike, f"__{name}__", lambda *operands: call(function, *operands))
    if name in _ARITHMETIC:
        setattr(ArrayLike, f"__r{name}__", lambda self, other: call(function, other, self))
        setattr(ArrayLike, f"__i{name}__", in_place)


for _name, _function in (_ARITHMETIC | _OTHER_OPERATORS).items():
    _define_operator(_name, _function)
