"""What lets the unpickled copies of a jitted function share their compiled code.

A worker gets a new copy with each task, and each copy has its own captured values. So the copies call one
jitted function, their family, that takes the copy as an argument. Its guards then check what the copy
captures, as they do for any function that is an argument, and it keeps no copy alive.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import Parameter, Signature
from types import CellType, FunctionType, MethodType
from typing import Any

from cinn_xdsl.api.jit.binding import Function
from cinn_xdsl.api.options import CompileOptions


@dataclass(frozen=True)
class Kin:
    """What the copies in a family have in common."""

    origin: object
    name: str
    parameters: tuple[Parameter, ...]
    """A default of `True` stands for any."""
    static: frozenset[str]
    settings: Hashable
    options: CompileOptions = field(compare=False)

    @staticmethod
    def of(function: Function, options: CompileOptions) -> Kin:
        from cloudpickle import dumps

        given = function._signature.parameters.values()
        parameters = (Parameter(p.name, p.kind, default=p.default is not p.empty or p.empty) for p in given)
        # No guard looks into a pass.
        settings = replace(options, passes=()), options.passes and dumps(options.passes)
        origin = _origin(function._function)
        return Kin(origin, function.name, tuple(parameters), function._static, settings, options)

    def caller(self) -> Callable[..., Any]:
        """The function that the family compiles."""

        def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        copy = Parameter("_cinn_function", Parameter.POSITIONAL_ONLY)
        call.__name__, vars(call)["__signature__"] = self.name, Signature([copy, *self.parameters])
        return call


def _origin(function: object) -> object:
    """Tells apart what the user takes for different functions, whose versions should not add up."""
    if isinstance(function, partial | MethodType):
        return _origin(function.func if isinstance(function, partial) else function.__func__)
    if not isinstance(function, FunctionType):
        return type(function)
    captured = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
    return function.__code__, *(getattr(value, "__name__", None) for value in captured if callable(value))
