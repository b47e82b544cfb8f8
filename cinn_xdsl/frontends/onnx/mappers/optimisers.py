"""One step of each optimiser of `ai.onnx.preview.training`."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.operands import chosen, maps, scalar


def _momentum(node: MappedNode, rate: Term, count: Term, x: Term, gradient: Term, speed: Term) -> list[Term]:
    alpha = node.attributes["alpha"]
    speed = speed * alpha + (gradient * node.attributes["beta"]).where(count > 0, gradient)
    step = chosen(node, "mode", {"standard": speed, "nesterov": gradient + speed * alpha})
    return [x - rate.cast(dtype_of(x.value)) * step, speed]


def _adagrad(node: MappedNode, rate: Term, count: Term, x: Term, gradient: Term, squares: Term) -> list[Term]:
    rate = (rate / (count * node.attributes.get("decay_factor", 0.0) + 1)).cast(dtype_of(x.value))
    squares += gradient * gradient
    return [
        x - rate * gradient / (squares.apply(hlir.SqrtOp) + node.attributes.get("epsilon", 1e-6)),
        squares,
    ]


def _adam(
    node: MappedNode, rate: Term, count: Term, x: Term, gradient: Term, speed: Term, squares: Term
) -> list[Term]:
    alpha, beta = node.attributes.get("alpha", 0.9), node.attributes.get("beta", 0.999)
    speed = speed * alpha + gradient * (1 - alpha)
    squares = squares * beta + gradient * gradient * (1 - beta)
    first, second = (
        1 - Term(x.builder, x.builder.apply(hlir.PowOp, base, count.value)) for base in (alpha, beta)
    )
    rate = (rate * second.apply(hlir.SqrtOp) / first).where(count > 0, rate).cast(dtype_of(x.value))
    moved = x - rate * (speed / (squares.apply(hlir.SqrtOp) + node.attributes.get("epsilon", 1e-6)))
    return [moved * (1 - node.attributes.get("norm_coefficient_post", 0.0)), speed, squares]


# Each rule, and how many inputs it has for each tensor that it updates.
_RULES: dict[str, tuple[Callable[..., list[Term]], int]] = {
    "ai.onnx.preview.training.Momentum": (_momentum, 3),
    "ai.onnx.preview.training.Adagrad": (_adagrad, 3),
    "ai.onnx.preview.training.Adam": (_adam, 4),
}


@maps(*_RULES)
def _optimiser(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    rule, each = _RULES[node.op]
    rate, count = (Term(b, scalar(b, value, name)).cast(DType.f64) for value, name in zip(node.inputs, "RT"))
    tensors, left = divmod(len(node.inputs) - 2, each)
    if left:
        raise CinnValueError(f"it needs {each} inputs for each tensor, but has {len(node.inputs) - 2} in all")
    updates = []
    for number in range(tensors):
        x, gradient, *state = (Term(b, value) for value in node.inputs[2 + number :: tensors])
        gradient += x * node.attributes.get("norm_coefficient", 0.0)
        updates.append(rule(node, rate, count, x, gradient, *state))
    return [term.value for kind in zip(*updates) for term in kind]
