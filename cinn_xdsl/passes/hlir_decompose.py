"""Turns each composite into the primitives that a NumPy user would write."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir import AddOp, DivOp, ExpOp, MulOp, SubOp
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.frontends.builder import Builder
from cinn_xdsl.passes.base import Rewriter, apply_patterns


@dataclass(frozen=True)
class HlirDecompose(ModulePass):
    """Replace softmax, the norms, the activations and mean with primitives."""

    name = "hlir-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # xdsl-opt's parser leaves builtin tensor types, which would not equal those of the new ops.
        adopt_tensor_types(op)
        apply_patterns(op, [decompose], recursively=False, erase_dead=False)


def decompose(op: hlir.CompositeOp, rewriter: Rewriter) -> None:
    def insert(new: Operation) -> None:
        # `hlir-require-shapes` adds the requirements, each once and outside any fusion.
        if not isinstance(new, hlir.RequireOp):
            rewriter.insert(new)

    b, dtype = Builder(insert), op.type.dtype
    operands = (b.cast(operand, dtype.accumulator) for operand in op.operands)
    rewriter.replace_with(b.cast(_RULES[type(op)](b, op, *operands), dtype))


def _relu(b: Builder, op: hlir.ReluOp, x: SSAValue) -> SSAValue:
    return b.apply(hlir.MaxOp, x, 0)


def _sigmoid(b: Builder, op: hlir.SigmoidOp, x: SSAValue) -> SSAValue:
    return b.apply(DivOp, 1, _one_plus_exp_of_minus(b, x))


def _silu(b: Builder, op: hlir.SiluOp, x: SSAValue) -> SSAValue:
    return b.apply(DivOp, x, _one_plus_exp_of_minus(b, x))


def _one_plus_exp_of_minus(b: Builder, x: SSAValue) -> SSAValue:
    return b.apply(AddOp, 1, b.apply(ExpOp, b.apply(hlir.NegOp, x)))


def _gelu(b: Builder, op: hlir.GeluOp, x: SSAValue) -> SSAValue:
    return _gated(b, x, b.apply(hlir.ErfOp, b.apply(MulOp, x, math.sqrt(0.5))))


def _gelu_tanh(b: Builder, op: hlir.GeluTanhOp, x: SSAValue) -> SSAValue:
    cubic = b.apply(MulOp, b.apply(MulOp, b.apply(MulOp, op.CUBIC, x), x), x)
    return _gated(b, x, b.apply(hlir.TanhOp, b.apply(MulOp, op.SCALE, b.apply(AddOp, x, cubic))))


def _gated(b: Builder, x: SSAValue, gate: SSAValue) -> SSAValue:
    """`0.5 * x * (1 + gate)`."""
    return b.apply(MulOp, b.apply(MulOp, 0.5, x), b.apply(AddOp, 1, gate))


def _mean(b: Builder, op: hlir.MeanOp, x: SSAValue) -> SSAValue:
    return b.mean(x, op.reduced_axes)


def _softmax(b: Builder, op: hlir.SoftmaxOp, x: SSAValue) -> SSAValue:
    exps = b.apply(ExpOp, _shifted(b, op, x))
    return b.apply(DivOp, exps, b.reduce(hlir.SumOp, exps, op.reduced_axes, keepdims=True))


def _log_softmax(b: Builder, op: hlir.LogSoftmaxOp, x: SSAValue) -> SSAValue:
    shifted = _shifted(b, op, x)
    total = b.reduce(hlir.SumOp, b.apply(ExpOp, shifted), op.reduced_axes, keepdims=True)
    return b.apply(SubOp, shifted, b.apply(hlir.LogOp, total))


def _shifted(b: Builder, op: hlir.SoftmaxLikeOp, x: SSAValue) -> SSAValue:
    return b.apply(SubOp, x, b.reduce(hlir.ReduceMaxOp, x, op.reduced_axes, keepdims=True))


def _rms_norm(b: Builder, op: hlir.RmsNormOp, x: SSAValue, scale: SSAValue) -> SSAValue:
    return _scaled(b, op, x, b.mean(b.apply(MulOp, x, x), op.reduced_axes, keepdims=True), scale)


def _standardise(b: Builder, op: hlir.NormOp, x: SSAValue, scale: SSAValue, bias: SSAValue) -> SSAValue:
    """A norm with the statistics of `x`. They keep no axes at first, so that `cse` finds the user's own."""
    statistics = b.mean(x, op.reduced_axes), b.variance(x, op.reduced_axes)
    mean, variance = (b.expand_dims(value, op.reduced_axes) for value in statistics)
    scaled = _scaled(b, op, b.apply(SubOp, x, mean), variance, scale)
    return b.apply(AddOp, scaled, b.expand_dims(bias, op.shared_axes))


def _batch_norm(b: Builder, op: hlir.BatchNormOp, x: SSAValue, scale: SSAValue, *rest: SSAValue) -> SSAValue:
    bias, mean, variance = (b.expand_dims(value, op.shared_axes) for value in rest)
    return b.apply(AddOp, _scaled(b, op, b.apply(SubOp, x, mean), variance, scale), bias)


def _scaled(b: Builder, op: hlir.NormOp, x: SSAValue, variance: SSAValue, scale: SSAValue) -> SSAValue:
    # A composite fixes no order of rounding, so it divides once for each statistic, not for each element.
    factor = b.apply(DivOp, 1, b.apply(hlir.SqrtOp, b.apply(AddOp, variance, op.epsilon.value.data)))
    return b.apply(MulOp, b.apply(MulOp, x, factor), b.expand_dims(scale, op.shared_axes))


_RULES: dict[type[Any], Callable[..., SSAValue]] = {
    hlir.ReluOp: _relu,
    hlir.SigmoidOp: _sigmoid,
    hlir.SiluOp: _silu,
    hlir.GeluOp: _gelu,
    hlir.GeluTanhOp: _gelu_tanh,
    hlir.MeanOp: _mean,
    hlir.SoftmaxOp: _softmax,
    hlir.LogSoftmaxOp: _log_softmax,
    hlir.RmsNormOp: _rms_norm,
    hlir.LayerNormOp: _standardise,
    hlir.BatchNormTrainingOp: _standardise,
    hlir.BatchNormOp: _batch_norm,
}
