"""The builder of hlir ops that the front ends and `hlir-decompose` share.

    builder = Builder(block.add_op)
    top = builder.reduce(hlir.ReduceMaxOp, x, -1, keepdims=True)
    y = builder.apply(hlir.MulOp, builder.apply(hlir.SubOp, x, top), 0.5)

It follows NumPy for shapes: operands broadcast, and a negative axis counts from the end. It never promotes
dtypes, since each front end has its own rules for that.
"""

from cinn_xdsl.frontends.builder.arranging import PAD_MODES as PAD_MODES
from cinn_xdsl.frontends.builder.core import (
    Operand as Operand,
    dtype_of as dtype_of,
    shape_of as shape_of,
    splat_of as splat_of,
)
from cinn_xdsl.frontends.builder.einsum import EinsumBuilder
from cinn_xdsl.frontends.builder.layers import LayerBuilder
from cinn_xdsl.frontends.builder.ordering import OrderingBuilder


class Builder(LayerBuilder, EinsumBuilder, OrderingBuilder):
    """Makes hlir ops on SSA values, gives each the current `location`, and hands it to `insert`."""
