"""What is asked of a registered kernel, and which calls it serves."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError, Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import briefs
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.blame import blamed


@dataclass(frozen=True)
class Call:
    name: str
    operands: tuple[hlir.TensorType, ...]
    layout: str | None
    attributes: Mapping[str, Any]

    @staticmethod
    def of(op: hlir.CustomCallOp) -> Call:
        layout = None if op.layout is None else op.layout.data
        return Call(op.kernel_name.data, tuple(map(hlir.type_of, op.inputs)), layout, op.keywords)

    def apply(self, function: Callable[..., Any], operands: Sequence[Any], role: str) -> Any:
        """`function(*operands, **attributes)`, which is the `role` of the kernel."""
        try:
            signature = inspect.signature(function)
            signature.bind(*operands, **self.attributes)
        except TypeError as error:
            raise CinnTypeError(
                f"cannot call `{self.name}` with {counted(len(operands), 'operand')} and "
                f"{', '.join(self.attributes) or 'no attributes'}: {error}",
                hint=f"its {role} takes {signature}",
            ) from None
        except ValueError:
            pass  # A builtin has no signature.
        try:
            return function(*operands, **self.attributes)
        except CinnError:
            raise
        except Exception as error:
            raise blamed(error, f"the {role} of `{self.name}` failed") from error


@dataclass(frozen=True)
class Key:
    """`None` matches anything."""

    target: str | None
    dtype: DType | tuple[DType, ...] | None
    """That of the first operand, or else that of each."""
    layout: str | None

    def serves(self, call: Call) -> bool:
        dtypes = tuple(operand.dtype for operand in call.operands)
        return self.dtype in (None, dtypes, *dtypes[:1]) and self.layout in (None, call.layout)

    @property
    def precision(self) -> tuple[bool, ...]:
        """Of the keys that serve a call, the greatest wins."""
        has_each = isinstance(self.dtype, tuple)
        return self.target is not None, self.dtype is not None, has_each, self.layout is not None

    def __str__(self) -> str:
        dtype = f"({', '.join(map(str, self.dtype))})" if isinstance(self.dtype, tuple) else self.dtype
        return f"target {self.target or 'any'}, dtype {dtype or 'any'}, layout {self.layout or 'any'}"


@dataclass(frozen=True)
class Operand:
    """What a user's rule sees of an operand. A symbolic extent has `+`, `-`, `*`, `//` and `%`."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    size: Any

    @staticmethod
    def of(type: hlir.TensorType) -> Operand:
        *shape, size = (e if e.const is None else e.const for e in (*type.shape, type.size))
        return Operand(tuple(shape), type.dtype.numpy, size)

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass(eq=False)
class Kernel:
    name: str
    key: Key
    place: Place | None
    """Where it was registered."""

    def result_types(self, call: Call) -> list[hlir.TensorType]:
        raise NotImplementedError

    def check_results(self, op: hlir.CustomCallOp) -> None:
        given, expected = list(map(hlir.type_of, op.outputs)), self.result_types(Call.of(op))
        if given != expected:
            raise CinnValueError(
                f"the kernel `{self.name}` gives {briefs(expected)} here, but this call has {briefs(given)}",
                hint=f"it is the one for {self.key}, registered at {self.place}",
            )


@dataclass(eq=False)
class OpaqueKernel(Kernel):
    """One whose results only a rule can tell. Without that, it gives one like its first operand."""

    results: Callable[..., Any] | None

    def result_types(self, call: Call) -> list[hlir.TensorType]:
        if self.results is None:
            return list(call.operands[:1])
        given = call.apply(self.results, list(map(Operand.of, call.operands)), "`results`")
        several = isinstance(given, list | tuple) and not _is_pair(given)
        return [self._type(each, call) for each in (given if several else [given])]

    def _type(self, given: Any, call: Call) -> hlir.TensorType:
        if not _is_pair(given):
            if not (isinstance(getattr(given, "shape", None), tuple) and hasattr(given, "dtype")):
                raise CinnTypeError(
                    f"`results` of `{self.name}` gave {given!r}, which is not the type of a result",
                    hint="give an operand, a Spec or (shape, dtype), or a list of those",
                )
            given = given.shape, given.dtype
        shape = [self.integer(extent, call, "`results`") for extent in given[0]]
        if any((extent.const or 0) < 0 for extent in shape):
            raise CinnValueError(f"`results` of `{self.name}` gave the shape {shape}, with a negative extent")
        return hlir.TensorType.of(DType.of(given[1]), shape)

    def integer(self, given: Any, call: Call, role: str) -> Expr:
        """What a rule gave as an extent or a count."""
        known = {symbol for operand in call.operands for extent in operand.shape for symbol in extent.symbols}
        if isinstance(given, Integral):
            return Expr.of(int(given))
        if not isinstance(given, str | Expr) or not Expr.of(given).symbols <= known:
            raise CinnTypeError(
                f"{role} of `{self.name}` gave {given!r}, not an integer or an expression of extents"
            )
        return Expr.of(given)


@dataclass(eq=False)
class ReferenceKernel(OpaqueKernel):
    """A function of NumPy arrays, which says what the others of its name should give."""

    function: Callable[..., Any]


def _is_pair(given: Any) -> bool:
    """Whether it is `(shape, dtype)`, and not two results."""
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], tuple | list)):
        return False
    return not any(isinstance(extent, tuple | list) for extent in given[0])
