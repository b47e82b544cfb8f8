"""Whole layers, for those who write or import IR. `hlir-decompose` turns them into primitives.

In f16 and bf16, each is computed in f32 and rounded once.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import Float64Type, FloatAttr, f64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import VarConstraint, irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.dialects.attributes import CountAttr, IntsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of

_SAME = VarConstraint("T", ANY_TENSOR)
_PER_FEATURE = VarConstraint("F", ANY_TENSOR)
_NORM_TAIL = " `epsilon` $epsilon attr-dict `:` type($input) `,` type($scale)"

_erf = np.vectorize(math.erf, otypes=[float])


class CompositeOp(TensorOp, ABC):
    KINDS: ClassVar[str] = "f"

    @property
    def source(self) -> TensorType:
        return type_of(self.operands[0])

    def verify_(self) -> None:
        if self.source.dtype.kind not in self.KINDS:
            raise VerifyException(f"{self.name} cannot take {self.source.brief}: cast it first")

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        wide = [array.astype(np.float64) for array in operands] if self.type.dtype.kind == "f" else operands
        return np.asarray(self.formula(*wide)).astype(self.type.dtype.numpy)

    @abstractmethod
    def formula(self, *operands: Any) -> Any:
        """The op's meaning, on float64 arrays."""


class ActivationOp(CompositeOp, ABC):
    input = operand_def(_SAME)
    result = result_def(_SAME)
    assembly_format = "$input attr-dict `:` type($result)"

    def __init__(self, input: SSAValue) -> None:
        super().__init__(operands=[input], result_types=[input.type])


@irdl_op_definition
class ReluOp(ActivationOp):
    name = "hlir.relu"
    KINDS: ClassVar = "iuf"

    def formula(self, *operands: Array) -> Any:
        return np.maximum(operands[0], 0)


@irdl_op_definition
class SigmoidOp(ActivationOp):
    name = "hlir.sigmoid"

    def formula(self, *operands: Array) -> Any:
        return 1 / (1 + np.exp(-operands[0]))


@irdl_op_definition
class SiluOp(ActivationOp):
    name = "hlir.silu"

    def formula(self, *operands: Array) -> Any:
        return operands[0] / (1 + np.exp(-operands[0]))


@irdl_op_definition
class GeluOp(ActivationOp):
    """`0.5 * x * (1 + erf(x / sqrt(2)))`."""

    name = "hlir.gelu"

    def formula(self, *operands: Array) -> Any:
        (x,) = operands
        return 0.5 * x * (1 + _erf(x * math.sqrt(0.5)))


@irdl_op_definition
class GeluTanhOp(ActivationOp):
    """The approximation of gelu by tanh."""

    name = "hlir.gelu_tanh"
    SCALE: ClassVar = math.sqrt(2 / math.pi)
    CUBIC: ClassVar = 0.044715

    def formula(self, *operands: Array) -> Any:
        (x,) = operands
        return 0.5 * x * (1 + np.tanh(self.SCALE * (x + self.CUBIC * x * x * x)))


class ReducingOp(CompositeOp, ABC):
    """A composite that takes statistics along some axes of its first operand."""

    @property
    @abstractmethod
    def reduced_axes(self) -> tuple[int, ...]: ...

    def verify_(self) -> None:
        super().verify_()
        self.expect_axes(self.reduced_axes, self.source)
        if (axes := list(self.reduced_axes)) != sorted(axes):
            raise VerifyException(f"the axes {axes} of {self.name} must be in ascending order")

    def mean(self, values: Array) -> Any:
        count = math.prod(values.shape[axis] for axis in self.reduced_axes)
        return values.sum(self.reduced_axes, keepdims=True) / np.float64(count)


class OverAxesOp(ReducingOp, ABC):
    axes = prop_def(IntsAttr)

    def __init__(
        self, operands: Sequence[SSAValue], axes: Sequence[int], result: Attribute, **properties: Attribute
    ) -> None:
        properties["axes"] = IntsAttr(tuple(sorted(axes)))
        super().__init__(operands=operands, properties=properties, result_types=[result])

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        return self.axes.data


@irdl_op_definition
class MeanOp(OverAxesOp):
    """The result drops `axes`."""

    name = "hlir.mean"
    input = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)
    assembly_format = "$input `over` $axes attr-dict `:` type($input) `->` type($result)"

    def __init__(self, input: SSAValue, axes: Sequence[int]) -> None:
        super().__init__([input], axes, _without(type_of(input), axes))

    def verify_(self) -> None:
        super().verify_()
        self.expect_result(_without(self.source, self.reduced_axes))

    def formula(self, *operands: Array) -> Any:
        return np.squeeze(self.mean(operands[0]), self.reduced_axes)


class SoftmaxLikeOp(OverAxesOp, ABC):
    input = operand_def(_SAME)
    result = result_def(_SAME)
    assembly_format = "$input `over` $axes attr-dict `:` type($result)"

    def __init__(self, input: SSAValue, axes: Sequence[int]) -> None:
        super().__init__([input], axes, input.type)

    def verify_(self) -> None:
        super().verify_()
        if empty := [axis for axis in self.reduced_axes if self.source.shape[axis] == 0]:
            raise VerifyException(
                f"{self.name} has no value over the empty axes {empty} of {self.source.brief}"
            )

    def shifted(self, values: Array) -> Any:
        return values - values.max(self.reduced_axes, keepdims=True)


@irdl_op_definition
class SoftmaxOp(SoftmaxLikeOp):
    """`exp(x) / sum(exp(x))` over `axes`, after subtracting the maximum."""

    name = "hlir.softmax"

    def formula(self, *operands: Array) -> Any:
        exps = np.exp(self.shifted(operands[0]))
        return exps / exps.sum(self.reduced_axes, keepdims=True)


@irdl_op_definition
class LogSoftmaxOp(SoftmaxLikeOp):
    """`x - log(sum(exp(x)))` over `axes`, after subtracting the maximum."""

    name = "hlir.log_softmax"

    def formula(self, *operands: Array) -> Any:
        shifted = self.shifted(operands[0])
        return shifted - np.log(np.exp(shifted).sum(self.reduced_axes, keepdims=True))


class NormOp(ReducingOp, ABC):
    """Every operand after the first has one element for each position along `feature_axes`."""

    epsilon = prop_def(FloatAttr[Float64Type])

    @property
    @abstractmethod
    def feature_axes(self) -> tuple[int, ...]: ...

    @property
    def shared_axes(self) -> tuple[int, ...]:
        """The axes that the other operands are broadcast along."""
        return tuple(axis for axis in range(self.source.rank) if axis not in self.feature_axes)

    def verify_(self) -> None:
        self.expect_axes(self.feature_axes, self.source)
        super().verify_()
        if not 0 <= (epsilon := self.epsilon.value.data) < math.inf:
            raise VerifyException(
                f"the epsilon of {self.name} must be finite and at least 0, but is {epsilon}"
            )
        expected, found = _without(self.source, self.shared_axes), type_of(self.operands[1])
        if found != expected:
            raise VerifyException(
                f"the scale of {self.name} is {found.brief}, but must be {expected.brief} "
                f"for the axes {list(self.feature_axes)} of {self.source.brief}"
            )

    def spread(self, per_feature: Array) -> Array:
        return np.expand_dims(per_feature, self.shared_axes)

    def scaled(self, values: Array, variance: Array, scale: Array) -> Any:
        return values / np.sqrt(variance + self.epsilon.value.data) * self.spread(scale)

    def standardised(self, values: Array, scale: Array, bias: Array) -> Any:
        centred = values - self.mean(values)
        return self.scaled(centred, self.mean(centred * centred), scale) + self.spread(bias)


class LayerNormLikeOp(OverAxesOp, NormOp, ABC):
    def __init__(self, operands: Sequence[SSAValue], axes: Sequence[int], epsilon: float = 1e-5) -> None:
        super().__init__(operands, axes, operands[0].type, epsilon=FloatAttr(epsilon, f64))

    @property
    def feature_axes(self) -> tuple[int, ...]:
        return self.axes.data


@irdl_op_definition
class LayerNormOp(LayerNormLikeOp):
    """`(input - mean) / sqrt(variance + epsilon) * scale + bias`, with the statistics over `axes`."""

    name = "hlir.layer_norm"
    input = operand_def(_SAME)
    scale = operand_def(_PER_FEATURE)
    bias = operand_def(_PER_FEATURE)
    result = result_def(_SAME)
    assembly_format = "$input `,` $scale `,` $bias `over` $axes" + _NORM_TAIL

    def formula(self, *operands: Array) -> Any:
        return self.standardised(*operands)


@irdl_op_definition
class RmsNormOp(LayerNormLikeOp):
    """`input / sqrt(mean(input * input) + epsilon) * scale`, with the mean over `axes`."""

    name = "hlir.rms_norm"
    input = operand_def(_SAME)
    scale = operand_def(_PER_FEATURE)
    result = result_def(_SAME)
    assembly_format = "$input `,` $scale `over` $axes" + _NORM_TAIL

    def formula(self, *operands: Array) -> Any:
        x, scale = operands
        return self.scaled(x, self.mean(x * x), scale)


class BatchNormLikeOp(NormOp, ABC):
    axis = prop_def(CountAttr)
    """The axis of the channels."""

    def __init__(self, operands: Sequence[SSAValue], axis: int, epsilon: float = 1e-5) -> None:
        properties = {"axis": CountAttr(axis), "epsilon": FloatAttr(epsilon, f64)}
        super().__init__(operands=operands, properties=properties, result_types=[operands[0].type])

    @property
    def feature_axes(self) -> tuple[int, ...]:
        return (self.axis.data,)

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        return self.shared_axes


@irdl_op_definition
class BatchNormOp(BatchNormLikeOp):
    """Batch norm for inference, with given statistics for each channel."""

    name = "hlir.batch_norm"
    input = operand_def(_SAME)
    scale = operand_def(_PER_FEATURE)
    bias = operand_def(_PER_FEATURE)
    running_mean = operand_def(_PER_FEATURE)
    running_variance = operand_def(_PER_FEATURE)
    result = result_def(_SAME)
    assembly_format = (
        "$input `,` $scale `,` $bias `,` $running_mean `,` $running_variance `axis` $axis" + _NORM_TAIL
    )

    def formula(self, *operands: Array) -> Any:
        x, scale, bias, mean, variance = operands
        return self.scaled(x - self.spread(mean), self.spread(variance), scale) + self.spread(bias)


@irdl_op_definition
class BatchNormTrainingOp(BatchNormLikeOp):
    """Batch norm with the batch's own statistics.

    To have those too, write `hlir.mean` and `hlir.variance` beside it. They are computed only once.
    """

    name = "hlir.batch_norm_training"
    input = operand_def(_SAME)
    scale = operand_def(_PER_FEATURE)
    bias = operand_def(_PER_FEATURE)
    result = result_def(_SAME)
    assembly_format = "$input `,` $scale `,` $bias `axis` $axis" + _NORM_TAIL

    def formula(self, *operands: Array) -> Any:
        return self.standardised(*operands)


def _without(tensor: TensorType, axes: Sequence[int]) -> TensorType:
    return TensorType.of(tensor.dtype, (n for axis, n in enumerate(tensor.shape) if axis not in axes))
