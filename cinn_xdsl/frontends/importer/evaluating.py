"""Evaluates the ops behind a value while a model is imported, over numbers and expressions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import expressions_of
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.dialects.hlir.elementwise import apply_in_numpy, cast_in_numpy
from cinn_xdsl.frontends.importer.scalars import Arithmetic, Element, Opaque, number_of, symbols_of
from cinn_xdsl.frontends.walking import bottom_up

Partial: TypeAlias = "Array | Opaque"
"""An array of the value's dtype, or one of `Element`s if any has a symbol."""

# The elementwise function that each reduction repeats.
_FOLDS: dict[type, str] = {
    hlir.SumOp: "add",
    hlir.ProdOp: "multiply",
    hlir.ReduceMinOp: "minimum",
    hlir.ReduceMaxOp: "maximum",
    hlir.AnyOp: "maximum",
    hlir.AllOp: "minimum",
}
# Expressions cost microseconds each, and shapes have few.
_MOST_EXPRESSIONS = 4096


def open_symbols(value: Partial) -> frozenset[str]:
    if isinstance(value, Opaque):
        return value.symbols
    return frozenset().union(*map(symbols_of, value.ravel())) if value.dtype == object else frozenset()


class Evaluator:
    """`given` has the inputs that it may meet. A value of more than `limit` elements is left opaque."""

    def __init__(
        self, arithmetic: Callable[[], Arithmetic], given: Mapping[SSAValue, Array], limit: int | None = None
    ) -> None:
        self._arithmetic, self._limit = arithmetic, limit
        self._given = given
        self._results: dict[SSAValue, Partial] = dict(given)

    def __call__(self, value: SSAValue) -> Partial:
        with np.errstate(all="ignore"):
            return bottom_up(value, self._results, self._compute, self._is_too_large)

    def forget(self) -> None:
        """Drop the results, which may rest on requirements that no longer hold."""
        self._results = dict(self._given)

    def _is_too_large(self, value: SSAValue) -> bool:
        size = hlir.type_of(value).size.const
        return self._limit is not None and (size is None or size > self._limit)

    def _compute(self, value: SSAValue, operands: list[Partial]) -> Partial:
        op, type = value.owner, hlir.type_of(value)
        assert isinstance(op, Operation)
        if isinstance(op, hlir.ExtentOp):
            return _settled(np.array(op.value.data, object), DType.i64)
        symbols = frozenset().union(*(e.symbols for e in (*type.shape, *expressions_of(op))))
        arrays = [operand for operand in operands if not isinstance(operand, Opaque)]
        if not symbols and len(arrays) == len(op.operands) and not self._is_too_large(value):
            if not (isinstance(op, hlir.ConstantOp) and op.elements.weight):
                limits.KNOWN_ELEMENTS.check(type.size.evaluate({}))
            if any(array.dtype == object for array in arrays):
                if (result := self._with_symbols(op, arrays)) is not None:
                    return _settled(result, type.dtype)
            elif isinstance(op, hlir.TensorOp):
                computed: Any = op.reference(arrays, {})
                return np.asarray(computed if len(op.results) == 1 else computed[op.results.index(value)])
        return Opaque(symbols.union(*map(open_symbols, operands)))

    def _with_symbols(self, op: Operation, operands: Sequence[Array]) -> Array | None:
        if not isinstance(op, hlir.TensorOp) or op.type.size.evaluate({}) > _MOST_EXPRESSIONS:
            return None
        if isinstance(op, hlir.GatherOp):
            return None if operands[1].dtype == object else op.reference(operands, {})
        elements: list[Any] = [_as_elements(operand) for operand in operands]
        if isinstance(op, hlir.ViewOp | hlir.ConcatOp | hlir.PadOp):
            return np.asarray(op.reference(elements, {}), object)
        result = np.empty(op.concrete_shape({}), object)
        if isinstance(op, hlir.ElementwiseOp):
            for index in np.ndindex(result.shape):
                row = [array[index] for array in elements]
                result[index] = self._apply(op.FUNCTION, row, op.operand_dtype, op.type.dtype, op)
        elif isinstance(op, hlir.ReduceOp) and type(op) in _FOLDS and op.source.dtype.kind != "f":
            function, dtype = _FOLDS[type(op)], op.type.dtype
            rows = np.moveaxis(elements[0], op.axes.data, range(-len(op.axes.data), 0))
            for index in np.ndindex(result.shape):
                row = list(rows[(*index, ...)].ravel())
                result[index] = reduce(lambda a, b: self._apply(function, [a, b], dtype, dtype), row)
        else:
            return None
        return result

    def _apply(
        self,
        function: str,
        operands: Sequence[Element],
        source: DType,
        result: DType,
        op: hlir.ElementwiseOp | None = None,
    ) -> Element:
        if any(isinstance(x, Opaque) or symbols_of(x) for x in operands):
            return self._arithmetic().apply(function, operands, source, result)
        dtypes = op.operand_dtypes(source) if op else [source] * len(operands)
        arrays = [np.array(number_of(x), dtype.numpy) for x, dtype in zip(operands, dtypes)]
        array = (
            cast_in_numpy(arrays[0], result)
            if function == "cast"
            else apply_in_numpy(function, arrays, result)
        )
        element: Element = _as_elements(np.asarray(array)).item()
        return element


def _as_elements(array: Array) -> Array:
    if array.dtype == object:
        return array
    convert = float if DType.of(array.dtype).kind == "f" else Expr.of
    return np.array([convert(number) for number in array.ravel()], object).reshape(array.shape)


def _settled(array: Array, dtype: DType) -> Array:
    """An array of `dtype`, if no element has a symbol."""
    if any(isinstance(element, Opaque) or symbols_of(element) for element in array.ravel()):
        return array
    return np.array([number_of(element) for element in array.ravel()], dtype.numpy).reshape(array.shape)
