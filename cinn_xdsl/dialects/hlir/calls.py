"""Calls of the kernels that users register."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.dialects.directives import Untyped, untyped
from cinn_xdsl.dialects.hlir.base import UnfusedOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, type_of
from cinn_xdsl.dialects.native_calls import CUDA_FORMAT, NativeCall

_RESULTS = "attr-dict (`:` type($outputs)^)?"


class _PureWithResults(MemoryEffect):
    """A call without results can only be there to fail, so it is neither dropped nor merged."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return set() if op.results else {EffectInstance(MemoryEffectKind.WRITE)}


@irdl_op_definition
class CustomCallOp(UnfusedOp):
    """Calls the kernel that is registered under a name, for the target, its operands' dtypes and `layout`.

    The kernel gets the op's attributes, which are numbers, bools, strings and lists of them.
    """

    name = "hlir.custom_call"
    kernel_name = prop_def(StringAttr)
    layout = opt_prop_def(StringAttr)
    inputs = var_operand_def(ANY_TENSOR)
    outputs = var_result_def(ANY_TENSOR)
    traits = traits_def(_PureWithResults())
    custom_directives = (Untyped,)
    assembly_format = f"$kernel_name `(` {untyped('inputs')} `)` (`layout` $layout^)? {_RESULTS}"

    def __init__(
        self,
        name: str,
        inputs: Sequence[SSAValue],
        types: Sequence[Attribute],
        layout: str | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        """`attributes` has Python values."""
        super().__init__(
            operands=[inputs],
            result_types=[types],
            properties={
                "kernel_name": StringAttr(name),
                "layout": None if layout is None else StringAttr(layout),
            },
            attributes={key: _attribute(value) for key, value in (attributes or {}).items()},
        )

    @property
    def description(self) -> str:
        return f"the custom call `{self.kernel_name.data}`"

    @property
    def keywords(self) -> dict[str, Any]:
        """The attributes as Python values, in which a list is a tuple."""
        return {key: _value(key, attribute) for key, attribute in self.attributes.items()}

    def verify_(self) -> None:
        for value in (*self.inputs, *self.outputs):
            type_of(value)
        if not self.kernel_name.data:
            raise VerifyException("hlir.custom_call needs the name of a kernel")
        if "layout" in self.keywords:
            raise VerifyException('the layout is not an attribute: write `layout "NHWC"` after the operands')


@irdl_op_definition
class NativeCallOp(NativeCall):
    """What a custom call is at the sched stage, if its kernel is in C or CUDA."""

    name = "hlir.native_call"
    inputs = var_operand_def(ANY_TENSOR)
    outputs = var_result_def(ANY_TENSOR)
    custom_directives = (Untyped,)
    assembly_format = f"$title $function `(` {untyped('inputs')} `)` {CUDA_FORMAT} {_RESULTS}"


def _attribute(value: Any) -> Attribute:
    if isinstance(value, tuple | list):
        return builtin.ArrayAttr(map(_attribute, value))
    if isinstance(value, bool):
        return builtin.BoolAttr.from_bool(value)
    if isinstance(value, int):
        return builtin.IntegerAttr(value, 64)
    return StringAttr(value) if isinstance(value, str) else builtin.FloatAttr(value, 64)


def _value(key: str, attribute: Attribute) -> Any:
    if isinstance(attribute, builtin.ArrayAttr):
        return tuple(_value(key, item) for item in attribute.data)
    if isinstance(attribute, builtin.IntegerAttr):
        return bool(attribute.value.data) if attribute.type == builtin.i1 else attribute.value.data
    if isinstance(attribute, builtin.FloatAttr):
        return attribute.value.data
    if isinstance(attribute, StringAttr):
        return attribute.data
    raise VerifyException(f"the attribute {key} is {attribute}, not a number, a bool, a string or a list")
