"""Calls that NumPy or SciPy makes each time that the program runs, as an `hlir.foreign`.

One call on sample arrays tells the structure and the dtypes of the results. A rule tells their shapes, so the
samples can be small. A function with no rule gets samples of the real shapes, which must then be fixed.
"""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.numpy_calls import function_named
from cinn_xdsl.base.quiet import ignoring_warnings
from cinn_xdsl.base.trees import leaves
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import Shape
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import StandIn, builder, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import OUTSIDE, adopted
from cinn_xdsl.frontends.tracer.library_names import shown
from cinn_xdsl.frontends.tracer.number import Number, from_extent
from cinn_xdsl.frontends.tracer.operands import as_array, element_type
from cinn_xdsl.frontends.tracer.proxies import TypeProxy

# A sample keeps an extent up to this one, since a function may ask for it, as for a pair of columns.
_SMALL = 4
# What the symbols stand for where a small sample fails, as when it is shorter than a filter.
_TRIAL_EXTENTS = 32, 1024
_LARGEST_TRIAL = 2**22


@dataclass(frozen=True)
class Data:
    """Marks an argument whose values decide no result's type, and so may differ from call to call."""

    value: Any


class _Withheld(Array):
    """One of several results, whose shape depends on values. It can only be ignored."""

    __slots__ = ("_message",)

    def __init__(self, message: str) -> None:
        object.__setattr__(self, "_message", message)

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return np.ndarray
        raise refusal(object.__getattribute__(self, "_message"), "compute it from the other results")


def run_in_numpy(
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    shapes: Callable[[], Sequence[Shape]] | None,
    *,
    reason: str = "it has no compiled form",
    withheld: Collection[int] = (),
) -> Any:
    """The results of a function. `shapes` gives theirs, and may give more. Those `withheld` have none."""
    function = function_named(name)
    assert function is not None, name
    args, kwargs = _map(partial(_settled, name), (list(args), dict(kwargs)))
    speller = _Speller(name)
    call: dict[str, Any] = {
        "args": speller.spell(args),
        "kwargs": {key: speller.spell(value) for key, value in kwargs.items()},
    }
    if all(current().evaluate(operand, may_guard=False) is not None for operand in speller.operands):
        return adopted(function(*_map(_real, args), **_map(_real, kwargs)))
    sample = _sample_result(function, args, kwargs, speller.operands, has_rule=shapes is not None)
    samples = leaves(sample)
    kept = [at for at, leaf in enumerate(samples) if at not in withheld and type(leaf) not in _PASSED]
    found = [np.shape(leaf) for leaf in samples] if shapes is None else shapes()
    types = []
    for at in kept:
        if (dtype := np.asarray(samples[at]).dtype).kind == "c":
            raise refusal(f"{shown(name)} gives complex numbers, which are not supported", OUTSIDE)
        if at >= len(found) or len(found[at]) != np.ndim(samples[at]):
            _refuse_arguments(name)
        types.append(hlir.TensorType.of(element_type(dtype), found[at]))
    if skipped := [at for at in range(len(samples)) if at not in kept]:
        call["skipped"] = skipped
    # A program may call `cholesky` only to learn whether it raises.
    op = hlir.ForeignOp(
        "numpy", name, speller.operands, types, reason=reason, call=_text(call), ordered=".linalg." in name
    )
    builder().insert(op)
    outputs, positions = dict(zip(kept, op.outputs)), iter(range(len(samples)))

    def result(leaf: Any) -> Any:
        if (at := next(positions)) in withheld:
            return _Withheld(f"the shape of result {at} of {shown(name)} depends on values")
        if type(leaf) in (int, float):
            return Number.of_data(type(leaf), outputs[at], f"the result of {shown(name)}")
        return Array(outputs[at], scalar=not isinstance(leaf, np.ndarray)) if at in outputs else leaf

    return _map(result, sample)


# A result of these types only repeats an argument, as the flag of `cho_factor` does.
_PASSED = bool, type(None)


def _refuse_arguments(name: str) -> NoReturn:
    raise refusal(f"{shown(name)} is not supported with these arguments", OUTSIDE)


def _map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same tuples, named tuples, lists and dicts, with `function` of each leaf."""
    if type(tree) is dict:
        return {key: _map(function, item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return getattr(type(tree), "_make", type(tree))([_map(function, item) for item in tree])
    return function(tree)


def _settled(name: str, leaf: Any) -> Any:
    """What is not data gets its real value."""
    if isinstance(leaf, Data):
        return Data(_map(lambda item: as_array(item) if _is_real_array(item) else item, leaf.value))
    if isinstance(leaf, Number):
        return leaf.pin()
    if isinstance(leaf, StandIn):
        if (concrete := leaf.concrete()) is None:
            message = f"the type of the result of {shown(name)} may depend on the values of this array"
            raise refusal(message, "pass a Python number, or list the argument in static=")
        return concrete
    return leaf.dtype if isinstance(leaf, TypeProxy) else leaf


def _real(leaf: Any) -> Any:
    if isinstance(leaf, Data):
        return _map(_real, leaf.value)
    return leaf.concrete() if isinstance(leaf, StandIn) else leaf


def _is_real_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and not isinstance(value, StandIn)


class _Speller:
    """Writes arguments as JSON, and gathers the operands that it refers to."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.operands: list[SSAValue] = []

    def spell(self, value: Any) -> Any:
        if isinstance(value, Data):
            return self.spell(value.value)
        if isinstance(value, StandIn | np.ndarray | np.generic):
            array = as_array(value)
            self.operands.append(array.value)
            form = "number" if isinstance(value, Number) else "scalar" if array.is_scalar else "array"
            return {form: len(self.operands) - 1}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, list | range):
            return [self.spell(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self.spell(item) for item in value]}
        if isinstance(value, type | np.dtype):
            return {"dtype": element_type(value).name}
        message = f"cannot pass a {type(value).__name__} to {shown(self._name)}, which runs in NumPy"
        raise refusal(message, OUTSIDE, CinnTypeError)


def _text(call: dict[str, Any]) -> str:
    """With single quotes, which need no escape in the IR."""
    text = json.dumps(call).replace("\\\\", "\\u005c").replace('\\"', "\\u0022").replace("'", "\\u0027")
    return text.replace('"', "'")


def _sample_result(
    function: Callable[..., Any], args: Any, kwargs: Any, operands: Sequence[SSAValue], *, has_rule: bool
) -> Any:
    """The function's result for the first samples that it takes. If it takes none, the error is real."""
    shapes = [hlir.type_of(operand).shape for operand in operands]
    for sizes in _sample_sizes(shapes) if has_rule else [_fixed_sizes(shapes)]:
        errors = []
        for fill in _FILLS:
            make = partial(_sample, sizes=sizes, fill=fill)
            try:
                with ignoring_warnings():
                    return function(*_map(make, args), **_map(make, kwargs))
            except (ArithmeticError, LookupError, RuntimeError, ValueError) as error:
                errors.append(error)
    raise errors[0]


def _fixed_sizes(shapes: Sequence[Shape]) -> dict[Expr, int]:
    return {extent: operator.index(from_extent(extent)) for shape in shapes for extent in shape}


def _sample_sizes(shapes: Sequence[Shape]) -> Iterator[dict[Expr, int]]:
    """First a small size for each distinct extent, and then ones that are like the real sizes."""
    extents = list(dict.fromkeys(extent for shape in shapes for extent in shape))
    kept = {e: e.const for e in extents if e.const is not None and e.const <= _SMALL}
    yield {extent: kept.get(extent, _SMALL + 1 + at) for at, extent in enumerate(extents)}
    symbols = {symbol for extent in extents for symbol in extent.symbols}
    for trial in _TRIAL_EXTENTS if symbols else _TRIAL_EXTENTS[:1]:
        sizes = {extent: max(extent.evaluate(dict.fromkeys(symbols, trial)), 0) for extent in extents}
        largest = max((math.prod(map(sizes.__getitem__, shape)) for shape in shapes), default=0)
        if trial == _TRIAL_EXTENTS[0] or largest <= _LARGEST_TRIAL:
            yield sizes


def _regular(shape: tuple[int, ...]) -> Any:
    """Identity matrices, or a vector that rises from above 0 to below 1."""
    if len(shape) > 1:
        return np.broadcast_to(np.eye(shape[-2], shape[-1]), shape)
    return np.linspace(0.25, 0.75, math.prod(shape)).reshape(shape)


def _dominant_first_row(shape: tuple[int, ...]) -> Any:
    """A positive definite matrix in the banded form that starts with its diagonal, or flipped, ends."""
    return np.ones(shape) if len(shape) < 2 else np.ones(shape) + 8 * np.eye(shape[-2], 1)


_FILLS: tuple[Callable[[tuple[int, ...]], Any], ...] = (
    _regular,
    np.ones,
    np.zeros,
    _dominant_first_row,
    lambda shape: np.flip(_dominant_first_row(shape)),
)


def _sample(leaf: Any, sizes: Mapping[Expr, int], fill: Callable[[tuple[int, ...]], Any]) -> Any:
    def of(item: Any) -> Any:
        if isinstance(item, Array):
            dtype: DType = item.type.dtype
            array = np.array(fill(tuple(sizes[extent] for extent in item.type.shape)), dtype.numpy)
            return array[()] if item.is_scalar else array
        return item.__class__(fill(())) if isinstance(item, Number) else item

    if isinstance(leaf, Data):
        return type(leaf.value)(fill(())) if type(leaf.value) in (int, float) else _map(of, leaf.value)
    return leaf
