"""What a traced function sees in the place of a module, a type or an object."""

from __future__ import annotations

import builtins
import dis
import math
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial, update_wrapper
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from cinn_xdsl.base import memos
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.changing import Refused, changing_view, is_changing
from cinn_xdsl.frontends.tracer.classes import NO_EFFECTS
from cinn_xdsl.frontends.tracer.context import StandIn, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import call
from cinn_xdsl.frontends.tracer.number_lists import NumberList
from cinn_xdsl.frontends.tracer.numpy_objects import INDEXED, IndexedProxy, UfuncProxy
from cinn_xdsl.frontends.tracer.operands import as_array, element_type
from cinn_xdsl.frontends.tracer.protocols import ArrayLike
from cinn_xdsl.frontends.tracer.scalars import REPLACEMENTS, convert
from cinn_xdsl.frontends.tracer.undecided import Undecided
from cinn_xdsl.frontends.tracer.user_code import module_of

# How the functions in `dataclasses` recognise an instance.
_FIELDS = "__dataclass_fields__"


class TypeProxy:
    """A class whose call we handle. It serves as a dtype and in `isinstance`, as the class does."""

    def __init__(self, real: type, convert: Callable[..., Any]) -> None:
        self._real, self._convert = real, convert

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._convert(self._real, *args, **kwargs)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._real)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, self._real)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(other == self._real)

    def __hash__(self) -> int:
        return hash(self._real)

    def __or__(self, other: Any) -> Any:
        return self._real | other

    def __ror__(self, other: Any) -> Any:
        return other | self._real

    def __repr__(self) -> str:
        return repr(self._real)


def _make_scalar(real: type, value: Any = 0, *imaginary: Any) -> Any:
    if imaginary or not isinstance(value, StandIn | list | tuple):
        return real(value, *imaginary)
    current().locate()
    array = value.merged(element_type(real)) if type(value) is Undecided else as_array(value, real)
    return array if array.ndim else Array(array.value, scalar=True)


def _limits(real: type, dtype: Any) -> Any:
    """`np.finfo` and `np.iinfo` take a number for its type."""
    return real(dtype.__class__ if isinstance(dtype, StandIn) else dtype)


def _type(real: type, *args: Any) -> Any:
    if len(args) == 1 and type(args[0]) is Undecided:
        args[0].refuse()
    return args[0].__class__ if len(args) == 1 and isinstance(args[0], StandIn | Watched) else real(*args)


def _len(value: Any) -> Any:
    value = value.array if type(value) is NumberList else value
    return value.length if isinstance(value, ArrayLike) else len(value)


def _isinstance(value: Any, kinds: Any) -> bool:
    sides = (value.numpy, value.python) if type(value) is Undecided else (value,)
    return (
        answers.pop() if len(answers := {isinstance(side, kinds) for side in sides}) == 1 else value.refuse()
    )


def _print(*values: Any, **options: Any) -> None:
    if current().loop_variables is not None:
        raise refusal(
            "cannot print in a loop's body", "store the values in an array, and print that after it"
        )
    current().texts.print(*values, **options)


def _outside(name: str) -> Refused:
    message = f"cannot use {name} while tracing: only the first call would"
    return Refused(message, "do that outside the function")


_REPLACEMENTS: dict[Any, Any] = {
    **REPLACEMENTS,
    len: _len,
    isinstance: _isinstance,
    print: _print,
    open: _outside("open"),
    input: _outside("input"),
}

BUILTINS = {
    **vars(builtins),
    **{real.__name__: ours for real, ours in _REPLACEMENTS.items() if real.__module__ != "math"},
    "type": TypeProxy(type, _type),
}

CONVERSIONS = {kind.__name__: TypeProxy(kind, convert) for kind in (bool, int, float)}
"""For where the name is called. Anywhere else it must be the class itself, as in `type(a) is float`."""


class LibraryProxy:
    """`numpy`, one of its submodules, `math` or `os`."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        # `x.dtype.type is np.float32` must stay true, so such code sees the real class.
        code = sys._getframe(1).f_code
        if isinstance(value, type) and "type" in code.co_names and dis.opmap["IS_OP"] in code.co_code[::2]:
            return value
        return library_view(value) if callable(value) or isinstance(value, (ModuleType, *INDEXED)) else value


@lru_cache(maxsize=4096)
def library_view(value: Any) -> Any:
    """Our view of a library's module, class or function."""
    module = module_of(value)
    if is_changing(value):
        name = module if isinstance(value, ModuleType) else f"{module}.{getattr(value, '__name__', value)}"
        return changing_view(value, name.replace("numpy", "np"))
    from_numpy = module.partition(".")[0] in ("numpy", "ml_dtypes")
    if isinstance(value, ModuleType):
        return LibraryProxy(value) if from_numpy or value in (math, os) else value
    if isinstance(value, (np.ufunc, *INDEXED)):
        return UfuncProxy(value) if isinstance(value, np.ufunc) else IndexedProxy(value)
    if value in (np.vectorize, np.finfo, np.iinfo):
        return TypeProxy(value, call if value is np.vectorize else _limits)
    if isinstance(value, type):
        is_number = value in np.sctypeDict.values() and issubclass(value, np.generic)
        return TypeProxy(value, _make_scalar) if is_number and not issubclass(value, np.flexible) else value
    if value in _REPLACEMENTS:
        return _REPLACEMENTS[value]
    if from_numpy:
        return update_wrapper(partial(call, value), value)
    return value


class Watched:
    """An object or a module of the user's. Each attribute that is read is captured in its turn."""

    __slots__ = ("_cinn_kind", "_cinn_name", "_cinn_read")
    _cinn_kind: Callable[[], type]
    _cinn_name: str
    _cinn_read: Callable[[str], Any]

    @staticmethod
    def of(kind: type, viewed_kind: Callable[[], type], name: str, read: Callable[[str], Any]) -> Watched:
        watched = _watched_class(kind)()
        for slot, value in zip(Watched.__slots__, (viewed_kind, name, read)):
            object.__setattr__(watched, slot, value)
        return watched

    def __getattribute__(self, name: str) -> Any:
        if name in Watched.__slots__ or name == _FIELDS:
            return object.__getattribute__(self, name)
        return self._cinn_kind() if name == "__class__" else self._cinn_read(name)

    def __setattr__(self, name: str, value: object = None) -> None:
        # `self.u += x` ends by storing the array that it has written.
        if isinstance(value, Array) and value is getattr(self, name, None):
            return
        raise refusal(f"cannot change `{self._cinn_name}.{name}` while tracing", NO_EFFECTS)

    __delattr__ = __setattr__


_NOT_FORWARDED = {"__init__", "__del__", "__getattr__", "__getattribute__", "__setattr__", "__delattr__"}


@memos.while_alive
def _watched_class(kind: type) -> type[Watched]:
    """Python looks operators up on the class, so the proxy's class needs those that `kind` has."""

    def forward(name: str) -> Callable[..., Any]:
        return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)

    methods = (FunctionType, type(object.__init__), type(dict.get))
    names = {
        name
        for base in kind.__mro__[:-1]
        for name, member in vars(base).items()
        if name.startswith("__") and (isinstance(member, methods) or name == "__call__")
    }
    members = {name: forward(name) for name in names - _NOT_FORWARDED}
    fields = {_FIELDS: getattr(kind, _FIELDS)} if hasattr(kind, _FIELDS) else {}
    return type(kind.__name__, (Watched,), members | fields)
