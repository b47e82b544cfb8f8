"""What would differ from call to call, and a trace would freeze: random numbers, the time and files.

All of it is refused, but for a generator that the function makes from a seed. That draws the same numbers in
every call, under NumPy too.
"""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from cinn_xdsl.frontends.tracer.context import StandIn, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import IMPLEMENTATIONS
from cinn_xdsl.frontends.tracer.user_code import module_of

_MODULES = ("numpy.random", "random", "_random", "secrets", "time", "datetime", "uuid")
_FUNCTIONS = (np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.save, np.savez, np.savetxt, os.urandom)
_SEEDED = {"default_rng", "Generator", "RandomState", "Random", "SeedSequence", "PCG64", "MT19937", "Philox"}

PASS_THEM_IN = "make the values outside the function, and pass them in"


class Refused:
    """Something captured that may be mentioned, but not used."""

    def __init__(self, message: str, hint: str) -> None:
        self._reason = message, hint

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise refusal(*self._reason)

    __getattr__ = __call__ = __getitem__ = __iter__ = __next__ = __len__ = __array__ = _refuse


def changing(name: str) -> Refused:
    return Refused(f"cannot use {name} while tracing: every call would get the same values", PASS_THEM_IN)


def is_changing(value: object) -> bool:
    module = module_of(value)
    return any(f"{module}.".startswith(f"{name}.") for name in _MODULES) or any(
        value is f for f in _FUNCTIONS
    )


def changing_view(value: Any, name: str) -> Any:
    """Our view of something that `is_changing`."""
    if isinstance(value, ModuleType):
        return _RandomModule(value) if value is random or value.__name__ == "numpy.random" else changing(name)
    is_maker = callable(value) and getattr(value, "__name__", None) in _SEEDED
    return _Maker(value, name) if is_maker else changing(name)


class _RandomModule:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        prefix = self._module.__name__.replace("numpy", "np")
        return changing_view(getattr(self._module, name), f"{prefix}.{name}")


class _Maker:
    """A class or function that makes a generator."""

    def __init__(self, real: Callable[..., Any], name: str) -> None:
        self._real, self._name = real, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        seeds = [*args, *(kwargs[key] for key in ("seed", "entropy", "x", "bit_generator") if key in kwargs)]
        if not seeds or seeds[0] is None:
            changing(f"{self._name} without a seed")()
        return _Seeded(_call(self._real, self._name, *args, **kwargs), self._name)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance._real if isinstance(instance, _Seeded) else instance, self._real)  # type: ignore[arg-type]


class _Seeded:
    def __init__(self, real: Any, name: str) -> None:
        self._real, self._name = real, name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method, shown = getattr(self._real, name), f"{self._name}(...).{name}"
        if not callable(method) or name in ("seed", "shuffle", "spawn", "jumped"):
            return Refused(f"{shown} is not supported", PASS_THEM_IN)
        return partial(_call, method, shown)


def _call(function: Callable[..., Any], name: str, /, *args: Any, **kwargs: Any) -> Any:
    def real(value: Any) -> Any:
        if isinstance(value, Refused):
            value()
        if isinstance(value, StandIn) and (value := value.concrete()) is None:
            raise refusal(f"cannot give an array's values to {name} while tracing", PASS_THEM_IN)
        if type(value) in (tuple, list):
            return type(value)(map(real, value))
        return value._real if isinstance(value, _Seeded) else value

    current().locate()
    if current().loop_variables is not None:
        message = f"cannot use {name} in a loop's body: every iteration would get the same values"
        raise refusal(message, "draw them all before the loop, and index them")
    result = function(*real(args), **{key: real(value) for key, value in kwargs.items()})
    return IMPLEMENTATIONS[np.array](result) if type(result) is np.ndarray else result
