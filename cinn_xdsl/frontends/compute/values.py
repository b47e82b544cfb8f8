"""What a formula computes with: one element, index or condition."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.compute import elementwise, indexing
from cinn_xdsl.frontends.compute.nodes import Constant, Holds, Index, Node, cast, here, shown
from cinn_xdsl.frontends.tracer.dispatch import name_of

ValueLike: TypeAlias = "Value | float | np.generic"

_INDEX_IT = "a formula gives one element, so read one, as in A[i, j], or A[()] at rank 0"


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Value]:
    def method(*operands: ValueLike) -> Value:
        result: Value = call(ufunc, *(reversed(operands) if reflected else operands))
        # Python's operators keep Python numbers as they are.
        if result._node.dtype.kind != "b" and all(map(_is_weak, operands)):
            result._is_weak = True
        return result

    return method


class Value:
    """A scalar in a formula. It has Python's operators, and NumPy's elementwise functions take it.

    Indices and symbolic extents promote as Python's integers do, so `A[i] / n` keeps the dtype of `A`.
    """

    __slots__ = ("_is_weak", "_node")

    def __init__(self, node: Node) -> None:
        self._node, self._is_weak = node, isinstance(node, Index)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._node.dtype.numpy

    def astype(self, dtype: Any) -> Value:
        """As NumPy's, except that a float saturates an integer dtype, and NaN gives 0."""
        value = Value(cast(self._node, element_type(dtype)))
        value._is_weak = False
        return value

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __lshift__, __rlshift__ = _operator(np.left_shift), _operator(np.left_shift, True)
    __rshift__, __rrshift__ = _operator(np.right_shift), _operator(np.right_shift, True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    def __hash__(self) -> NoReturn:
        """Otherwise `i in {0, 1}` would be False at every point."""
        raise CinnTypeError(
            f"Python cannot look up {self!r} in a set or a dict, as it is only known when the kernel runs",
            place=here(),
            hint="compare it, as in (i == 0) | (i == 1), or pass a table in through a placeholder",
        )

    def __divmod__(self, other: ValueLike) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: ValueLike) -> tuple[Value, Value]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **keywords)

    def __array_function__(
        self, function: Any, types: Any, arguments: Iterable[Any], keywords: Mapping[str, Any]
    ) -> Any:
        return call(function, *arguments, **keywords)

    def __bool__(self) -> bool:
        if isinstance(node := self._node, Holds) and not any(c.symbols for c in node.exprs):
            return all(condition.evaluate({}) >= 0 for condition in node.exprs)
        if isinstance(node, Constant):
            return bool(node.value)
        raise CinnTypeError(
            "Python cannot branch on a value in a formula, which is only known when the kernel runs",
            place=here(),
            hint="for `if`, use lang.where(condition, a, b); for `and`, `or`, `not` and `a < i < b`, "
            "use &, | and ~ with brackets, as in (a < i) & (i < b); "
            "for min and max, use lang.minimum and lang.maximum",
        )

    def _refuse_number(self, *_: object, **__: object) -> NoReturn:
        raise CinnTypeError(
            f"Python needs a number here, but {self!r} is only known when the kernel runs",
            place=here(),
            hint="use lang.exp or np.exp for math.exp, .astype for float and int, "
            "lang.sum over a reduce axis for a loop, and a placeholder for an array or a list",
        )

    __index__ = __int__ = __float__ = __round__ = __array__ = _refuse_number

    def __repr__(self) -> str:
        return shown(self._node.expr) if isinstance(self._node, Index) else f"<a value of {self.dtype}>"


def element_type(dtype: Any) -> DType:
    try:
        return DType.of(dtype)
    except CinnTypeError as error:
        error.place = here()
        raise


def as_value(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    if isinstance(value, tuple):
        hint = "a formula gives one value, so define a stage for each result"
        raise CinnTypeError("expected a number or a value, not a tuple", place=here(), hint=hint)
    if not _is_number(value):
        has_shape = hasattr(value, "shape")
        is_tensor = has_shape and hasattr(value, "name")
        kind = "None" if value is None else f"this {type(value).__name__}"
        raise CinnTypeError(
            f"expected a number or a value, not {f'the tensor {value.name}' if is_tensor else kind}",
            place=here(),
            hint=_INDEX_IT if is_tensor else "pass an array in through a placeholder" if has_shape else None,
        )
    if type(value) is int:
        if abs(value) >= 2**63:
            raise CinnValueError(f"{value} does not fit in int64", place=here())
        return Value(Index(Expr.of(value)))
    constant = Value(Constant(value, element_type(np.asarray(value).dtype)))
    constant._is_weak = type(value) is float
    return constant


def as_condition(value: Any, what: str) -> Node:
    node = as_value(value)._node
    if node.dtype is not DType.bool:
        message = f"{what} must be a condition, not a value of {node.dtype.numpy}"
        raise CinnTypeError(message, place=here(), hint="compare it, as in `x != 0`")
    return Holds([] if node.value else [Expr.of(-1)]) if isinstance(node, Constant) else node


def as_index(value: Any) -> Index | None:
    """An integer, or an expression of indices and sizes."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and abs(int(value)) < 2**63:
        return Index(Expr.of(int(value)))
    return value._node if isinstance(value, Value) and isinstance(value._node, Index) else None


def call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """NumPy's elementwise `function`, as a value or a tuple of them."""
    if not elementwise.is_elementwise(function) or keywords.keys() & {"out", "where"}:
        what = name_of(function) + (" with out= or where=" if elementwise.is_elementwise(function) else "")
        hint = "NumPy's elementwise functions work; to reduce, use lang.sum and the like over a reduce axis"
        raise CinnTypeError(f"{what} is not supported in a formula", place=here(), hint=hint)
    if not keywords and (symbolic := _symbolic(function, arguments)) is not None:
        return symbolic
    # `np.clip` takes None for no bound.
    operands = [None if a is None and function is np.clip else _operand(a) for a in arguments]
    if not any(isinstance(operand, elementwise.Operand) for operand in operands) and not keywords:
        # With nothing to trace, NumPy's answer is a constant.
        with np.errstate(all="ignore"):
            answer = function(*arguments)
        return tuple(map(as_value, answer)) if isinstance(answer, tuple) else as_value(answer)
    named = {name: _operand(value) if isinstance(value, Value) else value for name, value in keywords.items()}
    results = [Value(node) for node in elementwise.apply(function, operands, named)]
    for result in results:
        result._is_weak = False
    return results[0] if len(results) == 1 else tuple(results)


def function(original: Any) -> Callable[..., Value]:
    """The public form of one of NumPy's, which also takes plain numbers and gives a value."""

    def public(*operands: ValueLike) -> Value:
        if len(operands) != (count := getattr(original, "nin", 3)):
            message = f"lang.{original.__name__} takes {counted(count, 'operand')}, not {len(operands)}"
            raise CinnTypeError(message, place=here())
        result: Value = call(original, *operands)
        return result

    public.__name__ = public.__qualname__ = original.__name__
    public.__doc__ = f"NumPy's `{original.__name__}`, on values in a formula."
    return public


def _symbolic(function: Any, arguments: tuple[Any, ...]) -> Value | None:
    """The result, if it is an index or a condition on indices."""
    if function is np.not_equal and (equal := _symbolic(np.equal, arguments)) is not None:
        is_known = not any(condition.symbols for condition in equal._node.exprs)
        return as_value(not equal) if is_known else ~equal
    node: Node | None = None
    if all(isinstance(a, bool | np.bool_) or isinstance(getattr(a, "_node", 0), Holds) for a in arguments):
        conditions = [as_condition(argument, "an operand") for argument in arguments]
        node = indexing.on_conditions(function, [c for c in conditions if isinstance(c, Holds)])
    elif all(isinstance(a, Value | int) or getattr(a, "dtype", 0) == np.int64 for a in arguments):
        indices = [index for index in map(as_index, arguments) if index is not None]
        node = indexing.on_indices(function, indices) if len(indices) == len(arguments) else None
    if node is None:
        return None
    value = Value(node)
    value._is_weak &= all(map(_is_weak, arguments))
    return value


def _operand(argument: Any) -> Any:
    if _is_number(argument):
        return argument
    value = as_value(argument)
    return elementwise.Operand(value._node, value._is_weak)


def _is_number(value: Any) -> bool:
    is_scalar_array = isinstance(value, np.ndarray) and not value.ndim
    return is_scalar_array or isinstance(value, int | float | np.generic)


def _is_weak(value: Any) -> bool:
    return value._is_weak if isinstance(value, Value) else type(value) in (int, float, bool)
