"""Products of matrices and vectors."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.frontends.aten.mappers.conversions import expect_one_dtype
from cinn_xdsl.frontends.aten.mappers.formulas import like, summed, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported


@maps("mm", "bmm", "mv", "dot", "vdot")
def _product(b: ModelBuilder, node: MappedNode) -> SSAValue:
    expect_one_dtype(*node.inputs[:2])
    x, y = (b.cast(each, result_type(node).dtype) for each in node.inputs[:2])
    return b.matmul(x, y)


@maps("addmm", "baddbmm", "addmv", "addbmm")
def _added_product(b: ModelBuilder, node: MappedNode) -> SSAValue:
    expect_one_dtype(*node.inputs[:3])
    added, x, y = (wide(b, each) for each in node.inputs[:3])
    alpha, beta = node.attributes["alpha"], node.attributes["beta"]
    if alpha == 0:
        raise Unsupported("whether an alpha of 0 hides a NaN depends on PyTorch's BLAS")
    result = Term(b, b.matmul(x.value, y.value))
    if node.op.startswith("aten.addbmm"):
        result = summed(b, result, 0, keepdims=False)
    if alpha != 1:
        result *= like(b, alpha, result)
    if beta == 0:
        return result.value
    if beta != 1:
        # A beta of 0 hides even a NaN.
        factor = like(b, beta, added)
        added = (added * factor).where(factor.differs(0), 0)
    return (result + added).value
