"""Runs an `hlir.foreign` of NumPy or SciPy. Its call is JSON with single quotes: see docs/ir.md."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cinn_xdsl.base import forks
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.numpy_calls import CinnLinAlgError, bind, function_named
from cinn_xdsl.base.trees import leaves
from cinn_xdsl.runtime.foreign import ForeignCall
from cinn_xdsl.runtime.hosting import Action, Symbols, on_host

_Maker: TypeAlias = Callable[[list[Any]], Any]

_LARGEST_COPY = 4096

_FORMS: dict[str, Callable[[Any], Any]] = {
    "array": lambda array: array,
    "scalar": lambda array: array[()],
    "number": lambda array: array.item(),
}

_COUNTERPARTS: dict[type[Exception], type[CinnError]] = {
    np.linalg.LinAlgError: CinnLinAlgError,
    IndexError: CinnIndexError,
    TypeError: CinnTypeError,
    ValueError: CinnValueError,
}


def prepare(call: ForeignCall) -> Action:
    try:
        function = function_named(call.name)
    except ImportError as error:
        message = f"{call.name} cannot be imported: {error}"
        raise CinnError(message, place=call.place, hint="run pip install scipy") from None
    if function is None:
        hint = "docs/numpy-functions.md lists the functions that may run in NumPy"
        raise CinnValueError(f"a foreign op cannot call {call.name}", place=call.place, hint=hint)
    try:
        return _action(call, function, json.loads(call.call.replace("'", '"')))
    except (AttributeError, CinnError, LookupError, TypeError, ValueError) as error:
        message = f"NumPy cannot make this call of {call.name} ({type(error).__name__}: {error})"
        raise CinnValueError(message, place=call.place) from None


def _action(call: ForeignCall, function: Callable[..., Any], spelling: dict[str, Any]) -> Action:
    args, kwargs = list(spelling.get("args", ())), dict(spelling.get("kwargs", {}))
    if (bound := bind(function, args, kwargs)) is not None:
        args, kwargs = bound.args, bound.kwargs
    positional = [_maker(argument, len(call.operands)) for argument in args]
    named = {name: _maker(argument, len(call.operands)) for name, argument in kwargs.items()}
    skipped = set(spelling.get("skipped", ()))

    def run(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        arrays = [_protected(on_host(operand)) for operand in operands]
        try:
            with np.errstate(all="ignore"), forks.undisturbed():
                keywords = {name: make(arrays) for name, make in named.items()}
                result = function(*[make(arrays) for make in positional], **keywords)
        except tuple(_COUNTERPARTS) as error:
            kind = next(ours for theirs, ours in _COUNTERPARTS.items() if isinstance(error, theirs))
            raise kind(f"{call.name}: {error}", place=call.place) from None
        kept = (leaf for position, leaf in enumerate(leaves(result)) if position not in skipped)
        for leaf in kept:
            # A kernel needs dense elements, and neither it nor the caller may see them change.
            array = np.asarray(leaf, order="C")
            is_own = array.flags.writeable and not any(np.may_share_memory(array, a) for a in arrays)
            arrays.append(array if is_own else array.copy())
        return arrays[len(operands) :]

    return run


def _protected(operand: Any) -> Any:
    """A read-only view. Some of SciPy refuses those for its coefficients, so a small array is copied."""
    if (view := np.asarray(operand).view()).nbytes <= _LARGEST_COPY:
        return view.copy()
    view.flags.writeable = False
    return view


def _maker(spelling: Any, count: int) -> _Maker:
    """What makes an argument from the `count` operands at each call."""
    if isinstance(spelling, list):
        items = [_maker(item, count) for item in spelling]
        return lambda operands: [make(operands) for make in items]
    if not isinstance(spelling, dict):
        return lambda operands: spelling
    match list(spelling.items()):
        case [("tuple", list(parts))]:
            make = _maker(parts, count)
            return lambda operands: tuple(make(operands))
        case [("dtype", str(name))]:
            dtype = DType[name].numpy
            return lambda operands: dtype
        case [(form, int(position))] if form in _FORMS and 0 <= position < count:
            return lambda operands: _FORMS[form](operands[position])
    raise ValueError(f"{spelling} is no argument")
