"""Ops that their own framework runs, and calls of the compiled subgraphs between them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, Pure

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import ExprsAttr
from cinn_xdsl.dialects.contents import whole_extents
from cinn_xdsl.dialects.directives import Untyped, untyped
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, type_of
from cinn_xdsl.dialects.operation import Op

_EXTENTS = "(`extents` $extents^)?"
_RESULTS = "attr-dict (`:` type($outputs)^)?"


@irdl_attr_definition
class OpaqueType(ParametrizedAttribute, TypeAttribute):
    """A value that only foreign ops can read, such as a complex tensor or a list of strings."""

    name = "hlir.opaque"


def is_opaque(value: SSAValue) -> bool:
    return isinstance(value.type, OpaqueType)


class _PureUnlessOrdered(MemoryEffect):
    @classmethod
    def get_effects(cls, op: IRDLOperation) -> set[EffectInstance]:  # type: ignore[override]
        return {EffectInstance(MemoryEffectKind.WRITE)} if "ordered" in op.properties else set()


@irdl_op_definition
class ForeignOp(Op):
    """An op that its framework runs, as a step of the host between compiled subgraphs.

    `call` has what the framework needs besides the operands, and may refer to the values of `extents`. A new
    symbol in a result's shape takes its value from that result. `ordered` ops, such as random ones, keep
    their order among themselves, and are never dropped or merged.
    """

    name = "hlir.foreign"
    framework = prop_def(StringAttr)
    op_name = prop_def(StringAttr)
    inputs = var_operand_def(ANY_TENSOR | base(OpaqueType))
    extents = opt_prop_def(ExprsAttr)
    ordered = opt_prop_def(UnitAttr)
    reason = opt_prop_def(StringAttr)
    call = opt_prop_def(StringAttr)
    outputs = var_result_def(ANY_TENSOR | base(OpaqueType))
    traits = traits_def(_PureUnlessOrdered())
    custom_directives = (Untyped,)
    assembly_format = (
        f"$framework $op_name `(` {untyped('inputs')} `)` {_EXTENTS} (`ordered` $ordered^)? "
        f"(`because` $reason^)? (`call` $call^)? {_RESULTS}"
    )

    def __init__(
        self,
        framework: str,
        name: str,
        inputs: Sequence[SSAValue],
        types: Sequence[Attribute],
        *,
        reason: str,
        call: str,
        extents: Sequence[Expr] = (),
        ordered: bool = False,
    ) -> None:
        texts = {"framework": framework, "op_name": name, "reason": reason, "call": call}
        super().__init__(
            operands=[inputs],
            result_types=[types],
            properties={
                **{key: StringAttr(text) for key, text in texts.items()},
                "extents": ExprsAttr(tuple(extents)) if extents else None,
                "ordered": UnitAttr() if ordered else None,
            },
        )

    @property
    def result_symbols(self) -> list[str]:
        """Those that are a whole extent of a result, and so can take their value from it."""
        return whole_extents(self.outputs)

    def verify_(self) -> None:
        for value in (*self.inputs, *self.outputs):
            if not is_opaque(value):
                type_of(value)


@irdl_op_definition
class SubgraphOp(Op):
    """Runs the module of that name, which is a program of its own at any stage.

    After the operands, the module takes an empty `bool[n, 0]` for each of `extents`, to learn its value.
    """

    name = "hlir.subgraph"
    callee = prop_def(SymbolRefAttr)
    inputs = var_operand_def(ANY_TENSOR)
    extents = opt_prop_def(ExprsAttr)
    outputs = var_result_def(ANY_TENSOR)
    traits = traits_def(Pure())
    custom_directives = (Untyped,)
    assembly_format = f"$callee `(` {untyped('inputs')} `)` {_EXTENTS} {_RESULTS}"

    def __init__(
        self, callee: str, inputs: Sequence[SSAValue], extents: Sequence[Expr], types: Sequence[Attribute]
    ) -> None:
        super().__init__(
            operands=[inputs],
            result_types=[types],
            properties={
                "callee": SymbolRefAttr(callee),
                "extents": ExprsAttr(tuple(extents)) if extents else None,
            },
        )

    @property
    def label(self) -> str:
        return ".".join(part.data for part in (self.callee.root_reference, *self.callee.nested_references))

    def verify_(self) -> None:
        for value in (*self.inputs, *self.outputs):
            type_of(value)


def extents_of(op: ForeignOp | SubgraphOp) -> tuple[Expr, ...]:
    return () if op.extents is None else op.extents.data
