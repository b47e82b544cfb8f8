"""Recurrent layers, unrolled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import as_shape, describe
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import chosen, maps, widened

# Each step is a kernel or two, so this many take minutes to compile.
_MAX_STEPS = 1024

Activation = Callable[[Term], Term]

# Each function, and the defaults of its alpha and beta, if it takes them.
_ACTIVATIONS: dict[str, tuple[Callable[..., Term], tuple[float, ...]]] = {
    "relu": (lambda x: x.at_least(0), ()),
    "tanh": (lambda x: x.apply(hlir.TanhOp), ()),
    "sigmoid": (lambda x: Term(x.builder, x.builder.emit(hlir.SigmoidOp(x.value))), ()),
    "affine": (lambda alpha, beta, x: x * alpha + beta, (1.0, 0.0)),
    "leakyrelu": (lambda alpha, x: x.where(x >= 0, x * alpha), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: x.where(x > alpha, 0), (1.0,)),
    "scaledtanh": (lambda alpha, beta, x: (x * beta).apply(hlir.TanhOp) * alpha, (1.0, 1.0)),
    "hardsigmoid": (lambda alpha, beta, x: (x * alpha + beta).clip(0, 1), (0.2, 0.5)),
    "elu": (lambda alpha, x: x.where(x >= 0, x.apply(hlir.Expm1Op) * alpha), (1.0,)),
    "softsign": (lambda x: x / (abs(x) + 1), ()),
    "softplus": (lambda x: x.at_least(0) + (-abs(x)).apply(hlir.ExpOp).apply(hlir.Log1pOp), ()),
}


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. A step makes the next state of the input's share of the gates and a state."""

    b: ModelBuilder
    node: MappedNode
    recurrence: SSAValue
    bias: Term
    """That of the recurrence."""
    peepholes: SSAValue | None
    activations: Sequence[Activation]

    def gates(self, joined: Term, count: int) -> list[Term]:
        return [Term(self.b, part) for part in self.b.split(joined.value, count, -1)]

    def recurred(self, state: Term, start: ExprLike | None = None, stop: ExprLike | None = None) -> Term:
        """The state's share of the gates from `start` to `stop`."""
        weights, bias = (self.b.slice(each, -1, start, stop) for each in (self.recurrence, self.bias.value))
        return Term(self.b, self.b.matmul(state.value, weights)) + bias

    def activated(self, which: int, x: Term) -> Term:
        limit = self.node.attributes.get("clip")
        return self.activations[which](x if limit is None else x.clip(-limit, limit))

    def plain_step(self, fed: Term, hidden: Term) -> list[Term]:
        return [self.activated(0, fed + self.recurred(hidden))]

    def gru_step(self, fed: Term, hidden: Term) -> list[Term]:
        (update, reset, new), size = self.gates(fed, 3), shape_of(hidden.value)[1]
        is_reset_last = self.node.attributes.get("linear_before_reset")
        shares = (
            self.gates(self.recurred(hidden), 3)
            if is_reset_last
            else self.gates(self.recurred(hidden, 0, size * 2), 2)
        )
        update, reset = self.activated(0, update + shares[0]), self.activated(0, reset + shares[1])
        new += reset * shares[2] if is_reset_last else self.recurred(reset * hidden, size * 2)
        return [(1 - update) * self.activated(1, new) + update * hidden]

    def lstm_step(self, fed: Term, hidden: Term, memory: Term) -> list[Term]:
        enter, leave, keep, new = self.gates(fed + self.recurred(hidden), 4)
        peep = None if self.peepholes is None else self.gates(Term(self.b, self.peepholes), 3)
        if peep:
            enter, keep = enter + peep[0] * memory, keep + peep[2] * memory
        enter = self.activated(0, enter)
        keep = 1 - enter if self.node.attributes.get("input_forget") else self.activated(0, keep)
        memory = keep * memory + enter * self.activated(1, new)
        leave = self.activated(0, leave + peep[1] * memory if peep else leave)
        return [leave * self.activations[2](memory), memory]


# The step, the numbers of gates and of states, and the default activations.
_LAYERS: dict[str, tuple[Callable[..., list[Term]], int, int, list[str]]] = {
    "RNN": (_Cell.plain_step, 1, 1, ["Tanh"]),
    "GRU": (_Cell.gru_step, 3, 1, ["Sigmoid", "Tanh"]),
    "LSTM": (_Cell.lstm_step, 4, 2, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(node: MappedNode, defaults: list[str]) -> Iterator[Activation]:
    names = list(node.attributes.get("activations") or defaults)
    if len(names) < len(defaults) or any(name.lower() not in _ACTIVATIONS for name in names):
        raise CinnValueError(f"it needs {len(defaults)} of ONNX's activations, but has {names}")
    queues = [iter(node.attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    for name in names:
        function, parameters = _ACTIVATIONS[name.lower()]
        yield partial(function, *(next(queue, default) for queue, default in zip(queues, parameters)))


def _at(b: ModelBuilder, value: SSAValue, index: int) -> SSAValue:
    return b.squeeze(b.slice(value, 0, index, index + 1), 0)


@maps(*_LAYERS)
def _recurrent(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    """Unrolled, so it is compiled for each length, up to 1024."""
    step, gates, state_count, defaults = _LAYERS[node.op]
    orders = chosen(node, "direction", {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}, "forward")
    dtype, is_batch_first = dtype_of(node.inputs[0]), node.attributes.get("layout")
    if any(len(shape_of(each)) != 3 for each in node.inputs[:3]):
        raise CinnValueError("the input and the weights must have 3 axes")
    x = widened(b, b.moveaxis(node.inputs[0], 1, 0) if is_batch_first else node.inputs[0])
    length, batch, features = shape_of(x)
    if not 0 < (steps := b.number(length)) <= _MAX_STEPS:
        raise Unsupported(
            f"it is unrolled, and the number of steps must be from 1 to {_MAX_STEPS}, not {steps}"
        )
    size = Expr.of(node.attributes.get("hidden_size", shape_of(node.inputs[2])[2]))

    def parameter(position: int, name: str, *shape: ExprLike, swapped: bool = False) -> SSAValue:
        whole = as_shape([len(orders), *shape])
        if (value := node.input(position)) is None:
            return b.constant(0, dtype.accumulator, whole)
        value = b.moveaxis(value, 1, 0) if swapped else value
        return widened(b, b.conform(value, whole, f"`{name}` must have the shape {describe(whole)}"))

    weights, recurrences = parameter(1, "W", size * gates, features), parameter(2, "R", size * gates, size)
    biases, peepholes = parameter(3, "B", size * gates * 2), parameter(7, "P", size * 3)
    names = ["initial_h", "initial_c"][:state_count]
    starts = [
        parameter(5 + i, name, batch, size, swapped=bool(is_batch_first)) for i, name in enumerate(names)
    ]
    lengths = node.input(4)
    if lengths is not None:
        lengths = Term(b, b.expand_dims(b.conform(lengths, [batch], "each sequence needs a length"), 1))
    activations = list(_activations(node, defaults * len(orders)))
    sequences, ends = [], []
    for direction, order in enumerate(orders):
        input_bias, bias = b.split(_at(b, biases, direction), 2)
        peep = None if node.input(7) is None else _at(b, peepholes, direction)
        recurrence = b.transpose(_at(b, recurrences, direction))
        cell = _Cell(b, node, recurrence, Term(b, bias), peep, activations[direction * len(defaults) :])
        fed = Term(b, b.matmul(x, b.transpose(_at(b, weights, direction)))) + input_bias
        state, outputs = [Term(b, _at(b, start, direction)) for start in starts], []
        for time in range(steps)[::order]:
            new = step(cell, Term(b, _at(b, fed.value, time)), *state)
            outputs.append(new[0] if lengths is None else new[0].where(lengths > time, 0))
            state = new if lengths is None else [n.where(lengths > time, old) for n, old in zip(new, state)]
        sequences.append(b.stack([output.value for output in outputs[::order]]))
        ends.append([(each if lengths is None else each.where(lengths > 0, 0)).value for each in state])
    results = [b.stack(sequences, 1), *(b.stack(states) for states in zip(*ends))]
    results = [b.moveaxis(result, -2, 0) if is_batch_first else result for result in results]
    return [b.cast(result, dtype) for result in results[: node.output_count]]
