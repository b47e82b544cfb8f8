"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder, Unsupported
from cinn_xdsl.frontends.paddle.mappers.activations import FORMULAS
from cinn_xdsl.frontends.paddle.mappers.arguments import chosen, maps

Cell: TypeAlias = Callable[[list[Term], list[Term], list[Term]], list[Term]]
"""The next state, from each gate's part of the input, its part of the hidden state, and the state."""

_sigmoid = FORMULAS["sigmoid"]


def _lstm(fed: list[Term], kept: list[Term], state: list[Term]) -> list[Term]:
    admit, remember, candidate, show = (a + b for a, b in zip(fed, kept))
    memory = _sigmoid(remember) * state[1] + _sigmoid(admit) * candidate.apply(hlir.TanhOp)
    return [_sigmoid(show) * memory.apply(hlir.TanhOp), memory]


def _gru(fed: list[Term], kept: list[Term], state: list[Term]) -> list[Term]:
    candidate = (fed[2] + _sigmoid(fed[0] + kept[0]) * kept[2]).apply(hlir.TanhOp)
    return [(state[0] - candidate) * _sigmoid(fed[1] + kept[1]) + candidate]


# With the number of gates.
_CELLS: dict[str, tuple[Cell, int]] = {
    "LSTM": (_lstm, 4),
    "GRU": (_gru, 3),
    "RNN_TANH": (lambda fed, kept, _: [(fed[0] + kept[0]).apply(hlir.TanhOp)], 1),
    "RNN_RELU": (lambda fed, kept, _: [FORMULAS["relu"](fed[0] + kept[0])], 1),
}


@maps("rnn")
def _rnn(
    b: ModelBuilder,
    x: SSAValue,
    pre_state: Sequence[SSAValue],
    weight_list: Sequence[SSAValue],
    sequence_length: SSAValue | None = None,
    *,
    mode: str,
    num_layers: int,
    is_bidirec: bool,
    dropout_prob: float = 0,
    is_test: bool = False,
    input_size: int = 0,
    hidden_size: int = 0,
) -> tuple[SSAValue, None, list[SSAValue]]:
    """It is unrolled along axis 0. Each sweep has two matrices, and after all of those two biases."""
    if dropout_prob and not is_test:
        raise Unsupported("it drops at random: call eval() on the model before saving it")
    (cell, gates), directions = chosen("mode", mode, _CELLS), 1 + is_bidirec
    if len(weight_list) != 4 * (sweeps := num_layers * directions):
        raise CinnValueError(f"it has {len(weight_list)} weights, but needs {4 * sweeps}")

    def affine(value: SSAValue, index: int) -> SSAValue:
        product = b.matmul(value, b.transpose(weight_list[index]))
        return b.apply(hlir.AddOp, product, weight_list[2 * sweeps + index])

    def row(value: SSAValue, index: int) -> SSAValue:
        return b.squeeze(b.slice(value, 0, index, index + 1), 0)

    def by_gate(value: SSAValue) -> list[Term]:
        return [Term(b, part) for part in b.split(value, gates, -1)]

    times, finals = range(b.number(shape_of(x)[0])), []
    for layer in range(num_layers):
        halves = []
        for sweep in range(layer * directions, (layer + 1) * directions):
            fed, state, shown = affine(x, 2 * sweep), [Term(b, row(s, sweep)) for s in pre_state], {}
            for time in reversed(times) if sweep % directions else times:
                new = cell(by_gate(row(fed, time)), by_gate(affine(state[0].value, 2 * sweep + 1)), state)
                shown[time] = new[0]
                if sequence_length is not None:
                    is_live = Term(b, b.expand_dims(sequence_length, 1)).cast(DType.i64) > time
                    shown[time] = new[0].where(is_live, 0)
                    new = [after.where(is_live, before) for after, before in zip(new, state)]
                state = new
            halves.append(b.stack([shown[time].value for time in times]))
            finals.append([each.value for each in state])
        x = b.concat(halves, -1)
    return x, None, [b.stack(parts) for parts in zip(*finals)]
