"""Turns the values that are known at compile time into weights, which are computed when they are read."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Block, SSAValue

from cinn_xdsl.base.weights import LARGE, Weight
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.frontends.builder import shape_of


class Folder:
    def __init__(self) -> None:
        self._recipes: dict[SSAValue, tuple[Weight, bool]] = {}

    def constant(self, value: SSAValue) -> hlir.ConstantOp:
        """It is kept out of the text only if it comes from a weight that was."""
        weight, is_outside = self._recipe(value)
        is_large = is_outside and weight.count > LARGE
        return hlir.ConstantOp(weight if is_large else weight.view([-1]), hlir.type_of(value))

    def array(self, value: SSAValue) -> Array:
        """Reads the weights behind it now, and keeps nothing."""
        return self._recipe(value)[0].view([extent.evaluate({}) for extent in shape_of(value)])

    def _recipe(self, value: SSAValue) -> tuple[Weight, bool]:
        if value not in self._recipes:
            op = value.owner
            assert isinstance(op, hlir.TensorOp)
            if isinstance(op, hlir.ConstantOp) and op.elements.weight is not None:
                self._recipes[value] = op.elements.weight, True
            else:
                operands = [self._recipe(operand) for operand in op.operands]
                weight = _result_of(op, [weight for weight, _ in operands])
                self._recipes[value] = weight, any(is_outside for _, is_outside in operands)
        return self._recipes[value]


def _result_of(op: hlir.TensorOp, operands: list[Weight]) -> Weight:
    # The recipe outlives the module, so it has a copy of the op that refers to nothing there.
    copy = op.clone(dict(zip(op.operands, Block(arg_types=op.operand_types).args)))
    shapes = [[extent.evaluate({}) for extent in shape_of(operand)] for operand in op.operands]

    def compute() -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(copy.reference([w.view(shape) for w, shape in zip(operands, shapes)], {}))

    properties = sorted((name, str(attribute)) for name, attribute in op.properties.items())
    recipe = op.name, properties, op.type.brief, shapes, [weight.key for weight in operands]
    return Weight.derived(recipe, op.type.dtype, op.type.size.evaluate({}), compute)
