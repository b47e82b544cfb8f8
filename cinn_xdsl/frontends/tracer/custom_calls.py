"""Records a call of a registered kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.recipe import REGISTRY
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.custom import registry
from cinn_xdsl.frontends.custom.kernels import Call, Kernel, OpaqueKernel
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import current
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.operands import as_array


def custom_call(
    name: str, operands: Sequence[Any], layout: str | None, attributes: Mapping[str, Any]
) -> Array | tuple[Array, ...]:
    """Calls by name. A trace is for any target, so the types are those of whichever kernel can tell."""
    trace = current()
    builder, recipe = trace.locate(), trace.recipe
    inputs = [as_array(operand).value for operand in operands]
    # Which kernel serves a call may depend on its sizes.
    trace.symbols.fix(symbol for value in inputs for n in hlir.type_of(value).shape for symbol in n.symbols)
    fixed = {key: _fixed(value, f"the attribute {key} of `{name}`") for key, value in attributes.items()}
    call = Call(name, tuple(map(hlir.type_of, inputs)), layout, fixed)
    known = map(recipe.constant, (registry.KERNELS, name, registry.KERNELS.get(name)))
    recipe.guard(f"another kernel `{name}` is registered", "{0}[{1}] is {2}", *known, types=REGISTRY)
    if not (kernels := registry.serving(call)):
        raise registry.no_match(call, None)
    types = min(kernels, key=_guesses).result_types(call)
    builder.insert(op := hlir.CustomCallOp(name, inputs, types, layout, fixed))
    results = tuple(map(Array, op.outputs))
    return results[0] if len(results) == 1 else results


def _guesses(kernel: Kernel) -> bool:
    return isinstance(kernel, OpaqueKernel) and kernel.results is None


def _fixed(value: Any, what: str) -> Any:
    """The plain value. The trace is specialised on it."""
    if type(value) is Number:
        value = value.pin()
    elif type(value) is Array and value.is_scalar and (scalar := value.concrete()) is not None:
        value = scalar
    if isinstance(value, tuple | list):
        return tuple(_fixed(item, what) for item in value)
    if issubclass(type(value), np.generic):
        value = value.item()
    if type(value) not in (bool, int, float, str) or (type(value) is int and not -(2**63) <= value < 2**63):
        raise CinnTypeError(
            f"{what} must be a bool, a 64-bit number, a string or a list of those, "
            f"not {'an array' if isinstance(value, np.ndarray) else repr(value)}",
            hint="pass arrays by position",
        )
    return value
