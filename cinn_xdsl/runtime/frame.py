"""A signature as the tables that the native entries read. `ir/frame.ll` declares the same structures.

Checks and sizes are data, so a program needs no compiled code of its own for them.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.expr import ZERO, Call, Expr, product
from cinn_xdsl.runtime.native import Operation
from cinn_xdsl.runtime.signature import Parameter, Signature

# A dtype's number in a record of the boxed entry.
DTYPE_CODES = {dtype: code for code, dtype in enumerate(DType)}

_NPY_CONTIGUOUS, _NPY_ALIGNED, _NPY_WRITEABLE = 0x1, 0x100, 0x400

_PYTHON_DTYPES = {float: DType.f64, int: DType.i64, bool: DType.bool}


def scratch_parameter(signature: Signature) -> Parameter:
    return Parameter("scratch", DType.u8, (signature.scratch_bytes,))


class Layout:
    """A native `%Layout` at `address`, and the tables that it points to."""

    def __init__(
        self,
        signature: Signature,
        host: int,
        constants: Sequence[NDArray[Any]],
        python_scalars: Mapping[int, type],
        scalar_outputs: Collection[int],
    ) -> None:
        frame = _Frame(signature, [constant.ctypes.data for constant in constants], python_scalars)
        inputs, outputs = signature.inputs, signature.outputs
        types = [_input_types(p, python_scalars.get(i)) for i, p in enumerate(inputs)]
        types += [_output_types(p, i in scalar_outputs) for i, p in enumerate(outputs)]
        types += [(None, None)]
        parameters = (*inputs, *outputs, scratch_parameter(signature))
        flags = [_NPY_CONTIGUOUS | (0 if signature.takes_any_address else _NPY_ALIGNED)] * len(parameters)
        sources = [-1] * len(parameters)
        for output, input in signature.written.items():
            types[input], sources[len(inputs) + output] = (np.ndarray, None), input
            flags[input] |= _NPY_ALIGNED | _NPY_WRITEABLE
        rows = [
            [*map(_address, (p.dtype.numpy, *kinds)), DTYPE_CODES[p.dtype], len(p.shape), *slots, *rest]
            for p, kinds, slots, *rest in zip(
                parameters, types, frame.parameters, flags, sources, strict=True
            )
        ]
        self._tables = [np.array(table, np.int64) for table in (frame.template, rows, frame.steps)]
        template_at, rows_at, steps_at = (table.ctypes.data for table in self._tables)
        self._head = np.array(
            [
                *(host, template_at, len(frame.template)),
                *(rows_at, len(inputs), len(outputs)),
                *(steps_at, len(frame.steps), frame.bytes_moved, frame.checking_steps),
            ],
            np.int64,
        )
        self.address: int = self._head.ctypes.data


class _Slots(NamedTuple):
    """Where the frame holds what is known of one parameter."""

    data: int
    shape: int
    bytes: int
    spare: int


class _Frame:
    """Numbers the slots of a signature's frame, and lists the steps that check and fill them."""

    def __init__(self, signature: Signature, constants: Sequence[int], numbers: Collection[int]) -> None:
        """`numbers` are the inputs that are no arrays."""
        self.template = [0] * len(signature.inputs) + list(constants)
        self.steps: list[tuple[Operation, int, int, int]] = []
        self._known: dict[Expr | str, int] = {}
        results = (*signature.outputs, scratch_parameter(signature))
        first_result = self._reserve(len(results) + 1)  # The last is for the ticks.
        symbol_slots = {symbol: self._reserve(1) for symbol in signature.symbols}

        self.parameters = [
            _Slots(i, self._reserve(len(p.shape)), 0, self._reserve(1))
            for i, p in enumerate(signature.inputs)
        ]
        self._check_inputs(signature.inputs, symbol_slots)
        for requirement, _ in signature.requirements:
            self.steps.append((Operation.AT_LEAST, 0, self._value(requirement), self._value(ZERO)))
        self.checking_steps = len(self.steps)
        if signature.written:
            self._check_apart(signature, numbers)
        self.parameters += [self._size(p, first_result + i) for i, p in enumerate(results)]
        self.bytes_moved = self._value(signature.bytes_moved)

    def _check_inputs(self, inputs: Sequence[Parameter], symbol_slots: Mapping[str, int]) -> None:
        """A symbol's first extent binds it. All other extents are compared with their expressions."""
        checks = []
        for parameter, slots in zip(inputs, self.parameters):
            for slot, extent in enumerate(parameter.shape, slots.shape):
                if extent.symbol is not None and extent.symbol not in self._known:
                    self._known[extent.symbol] = slot
                else:
                    checks.append((slot, extent))
        for slot, extent in checks:
            self.steps.append((Operation.EQUAL, 0, slot, self._value(extent)))
        for symbol, slot in symbol_slots.items():
            self._assign(slot, Expr.of(symbol))

    def _check_apart(self, signature: Signature, numbers: Collection[int]) -> None:
        """A written input overlaps no other. An input's slot holds its address."""
        ends = {
            at: self._compute(Operation.ADD, at, self._value(product(p.shape) * p.dtype.bytes))
            for at, p in enumerate(signature.inputs)
            if at not in numbers
        }
        for written in signature.written.values():
            end = ends.pop(written)
            for other, other_end in ends.items():
                later = self._compute(Operation.MAX, written, other)
                self.steps.append(
                    (Operation.AT_LEAST, 0, later, self._compute(Operation.MIN, end, other_end))
                )

    def _size(self, parameter: Parameter, data: int) -> _Slots:
        shape = self._reserve(len(parameter.shape))
        size = self._constant(parameter.dtype.bytes * _constant_elements(parameter.shape))
        for slot, extent in enumerate(parameter.shape, shape):
            self._assign(slot, extent)
            if extent.const is None:
                size = self._compute(Operation.MUL, size, slot)
        return _Slots(data, shape, size, self._reserve(1))

    def _assign(self, slot: int, expr: Expr) -> None:
        if expr.const is None:
            self.steps.append((Operation.ADD, slot, self._value(expr), self._value(ZERO)))
        else:
            self.template[slot] = _clamp(expr.const)

    def _value(self, expr: Expr) -> int:
        """The slot that holds an expression, once the steps so far have run."""
        if expr not in self._known:
            terms = []
            for monomial, coefficient in expr.terms or (((), 0),):
                factors = [self._atom(atom) for atom in monomial]
                if coefficient != 1 or not factors:
                    factors.append(self._constant(coefficient))
                terms.append(self._fold(Operation.MUL, factors))
            self._known[expr] = self._fold(Operation.ADD, terms)
        return self._known[expr]

    def _atom(self, atom: str) -> int:
        if isinstance(atom, Call) and atom not in self._known:
            operands = [self._value(argument) for argument in atom.args]
            self._known[atom] = self._fold(Operation[atom.kind.upper()], operands)
        return self._known[atom]

    def _fold(self, operation: Operation, slots: Sequence[int]) -> int:
        return reduce(lambda left, right: self._compute(operation, left, right), slots)

    def _compute(self, operation: Operation, left: int, right: int) -> int:
        result = self._reserve(1)
        self.steps.append((operation, result, left, right))
        return result

    def _constant(self, value: int) -> int:
        self.template.append(_clamp(value))
        return len(self.template) - 1

    def _reserve(self, count: int) -> int:
        self.template += [0] * count
        return len(self.template) - count


def _input_types(parameter: Parameter, python_type: type | None) -> tuple[type | None, type | None]:
    """The exact types of array and of scalar that an input takes."""
    if python_type is None:
        return np.ndarray, None if parameter.shape else parameter.dtype.numpy.type
    if parameter.shape or _PYTHON_DTYPES.get(python_type) is not parameter.dtype:
        raise CinnTypeError(f"a Python {python_type.__name__} cannot stand for input `{parameter.name}`")
    return None, python_type


def _output_types(parameter: Parameter, as_scalar: bool) -> tuple[type | None, type | None]:
    return None, parameter.dtype.numpy.type if as_scalar and not parameter.shape else None


def _constant_elements(shape: Sequence[Expr]) -> int:
    return math.prod(extent.const for extent in shape if extent.const is not None)


def _clamp(value: int) -> int:
    """A size that does not fit in a slot becomes one that still cannot be allocated."""
    return max(-sys.maxsize, min(value, sys.maxsize))


def _address(immortal: object) -> int:
    return 0 if immortal is None else id(immortal)
