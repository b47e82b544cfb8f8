"""How two partial results of a reduction combine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from cinn_xdsl.backends.elements.casts import round_to
from cinn_xdsl.backends.elements.emitter import Value, Values, at_least, where
from cinn_xdsl.backends.elements.floats import isnan
from cinn_xdsl.backends.elements.table import apply
from cinn_xdsl.base.dtypes import DType

_Order = Callable[[Value, Value], Value]

# The reducers of one value, and the operation of each.
PLAIN_REDUCERS = {"add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}


def combine(kind: str, dtypes: Sequence[DType], state: Values, other: Values) -> Values:
    """Merge two states of the reducer `kind`, whose values have `dtypes`."""
    if kind in PLAIN_REDUCERS:
        # With the state second, minimum and maximum test only the new value for NaN, off the critical path.
        return (apply(PLAIN_REDUCERS[kind], dtypes[0], (other[0], state[0])),)
    return [round_to(value, dtype) for value, dtype in zip(_TUPLE_REDUCERS[kind](state, other), dtypes)]


def _beats(no_better: _Order, x: Value, best: Value) -> Value:
    """Whether `x` is strictly better. NaN is better than any number, and ties with NaN."""
    better = ~no_better(x, best)
    return better & ~isnan(best) if x.dtype.kind == "f" else better


def _pick_next(no_better: _Order, state: Values, other: Values) -> Values:
    """The better (value, index), where `other` has the later index and so loses a tie."""
    take = _beats(no_better, other[0], state[0])
    return [where(take, new, old) for new, old in zip(other, state)]


def _pick(no_better: _Order, state: Values, other: Values) -> Values:
    """The better (value, index), and the lower index in a tie."""
    (best, best_index), (x, index) = state, other
    take = _beats(no_better, x, best) | (~_beats(no_better, best, x) & (index < best_index))
    return where(take, x, best), where(take, index, best_index)


def _merge_moments(state: Values, other: Values) -> Values:
    """Chan's formula, on (count, mean, sum of squared deviations)."""
    (count, mean, squares), (other_count, other_mean, other_squares) = state, other
    total = count + other_count
    # An empty side's mean is no data. The distance to it could overflow, and make a NaN of 0 * inf.
    distance = where((count == 0) | (other_count == 0), 0, other_mean - mean)
    shift = distance * (other_count / at_least(total, 1))
    merged_squares = squares + other_squares + shift * distance * count
    return total, where(count == 0, other_mean, mean + shift), merged_squares


_TUPLE_REDUCERS: dict[str, Callable[[Values, Values], Values]] = {
    "argmin": partial(_pick, Value.__ge__),
    "argmax": partial(_pick, Value.__le__),
    "argmin_next": partial(_pick_next, Value.__ge__),
    "argmax_next": partial(_pick_next, Value.__le__),
    "variance": _merge_moments,
}
