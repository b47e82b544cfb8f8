"""What a traced function sees in the place of a class of the user's: a subclass with our view of each member.

So a constructor, a static method and the methods of an object that the function makes are copied like any
helper. The subclass passes for the class itself in `isinstance`, `issubclass` and `==`.
"""

from __future__ import annotations

import sys
from abc import ABCMeta
from collections.abc import Callable
from functools import cached_property, partial
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, TypeAlias

from cinn_xdsl.frontends.tracer.context import refusal
from cinn_xdsl.frontends.tracer.user_code import is_from_library

NO_EFFECTS = "return the new value from the function, and store it outside"

Reader: TypeAlias = Callable[[type, str, str], Any]
"""Gives our view of a class's own member, by its name, or of that attribute of the member."""

_KEPT = {"__del__", "__class_getitem__", "__subclasshook__", "_abc_impl"}


class Shadow(ABCMeta):
    """The class of those subclasses."""

    def __instancecheck__(cls, instance: object) -> bool:
        real = real_class(cls)
        return cls.__subclasscheck__(type(instance)) if real is cls else isinstance(instance, real)

    def __subclasscheck__(cls, subclass: type) -> bool:
        # An abstract class asks its subclasses, so this cannot ask the class in its turn.
        return any(base is real_class(cls) for base in subclass.__mro__)

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and real_class(cls) is real_class(other)

    def __hash__(cls) -> int:
        return hash(real_class(cls))

    def __setattr__(cls, name: str, value: object) -> None:
        # `copy` keeps notes there.
        if real_class(cls) is not cls and name != "__slotnames__":
            raise refusal(f"cannot change `{cls.__name__}.{name}` while tracing", NO_EFFECTS)
        super().__setattr__(name, value)


def real_class(kind: type) -> type:
    real: type = vars(kind).get("_cinn_real", kind) if isinstance(kind, Shadow) else kind
    return real


def can_shadow(kind: type) -> bool:
    """Not if a subclass would be noticed, or a base has state of its own, as a tuple or an exception does."""
    return type(kind) in (type, ABCMeta) and all(map(_is_plain, kind.__mro__))


def _is_plain(base: type) -> bool:
    if is_from_library(base) or base.__module__.startswith("scipy."):
        return base is object or base.__module__ in ("abc", "typing")
    return "__init_subclass__" not in vars(base)


class Classes:
    """The subclasses of one trace."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._shadows: dict[type, type] = {}
        self._members: dict[tuple[type, str], Any] = {}

    def shadow(self, kind: type) -> type:
        if kind not in self._shadows:
            namespace = {name: vars(kind)[name] for name in ("__module__", "__doc__") if name in vars(kind)}
            namespace |= {"__qualname__": kind.__qualname__, "__slots__": (), "_cinn_real": kind}
            namespace["__hash__"] = kind.__hash__
            for name in {name for base in kind.__mro__ for name in vars(base)}:
                base = next(base for base in kind.__mro__ if name in vars(base))
                if not is_from_library(base) and _is_viewed(name, member := vars(base)[name]):
                    lazy = _DataMember if hasattr(type(member), "__set__") else _Member
                    namespace[name] = lazy(self, base, name)
            # `ABCMeta.__new__` would read every member, and set attributes.
            self._shadows[kind] = type.__new__(Shadow, kind.__name__, (kind,), namespace)
            if abstract := getattr(kind, "__abstractmethods__", None):
                type.__setattr__(self._shadows[kind], "__abstractmethods__", abstract)
        return self._shadows[kind]

    def member(self, base: type, name: str) -> Any:
        """Our view of what the class itself holds, which may be a descriptor."""
        if (base, name) not in self._members:
            self._members[base, name] = self._viewed(base, name, vars(base)[name])
        return self._members[base, name]

    def _viewed(self, base: type, name: str, member: Any) -> Any:
        if is_from_library(base) or not _is_viewed(name, member):
            return member
        if isinstance(member, staticmethod | classmethod):
            return type(member)(self._read(base, name, "__func__"))
        if isinstance(member, property):
            return property(*(self._read(base, name, part) for part in ("fget", "fset", "fdel")))
        if isinstance(member, cached_property):
            cached = cached_property(self._read(base, name, "func"))
            cached.__set_name__(base, name)
            return cached
        return self._read(base, name, "")

    def super(self, *args: Any) -> Any:
        """The builtin would give the members as they are."""
        if not args:
            frame = sys._getframe(1)
            if "__class__" not in frame.f_code.co_freevars or not frame.f_code.co_argcount:
                raise RuntimeError("super(): no arguments")
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        return super(*args) if real_class(args[0]) is args[0] else _Super(self, *args)


def _is_viewed(name: str, member: object) -> bool:
    if isinstance(member, MemberDescriptorType | GetSetDescriptorType) or name in _KEPT:
        return False
    is_special = name.startswith("__") and name.endswith("__")
    return not is_special or callable(member) or isinstance(member, staticmethod | classmethod | property)


def _bound(member: Any, instance: object, owner: type) -> Any:
    return member.__get__(instance, owner) if hasattr(type(member), "__get__") else member


class _Member:
    """It is viewed, and guarded, only if the function uses it."""

    def __init__(self, classes: Classes, base: type, name: str) -> None:
        self._view = partial(classes.member, base, name)

    def __get__(self, instance: object, owner: type) -> Any:
        return _bound(self._view(), instance, owner)


class _DataMember(_Member):
    def __set__(self, instance: object, value: object) -> None:
        self._view().__set__(instance, value)

    def __delete__(self, instance: object) -> None:
        self._view().__delete__(instance)


class _Super:
    def __init__(self, classes: Classes, after: type, instance: Any) -> None:
        self._parts = classes, real_class(after), instance

    def __getattribute__(self, name: str) -> Any:
        classes, after, instance = object.__getattribute__(self, "_parts")
        instance, owner = (None, instance) if isinstance(instance, type) else (instance, instance.__class__)
        bases = real_class(owner).__mro__
        for base in bases[bases.index(after) + 1 :]:
            if name in vars(base):
                return _bound(classes.member(base, name), instance, owner)
        raise AttributeError(f"'super' object has no attribute {name!r}")
