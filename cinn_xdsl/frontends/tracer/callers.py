"""The caller's arrays: which of them the function writes, and which share memory.

A trace takes its inputs to be apart. If one that is written overlaps another, a second trace has one input
for all the memory that they span, and each of them is a view of it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.guards import kind_of_layout
from cinn_xdsl.base.overlap import overlap
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.tracer import strides
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import Trace, builder, refusal
from cinn_xdsl.frontends.tracer.strides import Layout


class _Placement(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    writable: bool


def _placement(array: NDArray[Any], origin: NDArray[Any] | None = None) -> _Placement:
    address = array.ctypes.data - (0 if origin is None else origin.ctypes.data)
    return _Placement(address, array.shape, array.strides, array.dtype, array.flags.writeable)


class SharesMemory(BaseException):
    """Ends a trace in which a written input overlaps another."""

    def __init__(self, groups: list[list[NDArray[Any]]]) -> None:
        self.groups = groups


class CallersArrays:
    """`groups` are those that an earlier trace of this call found to share memory."""

    def __init__(self, trace: Trace, groups: Sequence[Sequence[NDArray[Any]]] = ()) -> None:
        self._trace, self._recipe, self._groups = trace, trace.recipe, groups
        self._group_of = {_placement(array): at for at, group in enumerate(groups) for array in group}
        self._shared: dict[int, tuple[NDArray[Any], str, Array]] = {}
        """For a group: its first array, the source of that, and the memory of them all."""
        self._examples: dict[SSAValue, NDArray[Any]] = {}

    def stand_in(
        self, array: Any, source: str, name: str, add_input: Callable[[Any, str], SSAValue]
    ) -> Array:
        """`add_input` makes an input for an array and its source."""
        if not self._groups or (number := self._group_of.get(_placement(array))) is None:
            return self._own(array, add_input(array, source), name)
        recipe, group = self._recipe, self._groups[number]
        is_alike = len(set(map(_placement, group))) == 1
        if number not in self._shared:
            low, high = (end(byte_bounds(each)[at] for each in group) for at, end in enumerate((min, max)))
            spanned = partial(_spanned, low - array.ctypes.data, (high - low) // array.itemsize)
            whole, at = (array, source) if is_alike else (spanned(array), self._derived(spanned, source))
            self._shared[number] = array, source, self._own(whole, add_input(whole, at), name)
        first, first_source, memory = self._shared[number]
        recipe.guard(
            f"`{name}` no longer shares memory with other arrays as it did",
            "{}({}, {}) == {}",
            *(recipe.constant(_placement), source, first_source, recipe.constant(_placement(array, first))),
        )
        if is_alike:
            return memory
        assert memory.memory.input is not None
        start = _placement(array, self._examples[memory.memory.input]).address
        if array.dtype != first.dtype or any(size % array.itemsize for size in (start, *array.strides)):
            raise _unsupported(name, "has elements of another dtype there")
        steps = [stride // array.itemsize for stride in array.strides]
        view = memory.viewed(partial(_strided, name, start // array.itemsize, array.shape, steps))
        view.lay_out(Layout(tuple(steps)))
        return _limited(view, array, name)

    def _derived(self, function: Callable[..., Any], source: str) -> str:
        return self._recipe.derive("{}({})", self._recipe.constant(function), source)

    def _own(self, array: Any, input: SSAValue, name: str) -> Array:
        self._examples[input] = array
        shape, steps = shape_of(input), None
        if array.flags.c_contiguous or array.flags.f_contiguous:
            steps = strides.dense(shape, range(array.ndim)[:: 1 if array.flags.c_contiguous else -1])
        elif tuple(extent.const for extent in shape) == array.shape:
            is_whole = not any(stride % array.itemsize for stride in array.strides)
            steps = tuple(stride // array.itemsize for stride in array.strides) if is_whole else None
        layout = Layout(steps, frozenset([input]))
        return _limited(Array.of_caller(input, layout), array, name)

    def written(self, results: Collection[SSAValue]) -> dict[SSAValue, SSAValue]:
        """The last version of each input that is written."""
        trace, recipe = self._trace, self._recipe
        for input in (input for input in trace.inputs if input in trace.relied_on):
            source, layout = trace.inputs[input].source, kind_of_layout(self._examples.get(input))
            failure = f"`{trace.inputs[input].name}` has other strides, which decide what a write reaches"
            recipe.guard(failure, "{} == {}", self._derived(kind_of_layout, source), recipe.constant(layout))
        arrays = [
            input
            for input in self._examples
            if not trace.inputs[input].hidden or input.first_use or input in results or input in trace.written
        ]
        groups = {input: [input] for input in arrays}
        for written in (input for input in arrays if input in trace.written):
            own = trace.inputs[written]
            for other in (input for input in arrays if input is not written):
                if overlap(self._examples[written], self._examples[other]):
                    _join(groups, written, other)
            others = [trace.inputs[input].source for input in arrays if input is not written]
            # The native entry finds an overlap itself.
            recipe.guard(
                f"`{own.name}` is written, and now shares memory with another array",
                "not any({}({}, other) for other in [" + ", ".join(["{}"] * len(others)) + "])",
                *(recipe.constant(overlap), own.source, *others),
                types=own.source,
            )
        if shared := [group for input, group in groups.items() if len(group) > 1 and group[0] is input]:
            if self._groups:
                raise _unsupported(trace.inputs[shared[0][0]].name, "lies between its elements")
            raise SharesMemory([self._with_neighbours(group) for group in shared])
        return {input: read() for input, read in trace.written.items()}

    def _with_neighbours(self, group: Sequence[SSAValue]) -> list[NDArray[Any]]:
        """An array in the gaps of the others overlaps the memory that they span."""
        arrays = {input: self._examples[input] for input in group}
        while more := {
            input: array
            for input, array in self._examples.items()
            if input not in arrays and any(np.may_share_memory(array, each) for each in arrays.values())
        }:
            arrays |= more
        return list(arrays.values())


def _join(groups: dict[SSAValue, list[SSAValue]], one: SSAValue, other: SSAValue) -> None:
    if groups[one] is not groups[other]:
        joined = groups[one] + groups[other]
        groups.update(dict.fromkeys(joined, joined))


def _limited(stand_in: Array, array: NDArray[Any], name: str) -> Array:
    stand_in.memory.is_swapped = not array.dtype.isnative
    if not array.flags.writeable:
        stand_in.forbid_writes()
    elif any(stride == 0 and extent > 1 for stride, extent in zip(array.strides, array.shape)) and array.size:
        stand_in.memory.owner = f"`{name}`, whose elements share memory with each other"
    return stand_in


def _unsupported(name: str, how: str) -> CinnError:
    message = f"`{name}` shares memory with an array that the function writes, and {how}"
    return refusal(message, "pass a copy of one of them")


def _spanned(offset: int, count: int, array: NDArray[Any]) -> NDArray[Any]:
    """The memory around an array. Guards check that the others which span it are there."""
    interface = {"version": 3, "shape": (count,), "typestr": array.dtype.str}
    interface["data"] = (array.ctypes.data + offset, False)
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=array)).view(array.dtype)


def _strided(name: str, start: int, shape: Sequence[int], steps: Sequence[int], flat: SSAValue) -> SSAValue:
    """The elements at `start + index * steps`. From the longest on, each step cuts the last axis up."""
    b = builder()
    moving = [axis for axis, step in enumerate(steps) if step and shape[axis] > 1]
    order = sorted(moving, key=lambda axis: -abs(steps[axis]))
    reaches = [(shape[axis] - 1) * abs(steps[axis]) for axis in order]
    start -= sum(reach for axis, reach in zip(order, reaches) if steps[axis] < 0)
    value = b.slice(flat, 0, start, start + sum(reaches) + 1)
    for done, axis in enumerate(order):
        step, row = abs(steps[axis]), sum(reaches[done + 1 :]) + 1
        if row > step:
            raise _unsupported(name, "its own elements overlap")
        value = b.pad(value, [0] * (done + 1), [*[0] * done, step - row])
        value = b.slice(b.reshape(value, [*shape_of(value)[:done], shape[axis], step]), -1, 0, row)
    value = b.transpose(b.squeeze(value, -1), [order.index(axis) for axis in moving])
    value = b.reshape(value, [extent if axis in moving else 1 for axis, extent in enumerate(shape)])
    return b.broadcast(b.flip(value, [axis for axis in moving if steps[axis] < 0]), shape)
