"""Convolution, its transpose, and their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.formulas import (
    constants,
    cropped,
    expect_elements,
    per_axis,
    summed,
    wide,
)
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


class _Convolution:
    """A convolution takes a `source` to an `image` by its weights. A transposed one goes the other way."""

    def __init__(self, b: ModelBuilder, node: MappedNode) -> None:
        given = node.attributes
        self._b, self._shape = b, shape_of(given["weight"])
        self._kernel = constants(self._shape[2:], "kernel's size")
        self._strides, self._padding, self._dilations = (
            per_axis(node, name, len(self._kernel)) for name in ("stride", "padding", "dilation")
        )
        (self._groups,) = constants([given["groups"]], "number of groups")
        self._spans = [(size - 1) * gap + 1 for size, gap in zip(self._kernel, self._dilations)]
        self._weight = wide(b, given["weight"]).value
        expect_elements(b, [*self._shape, *shape_of(given["input"])[2:]])

    def image(self, source: SSAValue, extents: Sequence[Expr]) -> SSAValue:
        return self._b.conv(
            self._covered(source, extents),
            self._weight,
            strides=self._strides,
            dilations=self._dilations,
            groups=self._groups,
        )

    def source(self, image: SSAValue, extents: Sequence[Expr]) -> SSAValue:
        b, groups = self._b, self._groups
        if max(self._strides) > 1:
            ends = zip(self._reaches(shape_of(image)[2:]), self._padding, extents)
            high = [reach - low - extent for reach, low, extent in ends]
            steps = {"strides": self._strides, "dilations": self._dilations}
            return b.conv_transpose(image, self._weight, low=self._padding, high=high, groups=groups, **steps)
        # With padding of just the right width, nothing is computed only to be cut off.
        starts = [low + 1 - span for low, span in zip(self._padding, self._spans)]
        image = self._cropped(image, starts, [n + span - 1 for n, span in zip(extents, self._spans)])
        outputs, inputs, *kernel = self._shape
        weight = b.reshape(self._weight, [groups, outputs // groups, inputs, *kernel])
        weight = b.reshape(b.moveaxis(weight, 1, 2), [groups * inputs, outputs // groups, *kernel])
        flipped = b.flip(weight, range(2, len(self._shape)))
        return b.conv(image, flipped, dilations=self._dilations, groups=groups)

    def weights(self, source: SSAValue, image: SSAValue) -> SSAValue:
        """Each is a sum over all pixels, which are the depth of one product."""
        b, groups, rank = self._b, self._groups, len(self._kernel)
        (outputs, inputs, *kernel), (batch, _, *extents) = self._shape, shape_of(image)
        source = b.moveaxis(self._covered(source, extents), 1, -1)
        seen = b.emit(hlir.WindowsOp(source, range(1, rank + 1), kernel, self._strides, self._dilations))
        pixels, taps = batch * product(extents), product(kernel)
        seen = b.reshape(seen, [pixels, groups, inputs, taps])
        seen = b.reshape(b.transpose(seen, [1, 3, 2, 0]), [groups, taps * inputs, pixels])
        image = b.reshape(b.moveaxis(image, 1, -1), [pixels, groups, outputs // groups])
        sums = b.matmul(seen, b.moveaxis(image, 1, 0))
        sums = b.transpose(b.reshape(sums, [groups, taps, inputs, outputs // groups]), [0, 3, 2, 1])
        return b.reshape(sums, self._shape)

    def _reaches(self, extents: Sequence[Expr]) -> list[Expr]:
        """How much of the padded source the windows of an image span."""
        return [(n - 1) * stride + span for n, stride, span in zip(extents, self._strides, self._spans)]

    def _covered(self, source: SSAValue, extents: Sequence[Expr]) -> SSAValue:
        return self._cropped(source, [-low for low in self._padding], self._reaches(extents))

    def _cropped(self, value: SSAValue, starts: Sequence[int], counts: Sequence[Expr]) -> SSAValue:
        """Any padding is stored, so it is channels-last, as the product reads it."""
        return self._b.moveaxis(cropped(self._b, self._b.moveaxis(value, 1, -1), 1, starts, counts), -1, 1)


@maps("convolution")
def _convolution(b: ModelBuilder, node: MappedNode) -> SSAValue:
    convolution, type = _Convolution(b, node), result_type(node)
    direction = convolution.source if node.attributes["transposed"] else convolution.image
    result = Term(b, direction(wide(b, node.inputs[0]).value, type.shape[2:]))
    if (bias := node.attributes["bias"]) is not None:
        result += wide(b, b.expand_dims(bias, range(2 - type.rank, 0)))
    return result.value


@maps("convolution_backward")
def _convolution_backward(b: ModelBuilder, node: MappedNode) -> list[SSAValue | None]:
    convolution, is_transposed = _Convolution(b, node), node.attributes["transposed"]
    gradient, x = (wide(b, each).value for each in node.inputs[:2])
    direction = convolution.image if is_transposed else convolution.source
    pixels = [0, *range(2, len(shape_of(x)))]
    makers: tuple[Callable[[], SSAValue], ...] = (
        lambda: direction(gradient, shape_of(x)[2:]),
        lambda: convolution.weights(*((gradient, x) if is_transposed else (x, gradient))),
        lambda: summed(b, Term(b, gradient), pixels, keepdims=False).value,
    )
    return [None if type is None else make() for type, make in zip(node.types, makers)]
