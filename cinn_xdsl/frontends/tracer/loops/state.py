"""A loop's state: a nest of containers, and a slot for each array or number in it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnError, CinnTypeError
from cinn_xdsl.base.guards import same
from cinn_xdsl.base.recipe import PLAIN
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.tracer import strides
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.number import PYTHON_NUMBERS, Number
from cinn_xdsl.frontends.tracer.operands import as_array, element_type
from cinn_xdsl.frontends.tracer.undecided import Undecided

_KINDS = "biuf"


def is_container(value: Any) -> bool:
    return issubclass(type(value), tuple | list | dict)


def keys_of(container: Any) -> list[Any]:
    return list(container if isinstance(container, dict) else range(len(container)))


def is_number(value: Any) -> bool:
    """Whether it is one of Python's, or stands for one."""
    return type(value) in PYTHON_NUMBERS or type(value) is Number


def matched(first: Any, other: Any, name: str = "state") -> Iterator[tuple[str, Any, Any]]:
    """Each container and leaf of `first`, with its name and what `other` has in its place."""
    if is_container(first) or is_container(other):
        if type(first) is not type(other) or set(keys_of(first)) != set(keys_of(other)):
            message = f"the body changes `{name}` from {_described(first)} to {_described(other)}"
            raise refusal(message, "return a state with the structure of the first one", CinnTypeError)
        for key in keys_of(first):
            part = f".{first._fields[key]}" if hasattr(first, "_fields") else f"[{key!r}]"
            yield from matched(first[key], other[key], name + part)
    yield name, first, other


def rebuilt(first: Any, leaves: Iterator[Any]) -> Any:
    """New containers like those of `first`."""
    if not is_container(first):
        return next(leaves)
    items = [rebuilt(first[key], leaves) for key in keys_of(first)]
    if isinstance(first, dict):
        (new := copy.copy(first)).update(zip(first, items))
        return new
    return getattr(type(first), "_make", type(first))(items)


def _described(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    if is_container(value):
        return f"a {type(value).__name__} of {len(value)}"
    if type(value) is Array:
        return f"{value.dtype} with shape {describe(value.type.shape)}"
    return repr(value) if isinstance(value, PLAIN) and not is_number(value) else value.__class__.__name__


def as_leaf(value: Any) -> Any:
    if type(value) is Undecided:
        # Of `max(0.0, x[i])`. Here too a Python number takes the dtype that it meets.
        return value.merged(element_type(np.result_type(value.numpy.dtype, value.python.__class__(0))))
    return as_array(value) if isinstance(value, np.ndarray | np.generic) else value


class Slot:
    """It `stays` while the body hands it on as it is. Then the body has the first value itself, uncarried."""

    def __init__(self, name: str, first: Any) -> None:
        self.name, self.first = name, as_leaf(first)
        self.stays = not is_number(first)
        self.kind: type | None = first.__class__ if is_number(first) else None
        """Set while it is a Python number."""
        if self.is_numeric:
            array = as_array(self.first)
            self._initial, self.type, self.layout = array.value, array.type, array.layout
            self._is_scalar = array.is_scalar
        self._has_moved = False

    @property
    def is_numeric(self) -> bool:
        return type(self.first) is Array or is_number(self.first)

    def initial(self) -> SSAValue:
        return builder().cast(self._initial, self.type.dtype)

    def stand_in(self, value: SSAValue, like: Any = None) -> Array | Number:
        if self.kind is not None:
            return Number.of_data(self.kind, value, self.name)
        array = Array(value, scalar=like.is_scalar if type(like) is Array else self._is_scalar)
        array.lay_out(self.layout)
        return array

    def learn(self, given: Any, result: Any) -> bool:
        """Take in what the body made of `given`. Returns whether it must be traced again."""
        is_array = type(result) is type(given) is Array
        if result is given or (is_array and result.is_view(given)):
            is_news = not self.stays and not self._has_moved
            self.stays |= is_news
            return is_news
        if not self.is_numeric or not (type(result) is Array or is_number(result)):
            if isinstance(given, PLAIN) and same(given, result):
                return False
            message = f"cannot carry `{self.name}` from {_described(given)} to {_described(result)}"
            raise refusal(message, "carry arrays and numbers, in tuples, lists or dicts", CinnTypeError)
        is_news, self.stays, self._has_moved = self.stays, False, True
        if is_number(self.first):
            return self._promote(result) or is_news
        if type(result) is Array and self.layout.strides is not None:
            inputs = self.layout.inputs | result.layout.inputs
            agrees = result.layout.strides == self.layout.strides
            old, self.layout = self.layout, self.layout._replace(inputs=inputs) if agrees else strides.UNKNOWN
            is_news |= old != self.layout
        return is_news

    def _promote(self, result: Array | Number) -> bool:
        """A Python number starts as what the body makes of it, if that is no narrower a kind of number."""
        kind = result.__class__ if is_number(result) else None
        new, old = as_array(result).type, self.type
        if new.rank or (kind, new) == (self.kind, old):
            return False
        if self.kind is None:
            fits = kind is None and np.can_cast(old.dtype.numpy, new.dtype.numpy)
        else:
            fits = _KINDS.index(new.dtype.kind) >= _KINDS.index(old.dtype.kind)
        if fits:
            self.kind, self.type, self._initial = kind, new, as_array(self.first, new.dtype.numpy).value
        return fits

    def next_value(self, given: Any, result: Any) -> SSAValue:
        array = as_array(result)
        if array.type.dtype is not self.type.dtype or is_number(result) != is_number(given):
            raise self._changes(
                given, result, "convert the first value or the new one, as with np.float32(x)"
            )
        if array.type.rank != self.type.rank or any(
            (old - new).const for old, new in zip(self.type.shape, array.type.shape)
        ):
            raise self._changes(
                given, result, "start from an array of the final shape, such as np.zeros(shape)"
            )
        message = f"the body changes the shape of `{self.name}`"
        return builder().conform(array.value, self.type.shape, message)

    def _changes(self, given: Any, result: Any, hint: str) -> CinnError:
        message = f"the body changes `{self.name}` from {_described(given)} to {_described(result)}"
        return refusal(message, hint, CinnTypeError)
