"""Changes that keep a module's ops, and rewrite their types throughout."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ExprLike
from cinn_xdsl.dialects.attributes import ArrayLayout, ArrayType, ConditionsAttr, ExprAttr, ExprsAttr
from cinn_xdsl.dialects.contents import defined_values
from cinn_xdsl.dialects.hlir.types import as_tensor_type
from cinn_xdsl.dialects.locations import place_of


def adopt_tensor_types(root: Operation) -> None:
    """Turn each builtin `tensor<4x8xf32>` into ours, so that equal types compare equal."""
    _rewrite(root, lambda old: as_tensor_type(old) if isinstance(old, builtin.TensorType) else old)


def substitute_symbols(root: Operation, values: Mapping[str, ExprLike]) -> None:
    """Put `values` for the symbols of an hlir or sched module."""

    def substitute(old: Attribute) -> Attribute:
        if isinstance(old, ArrayType):
            return type(old)(ArrayLayout(old.dtype, tuple(extent.substitute(values) for extent in old.shape)))
        if isinstance(old, ExprAttr):
            return ExprAttr(old.data.substitute(values))
        if isinstance(old, ExprsAttr | ConditionsAttr):
            return type(old)(tuple(expr.substitute(values) for expr in old.data))
        return old

    _rewrite(root, substitute)


def _rewrite(root: Operation, convert: Callable[[Attribute], Attribute]) -> None:
    for op in root.walk():
        try:
            for value in list(defined_values(op)):
                if (new := convert(value.type)) is not value.type:
                    Rewriter.replace_value_with_new_type(value, new)
            op.properties.update({name: convert(old) for name, old in op.properties.items()})
            if isinstance(op, FuncOp):
                sides = op.function_type.inputs, op.function_type.outputs
                op.function_type = builtin.FunctionType.from_lists(*([*map(convert, s)] for s in sides))
        except VerifyException as error:
            raise CinnValueError(str(error), place=place_of(op)) from None
