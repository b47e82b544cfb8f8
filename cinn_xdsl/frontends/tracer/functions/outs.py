"""The `out` of every function but the ufuncs that we compile, which choose their dtypes by it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import Route, name_of, stand_ins, takes_any_keyword, version_of
from cinn_xdsl.frontends.tracer.operands import as_array, as_value

# Without a `dtype`, these accumulate in one that holds the output's too.
_ACCUMULATING = {"sum", "prod", "cumsum", "cumprod", "mean", "reduce", "accumulate", "nansum", "trace"}
# These may read what they have already written.
_PIECE_BY_PIECE = {np.concatenate, np.stack}


def with_out(route: Route, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Make the call without `out`, and write its result there."""
    ours = version_of(function)
    names = _positional(function if ours is None or takes_any_keyword(ours) else ours)
    is_positional = "out" in names[: len(args)]
    out = args[names.index("out")] if is_positional else kwargs.get("out")
    if out is None or (ours is not None and _takes_out_itself(function)):
        return route(function, args, kwargs)
    outs = [None if each is None else destination(each) for each in (out if type(out) is tuple else [out])]
    kwargs = {name: value for name, value in kwargs.items() if name != "out"}
    if is_positional:
        args, kwargs = _with(names, args, kwargs, "out", None)
    read = {each.memory for each in stand_ins((args, kwargs)) if isinstance(each, Array)}
    if function in _PIECE_BY_PIECE and any(out is not None and out.memory in read for out in outs):
        message = f"the `out` of {name_of(function)} is a view of the same array as an operand"
        raise refusal(message, "assign the result instead: `out[...] = result`")
    result = route(function, args, kwargs)
    if len(outs) > 1:
        return tuple(each if to is None else _delivered(function, each, to) for each, to in zip(result, outs))
    if outs[0] is None:
        return result
    has_dtype = (dict(zip(names, args)) | kwargs).get("dtype") is not None
    if function.__name__ in _ACCUMULATING and not has_dtype and outs[0].dtype != result.dtype:
        result = route(function, *_with(names, args, kwargs, "dtype", np.result_type(result, outs[0])))
    return _delivered(function, result, outs[0])


def _takes_out_itself(function: Callable[..., Any]) -> bool:
    return isinstance(function, np.ufunc) or function.__name__ in ("__pow__", "outer")


@lru_cache(maxsize=1024)
def _positional(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))


def _with(names: tuple[str, ...], args: Any, kwargs: Any, name: str, value: Any) -> tuple[Any, Any]:
    if name not in names[: len(args)]:
        return args, kwargs | {name: value}
    return (*args[: names.index(name)], value, *args[names.index(name) + 1 :]), kwargs


def destination(given: Any) -> Array:
    if not isinstance(given, np.ndarray):
        raise CinnTypeError(f"can only write to an array, not to a {given.__class__.__name__}")
    array = as_array(given)
    array.expect_writable()
    return array


def _delivered(function: Callable[..., Any], result: Any, out: Array) -> Array:
    b, result = builder(), as_array(result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        message = f"{name_of(function)} gives {result.dtype}, and its `out` of {out.dtype} is not supported"
        raise refusal(message, "assign the result instead: `out[...] = result`", CinnTypeError)
    value, shape = as_value(result, out.type.dtype), out.type.shape
    message = f"the result has the shape {describe(shape_of(value))}, but `out` has {describe(shape)}"
    stretches = isinstance(function, np.ufunc) or function.__name__ == "clip"
    out.write(b.broadcast(value, shape) if stretches else b.conform(value, shape, message))
    return out
