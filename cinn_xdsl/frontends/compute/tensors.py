"""Placeholders, computed tensors and reduce axes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.compute import nodes
from cinn_xdsl.frontends.compute.nodes import (
    Array,
    Assumption,
    Check,
    Index,
    Load,
    Node,
    Stage,
    Variable,
    here,
    shown,
)
from cinn_xdsl.frontends.compute.values import (
    Value,
    ValueLike,
    as_condition,
    as_index,
    as_value,
    call,
    element_type,
)

Extent: TypeAlias = "int | np.integer[Any] | str | Value"
Shape: TypeAlias = "Iterable[Extent] | Extent"
Formula: TypeAlias = Callable[..., ValueLike]

_IN_FORMULA = ContextVar("in_formula", default=False)


@dataclass(frozen=True)
class Checked:
    """An index that is checked when the kernel runs."""

    value: Value


class Tensor:
    """An input or a computed stage. Index it to read one element."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = array

    @property
    def name(self) -> str:
        return self._array.name

    @property
    def shape(self) -> tuple[Any, ...]:
        """Each extent is an integer, or a value if it is symbolic."""
        return tuple(Value(Index(e)) if e.const is None else e.const for e in self._array.shape)

    @property
    def ndim(self) -> int:
        return len(self._array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype.numpy

    def __getitem__(self, index: Any) -> Value:
        positions = index if isinstance(index, tuple) else (index,)
        if isinstance(index, list):
            message = f"an index of {self.name} cannot be a list"
            raise CinnIndexError(message, place=here(), hint=f"write {self.name}[tuple(index)]")
        if len(positions) != self.ndim:
            raise CinnIndexError(
                f"{self.name} is {self._array}, so it takes an index of {counted(self.ndim, 'position')}, "
                f"not {len(positions)}",
                place=here(),
            )
        return Value(Load(self._array, [self._position(axis, each) for axis, each in enumerate(positions)]))

    def _position(self, axis: int, position: Any) -> Node:
        if (index := as_index(position)) is not None:
            return index
        value = position.value if isinstance(position, Checked) else position
        if not isinstance(value, Value) or value._node.dtype.kind not in "iu":
            is_value = isinstance(value, Value)
            raise CinnIndexError(
                f"an index of {self.name} must be an integer, not {value!r}",
                place=here(),
                hint="divide with //, or convert with .astype" if is_value else "a formula reads one element",
            )
        value, extent = value.astype(np.int64), self.shape[axis]
        if not isinstance(position, Checked):
            return value._node
        value = call(np.where, value < 0, value + extent, value)
        message = f"an index is out of bounds for axis {axis} of {self.name}, which is {self._array}"
        return Check(value._node, ((value >= 0) & (value < extent))._node, "IndexError", message)

    def _refuse_whole(self, *_: object, **__: object) -> NoReturn:
        as_value(self)
        raise AssertionError

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        hint = "define another with lang.compute"
        raise CinnTypeError(f"cannot write to the tensor {self.name}", place=here(), hint=hint)

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = __neg__ = _refuse_whole
    __truediv__ = __rtruediv__ = __pow__ = __lt__ = __le__ = __gt__ = __ge__ = __call__ = _refuse_whole
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __rpow__ = __abs__ = __invert__ = _refuse_whole
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __iter__ = __array__ = _refuse_whole

    def __eq__(self, other: object) -> bool:
        """Python's own answer to `A == 0` is False, which a formula would take for the comparison's."""
        if _IN_FORMULA.get() and isinstance(other, Tensor | Value | int | float | np.generic):
            as_value(self)
        return self is other

    def __bool__(self) -> bool:
        if _IN_FORMULA.get():
            as_value(self)
        return True

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<tensor {self.name}: {self._array}>"


def placeholder(name: str, shape: Shape, dtype: Any = np.float32) -> Tensor:
    """An input. A string in `shape` is a symbolic extent, which each call may choose."""
    extents = tuple(extent.expr for extent in _shape(_checked_name(name), shape))
    return Tensor(Array(next(nodes.SERIALS), name, element_type(dtype), extents, here()))


def reduce_axis(name: str, start: Extent, stop: Extent | None = None) -> Value:
    """An index to reduce over, which runs as `range(start, stop)` does, or from 0 up to a lone bound.

    The bounds may use sizes, the indices of the formula that makes it, and other reduce axes.
    """
    what = f"a bound of the reduce axis {_checked_name(name)}"
    if isinstance(start, tuple | range):
        hint = f"give the bounds one by one, as in lang.reduce_axis({name!r}, 0, 8)"
        raise CinnTypeError(f"{what} cannot be a {type(start).__name__}", place=here(), hint=hint)
    low, high = (_extent(what, bound) for bound in ((0, start) if stop is None else (start, stop)))
    if stop is None and (high.expr.const or 0) < 0:
        raise CinnValueError(f"the reduce axis {name} has the negative extent {high.expr}", place=here())
    axis = Variable(name, low.expr, high.expr, (*low.operands, *high.operands), reduces=True)
    return Value(Index(Expr.of(axis)))


def compute(
    name: str,
    shape: Shape,
    formula: Formula,
    *,
    where: Formula | None = None,
    otherwise: Formula | ValueLike = 0,
) -> Tensor:
    """The tensor whose element at `i, j` is `formula(i, j)`. Its loops take the parameters' names.

    With `where`, that holds at the points where `where(i, j)` is true, and the other elements are
    `otherwise`, which may be a formula too.
    """
    extents = _shape(_checked_name(name), shape)
    labels = _parameters(name, "formula", formula, len(extents))
    # The shape has a value even if the stage has no elements.
    needs = [
        [Assumption(need.condition, need.message) for need in extent.operands if isinstance(need, Assumption)]
        for extent in extents
    ]
    axes = [Variable(label, ZERO, extent.expr, need) for label, extent, need in zip(labels, extents, needs)]

    def run(role: str, function: Formula) -> Value:
        _parameters(name, role, function, len(axes))
        token = _IN_FORMULA.set(True)
        try:
            return as_value(function(*(Value(Index(Expr.of(axis))) for axis in axes)))
        finally:
            _IN_FORMULA.reset(token)

    value = run("formula", formula)
    if where is not None:
        inside = Value(as_condition(run("`where`", where), f"`where` of {name}"))
        outside = run("`otherwise`", otherwise) if callable(otherwise) else otherwise
        value = call(np.where, inside, value, outside)
    if strays := value._node.free - set(axes):
        _refuse_stray(name, max(strays))
    stage = Stage(axes, value._node, where is not None)
    sizes = tuple(extent.expr for extent in extents)
    return Tensor(Array(next(nodes.SERIALS), name, value._node.dtype, sizes, here(), stage))


def checked(index: ValueLike) -> Checked:
    """An index that is checked when the kernel runs, as in `A[lang.checked(ids[i])]`.

    As in NumPy, a negative one counts from the end, and one out of range makes the call raise IndexError.
    """
    return Checked(as_value(index))


def _refuse_stray(name: str, variable: Variable) -> NoReturn:
    if variable.reduces:
        message = f"{name} uses the reduce axis {variable.label} outside any reduction over it"
        hint = f"reduce over it, as in lang.sum(..., {variable.label})"
    else:
        message = f"{name} uses the index {variable.label} of another stage"
        hint = "make each value, and each reduce axis whose bounds use an index, in the formula that needs it"
    raise CinnValueError(message, place=here(), hint=hint)


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise CinnTypeError(f"the first argument is a name, such as 'A', not {name!r}", place=here())
    if not (name.isascii() and name.isidentifier()):
        raise CinnValueError(f"a name must be an ASCII identifier, such as 'A', not {name!r}", place=here())
    return name


def _extent(what: str, extent: Any) -> Index:
    if isinstance(extent, str):
        if not (extent.isascii() and extent.isidentifier()):
            raise CinnValueError(
                f"a symbolic extent must be an ASCII identifier, such as 'n', not {extent!r}",
                place=here(),
                hint="for arithmetic, take it from a tensor, as in A.shape[0] - 1",
            )
        return Index(Expr.of(str(extent)))
    if (index := as_index(extent)) is None:
        is_data = isinstance(extent, Value) and extent._node.dtype is not DType.f64
        raise CinnTypeError(
            f"{what} must be an integer, the name of a symbol, or arithmetic on those, not {extent!r}",
            place=here(),
            hint="it cannot depend on data: cover every case, and reduce with where=" if is_data else None,
        )
    return index


def _shape(name: str, shape: Any) -> list[Index]:
    listed = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]
    extents = [_extent(f"an extent of {name}", extent) for extent in listed]
    limits.RANK.check(len(extents), here())
    for extent in extents:
        if extent.free or (extent.expr.const or 0) < 0:
            fault = "uses an index" if extent.free else "is negative"
            raise CinnValueError(f"the extent {shown(extent.expr)} of {name} {fault}", place=here())
    return extents


def _parameters(name: str, role: str, formula: Any, rank: int) -> Sequence[str]:
    """A name for each index that `formula` is given."""
    if not callable(formula) or isinstance(formula, Tensor):
        message = f"the {role} of {name} must be a function of its indices, not {formula!r}"
        raise CinnTypeError(message, place=here(), hint="write it as `lambda i, j: ...`")
    try:
        bound = inspect.signature(formula).bind(*range(rank)).arguments
    except TypeError:
        raise CinnTypeError(
            f"{name} has rank {rank}, so its {role} must take {counted(rank, 'argument')}, "
            f"not {inspect.signature(formula)}",
            place=here(),
        ) from None
    except ValueError:
        bound = {"i": tuple(range(rank))}
    labels: list[str] = []
    for label, given in bound.items():
        stem = label if label.isascii() else "i"
        labels += [f"{stem}{n}" for n in range(len(given))] if isinstance(given, tuple) else [stem]
    return labels
