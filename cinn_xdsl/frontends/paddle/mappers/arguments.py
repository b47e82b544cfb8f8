"""Turns a node into a call of a Python function, whose signature says all that the mapper handles.

Operands fill the parameters in order, and attributes fill the rest by name. So one function serves an op
whose axis is an operand in one version of Paddle, and an attribute in another.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from keyword import iskeyword
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.frontends.builder import dtype_of, shape_of, splat_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported, register_op_mapper
from cinn_xdsl.frontends.importer.errors import printable, quoted
from cinn_xdsl.frontends.paddle.program import dtype_named

Ints: TypeAlias = "SSAValue | int | Sequence[SSAValue | int]"
"""Integers, from an attribute, a tensor, or a list of tensors with one each."""
Scalar: TypeAlias = "SSAValue | float"

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., Any])

MAPPED: dict[str, Callable[..., Any]] = {}
"""The function of each op. Its module is the op's family in the docs."""

# These choose a device or a library, or serve training, shape inference or debugging.
_BOOKKEEPING = {
    *("op_role", "op_role_var", "op_namescope", "op_callstack", "op_device", "name", "stop_gradient"),
    *("persistable", "place", "place_type", "force_cpu", "use_cudnn", "use_mkldnn", "use_onednn", "is_test"),
    *("mkldnn_data_type", "onednn_data_type", "exhaustive_search", "workspace_size_MB", "use_addto"),
    *("with_quant_attr", "use_quantizer", "out_threshold", "infer_flags", "in_dtype", "momentum", "seed"),
    *("fix_seed", "sparse", "is_sparse", "is_distributed", "remote_prefetch", "trainer_id", "grad_inplace"),
}
# Older files spell out the fusions and the quantisation that are turned off.
_NEUTRAL: dict[str, Any] = {
    **dict.fromkeys(("Scale_x", "Scale_y", "Scale_in", "Scale_in_eltwise", "Scale_out"), 1),
    **{"Scale_weights": [1], "head_number": 1, "fuse_brelu_threshold": 6, "force_fp32_output": False},
    **dict.fromkeys(("x_data_format", "y_data_format", "act"), ""),
    **{name: [] for name in ("epmap", "height_sections", "table_names")},
}


def maps(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names:
            MAPPED[name] = function
            register_op_mapper("paddle", name)(partial(_call, function))
        return function

    return register


def maps_each(table: Mapping[str, Any]) -> Callable[[_Function], _Function]:
    """The function's first argument is the op's entry in the table."""

    def register(function: _Function) -> _Function:
        for name, entry in table.items():
            maps(name)(partial(function, entry))
        return function

    return register


@cache
def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())[1:]


def _call(function: Callable[..., Any], b: ModelBuilder, node: MappedNode) -> Any:
    parameters = _parameters(function)
    places = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if any(operand is not None for operand in node.inputs[len(places) :]):
        raise Unsupported(f"only {len(places)} of its {len(node.inputs)} operands are handled")
    known, arguments = {p.name for p in parameters}, {}
    for name, value in node.attributes.items():
        if (spelled := name + "_" * iskeyword(name)) in known:
            arguments[spelled] = value
        elif not _has_no_effect(name, value):
            raise Unsupported(f"it has {printable(name)} = {printable(repr(value))}, which is not handled")
    arguments |= {name: operand for name, operand in zip(places, node.inputs) if operand is not None}
    if missing := [p.name for p in parameters if p.default is p.empty and p.name not in arguments]:
        raise CinnValueError(f"it lacks {quoted(missing[0])}")
    return function(b, **arguments)


def _has_no_effect(name: str, value: Any) -> bool:
    if name in _NEUTRAL:
        return bool(value == _NEUTRAL[name])
    return name in _BOOKKEEPING or (name.startswith("fuse") and not value)


def chosen(name: str, value: Any, choices: Mapping[Any, _T]) -> _T:
    """What the value of the attribute `name` stands for."""
    if value not in choices:
        raise Unsupported(
            f"{name} is {printable(repr(value))}, and not one of {', '.join(map(str, choices))}"
        )
    return choices[value]


def extents(b: ModelBuilder, given: Ints) -> list[Expr]:
    if isinstance(given, str):
        raise CinnValueError(f"it has the text {quoted(given)} where it needs integers")
    if isinstance(given, Sequence):
        return [extent for item in given for extent in extents(b, item)]
    return b.extents(given) if isinstance(given, SSAValue) else [Expr.of(given)]


def ints(b: ModelBuilder, given: Ints) -> list[int]:
    return [b.number(each) for each in extents(b, given)]


def extent(b: ModelBuilder, given: Ints) -> Expr:
    if len(found := extents(b, given)) != 1:
        raise CinnValueError(f"it needs one integer where it has {len(found)}")
    return found[0]


def integer(b: ModelBuilder, given: Ints) -> int:
    return b.number(extent(b, given))


def number(b: ModelBuilder, given: Scalar) -> float:
    """A number that must be known while compiling."""
    found: float = b.known(given).item() if isinstance(given, SSAValue) else given
    return found


def literal(b: ModelBuilder, values: Any, dtype: DType) -> SSAValue:
    """Numbers from an attribute, converted as a cast would."""
    array = np.asarray(values)
    return b.folded(b.cast(b.constant(array, DType.of(array.dtype)), dtype))


def scalar(b: ModelBuilder, given: Scalar, dtype: DType) -> SSAValue:
    """A value of rank 0."""
    if not isinstance(given, SSAValue):
        return literal(b, given, dtype)
    if (splat := splat_of(given)) is not None and all(n == 1 for n in shape_of(given)):
        return literal(b, splat, dtype)
    return b.cast(b.reshape(given, []), dtype)


def dtype_or(name: str | None, like: SSAValue) -> DType:
    return dtype_of(like) if name is None or name.startswith("Undefined") else dtype_named(name)


_CHANNELS = dict.fromkeys(("NCHW", "NCDHW", "NCL", "NCW", "NC", "AnyLayout"), 1) | dict.fromkeys(
    ("NHWC", "NDHWC", "NLC", "NWC"), -1
)


def channel_axis(data_format: str) -> int:
    return chosen("data_format", data_format, _CHANNELS)
