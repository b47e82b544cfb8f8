"""A program that is several steps with Python between them: compiled subgraphs, and foreign ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from cinn_xdsl.base.errors import CinnError, CinnIndexError, CinnValueError, Failure, Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.runtime import arguments
from cinn_xdsl.runtime.signature import Parameter, Signature

Symbols: TypeAlias = dict[str, int]
Action: TypeAlias = Callable[[list[Any], Symbols], Sequence[Any]]
"""Gives a step's results for its operands. It may add to the symbols."""

_REMEMBERED_SHAPES = 128


@dataclass(frozen=True)
class Step:
    """It reads and writes numbered slots. The program's inputs are in the first ones."""

    action: Action
    reads: Sequence[int]
    writes: Sequence[int]


class Routine:
    """Steps that run in turn. A value is dropped after its last use."""

    def __init__(self, steps: Sequence[Step], returned: Sequence[int]) -> None:
        last_use = {slot: at for at, step in enumerate(steps) for slot in (*step.writes, *step.reads)}
        dropped: list[list[int]] = [[] for _ in steps]
        for slot in last_use.keys() - set(returned):
            dropped[last_use[slot]].append(slot)
        self._steps = [(step.action, step.reads, step.writes, slots) for step, slots in zip(steps, dropped)]
        self._returned = returned

    def run(
        self, inputs: Sequence[Any], symbols: Symbols, watch: Callable[[int, list[Any]], None] | None = None
    ) -> list[Any]:
        """The results for checked inputs. `watch` gets the number and operands of each step that has run."""
        values = dict(enumerate(inputs))
        for number, (action, reads, writes, dropped) in enumerate(self._steps):
            operands = [values[slot] for slot in reads]
            values.update(zip(writes, action(operands, symbols)))
            if watch is not None:
                watch(number, operands)
            for slot in dropped:
                del values[slot]
        return [values[slot] for slot in self._returned]


class HostedPlan:
    """Called like an `Executable`, from any number of threads."""

    def __init__(self, signature: Signature, routine: Routine, device: str | None) -> None:
        """`device` is the target, if that is a GPU's."""
        self.signature, self.run, self._device = signature, routine.run, device
        self._tensors = [at for at, parameter in enumerate(signature.inputs) if not parameter.is_opaque]
        self._typed = replace(signature, inputs=tuple(signature.inputs[at] for at in self._tensors))

    def __call__(self, *inputs: object) -> Any:
        values, symbols = self.checked(inputs)
        results = self.run(values, symbols)
        if self._device is not None:
            from cinn_xdsl.runtime.cuda.returning import where_inputs_are

            tensors = [at for at, output in enumerate(self.signature.outputs) if not output.is_opaque]
            moved = where_inputs_are([results[at] for at in tensors], values)
            for at, array in zip(tensors, moved):
                results[at] = array
        return results[0] if len(results) == 1 else tuple(results)

    def checked(self, inputs: Sequence[object]) -> tuple[list[Any], Symbols]:
        """The inputs as the steps take them, and the values of their symbols."""
        if len(inputs) != len(self.signature.inputs):
            raise arguments.wrong_count(self.signature.inputs, len(inputs))
        read: Callable[[Any, str], Any] = arguments.as_array
        if self._device is not None:
            from cinn_xdsl.runtime.cuda.borrowing import read
        arrays, symbols = arguments.checked(self._typed, [inputs[at] for at in self._tensors], read)
        values = list(inputs)
        for at, array in zip(self._tensors, arrays):
            values[at] = arguments.dense(array) if isinstance(array, np.ndarray) else array
        return values, symbols

    def direct(self, *inputs: object) -> Any:
        """Only a jitted function gets a fast entry, so every call misses this one."""
        return NotImplemented

    def entry(
        self, python_scalars: Mapping[int, type] = MappingProxyType({}), scalar_outputs: Collection[int] = ()
    ) -> Callable[..., Any]:
        """It takes what an `Executable`'s would, and checks each set of shapes once."""
        parameters, run = self.signature.inputs, self.run
        if self._device is not None or len(self._tensors) < len(parameters):
            return self.direct
        dtypes = [parameter.dtype.numpy for parameter in parameters]
        scalars = [python_scalars.get(at, dtype.type) for at, dtype in enumerate(dtypes)]
        symbols_for = lru_cache(_REMEMBERED_SHAPES)(partial(_symbols_for, self.signature))

        def call(*inputs: Any) -> Any:
            if len(inputs) != len(dtypes):
                return NotImplemented
            arrays = list(inputs)
            for at, value in enumerate(inputs):
                if type(value) is scalars[at] and (type(value) is not int or -(2**63) <= value < 2**63):
                    arrays[at] = np.asarray(value, dtypes[at])
                    continue
                is_array = type(value) is np.ndarray and at not in python_scalars
                if not (is_array and value.dtype == dtypes[at] and arguments.is_dense(value)):
                    return NotImplemented
            if (symbols := symbols_for(*[array.shape for array in arrays])) is None:
                return NotImplemented
            results = run(arrays, symbols.copy())
            for at in scalar_outputs:
                results[at] = results[at][()]
            return results[0] if len(results) == 1 else tuple(results)

        return call


def _symbols_for(signature: Signature, *shapes: tuple[int, ...]) -> Symbols | None:
    """`None` unless inputs of these shapes fit."""
    empty = [np.broadcast_to(p.dtype.numpy.type(), shape) for p, shape in zip(signature.inputs, shapes)]
    try:
        return arguments.checked(signature, empty, arguments.as_array)[1]
    except CinnError:
        return None


def carriers(extents: Sequence[Expr], symbols: Mapping[str, int]) -> list[Any]:
    """Empty arrays that tell a subgraph the values of these extents."""
    return [np.empty((extent.evaluate(symbols), 0), bool) for extent in extents]


def subgraph_action(
    executable: Callable[..., Any], extents: Sequence[Expr], values: Mapping[str, Expr]
) -> Action:
    """`values` has the subgraph's own symbols in those of the host, which its errors should use."""

    def run(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        try:
            results = executable(*operands, *carriers(extents, symbols)) if extents else executable(*operands)
        except CinnIndexError as error:
            message = re.sub(r"\w+", lambda word: str(values.get(word[0], word[0])), error.message)
            raise CinnIndexError(message, place=error.place, hint=error.hint) from None
        return results if type(results) is tuple else (results,)

    return run


def counting(body: Routine, variable: str, count: Expr, carried: int) -> Action:
    """A loop whose first operands are `carried`. A symbol that gets its value in the body loses it again."""

    def run(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        for step in range(count.evaluate(symbols)):
            operands = [*body.run(operands, {**symbols, variable: step}), *operands[carried:]]
        return operands[:carried]

    return run


def repeating(body: Routine, carried: int) -> Action:
    """Like `counting`, for as long as the first carried value is true."""

    def run(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        while on_host(operands[0]):
            operands = [*body.run(operands, dict(symbols)), *operands[carried:]]
        return operands[:carried]

    return run


def requiring(conditions: Sequence[Expr], failure: Failure) -> Action:
    def check(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        if any(condition.evaluate(symbols) < 0 for condition in conditions):
            raise failure.error()
        return ()

    return check


def checking(action: Action, name: str, results: Sequence[Parameter], place: Place | None) -> Action:
    """Kernels rely on the types of a foreign op's results. A new symbol takes its value from them."""
    typed = [(at, result) for at, result in enumerate(results) if not result.is_opaque]
    whole = [(at, axis, e.symbol) for at, result in typed for axis, e in enumerate(result.shape) if e.symbol]
    static = [(result.dtype.numpy, tuple(extent.const for extent in result.shape)) for result in results]

    def refusal(at: int, value: Any) -> CinnValueError:
        found = f"{value.dtype}{list(value.shape)}" if hasattr(value, "shape") else type(value).__name__
        expected = f"{results[at].dtype.numpy}{list(results[at].shape)}"
        return CinnValueError(f"result {at} of {name} is {found}, but should be {expected}", place=place)

    def run(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        values = action(operands, symbols)
        if [type(value) is np.ndarray and (value.dtype, value.shape) for value in values] == static:
            return values
        if len(values) != len(results):
            raise CinnValueError(f"{name} gives {len(values)} results, not {len(results)}", place=place)
        for at, result in typed:
            value = values[at]
            if getattr(value, "dtype", "") != result.dtype.numpy or len(value.shape) != len(result.shape):
                raise refusal(at, value)
        for at, axis, symbol in whole:
            symbols.setdefault(symbol, values[at].shape[axis])
        for at, result in typed:
            for extent, size in zip(result.shape, values[at].shape):
                if size != extent.const and size != extent.evaluate(symbols):
                    raise refusal(at, values[at])
        return values

    return run


def on_host(value: Any) -> Any:
    """A NumPy array for an array on a device. Anything else stays as it is."""
    if not type(value).__module__.startswith("cinn_xdsl.runtime.cuda"):
        return value
    from cinn_xdsl.runtime.cuda import borrowing

    return borrowing.on_host(borrowing.borrow(value, "operand"))
