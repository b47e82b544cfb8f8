"""Registered kernels in C or CUDA, and the ops that call them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.gpu import MAX_THREADS
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import CountAttr, ExprAttr, ExprsAttr, briefs
from cinn_xdsl.frontends.custom.kernels import Call, OpaqueKernel, Operand


@dataclass(eq=False)
class NativeKernel(OpaqueKernel):
    """A C function. Its code cannot see a wrong dtype or a missing attribute, so those are checked here."""

    symbol: str
    attributes: Mapping[str, DType]
    """Those that it takes as more inputs, in order."""

    def result_types(self, call: Call) -> list[hlir.TensorType]:
        if isinstance(self.key.dtype, DType) and any(o.dtype is not self.key.dtype for o in call.operands):
            raise CinnTypeError(
                f"the native kernel `{self.name}` takes only {self.key.dtype}, "
                f"but the operands are {briefs(call.operands)}",
                hint="cast them, or register it with a tuple of dtypes, one for each operand",
            )
        if set(call.attributes) != set(self.attributes):
            takes, has = (", ".join(names) or "none" for names in (self.attributes, call.attributes))
            raise CinnTypeError(
                f"the attributes of the native kernel `{self.name}` are {takes}, but this call has {has}",
                hint="register it with attributes={name: dtype}, and give them all in each call",
            )
        return super().result_types(call)

    def ops_for(self, op: hlir.CustomCallOp, title: str) -> list[Operation]:
        """The last has the results."""
        call = Call.of(op)
        constants = [self._constant(name, call.attributes[name]) for name in self.attributes]
        inputs = [*op.inputs, *(constant.result for constant in constants)]
        properties = {"title": StringAttr(title), "function": SymbolRefAttr(self.symbol)}
        native = hlir.NativeCallOp.create(
            operands=inputs,
            result_types=op.result_types,
            properties={**properties, **self._launch(call, len(inputs) + len(op.outputs))},
        )
        return [*constants, native]

    def _launch(self, call: Call, pointers: int) -> dict[str, Attribute]:
        return {}

    def _constant(self, name: str, value: Any) -> hlir.ConstantOp:
        dtype = self.attributes[name]
        try:
            with np.errstate(all="ignore"):
                elements = np.array(value, dtype.numpy)
            fits = np.asarray(value).dtype.kind != "U" and (dtype.kind == "f" or np.all(elements == value))
        except (ValueError, OverflowError):
            fits = False
        if not fits:
            raise CinnValueError(f"the attribute {name} of `{self.name}` is {dtype}, and cannot be {value!r}")
        return hlir.ConstantOp(elements, hlir.TensorType.of(dtype, elements.shape))


@dataclass(eq=False)
class CudaKernel(NativeKernel):
    source: str
    parameters: tuple[str, ...]
    """As the source declares them."""
    launch: Callable[..., Any]

    def _launch(self, call: Call, pointers: int) -> dict[str, Attribute]:
        given = call.apply(self.launch, list(map(Operand.of, call.operands)), "`launch`")
        if not isinstance(given, tuple | list) or len(given) < 2:
            raise CinnTypeError(f"`launch` of `{self.name}` gave {given!r}, not (blocks, threads, *integers)")
        blocks, threads, *integers = (self.integer(each, call, "`launch`") for each in given)
        if threads.const is None or not 1 <= threads.const <= MAX_THREADS:
            raise CinnValueError(
                f"`launch` of `{self.name}` gave {threads} threads, not a constant from 1 to {MAX_THREADS}"
            )
        # The driver would pass them whatever the function expects.
        kinds = ["*"] * pointers + ["long long"] * len(integers)
        if kinds != ["*" if "*" in p else "long long" if "long long" in p else p for p in self.parameters]:
            raise CinnTypeError(
                f"{self.symbol} takes ({', '.join(self.parameters)}), "
                f"but would be given {pointers} pointers and {len(integers)} of `long long`",
                hint="it gets its operands, attributes and results, and then the integers from `launch`",
            )
        return {
            "blocks": ExprAttr(blocks),
            "threads": CountAttr(threads.const),
            "integers": ExprsAttr(tuple(integers)),
            "source": StringAttr(self.source),
        }
