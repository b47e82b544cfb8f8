"""Chooses the values of the symbols at which a bucket is checked and timed."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import TYPICAL_EXTENT
from cinn_xdsl.api.tuning.isolation import Surroundings
from cinn_xdsl.base.expr import total
from cinn_xdsl.dialects import loop as loop_dialect
from cinn_xdsl.schedule.search.problem import Problem
from cinn_xdsl.schedule.tactics.estimates import Estimates

# As bytes moved: a call that leaves the caches, and one that does not. A script must suit both.
_LARGE_WORK, _SMALL_WORK = 2**25, 2**20
_MOST_BYTES = 2**28
_DRAWS = 600
# A size is drawn within about this many doublings of its typical value.
_SPREAD = 5


def choose_sizes(problem: Problem, surroundings: Surroundings) -> list[dict[str, int]]:
    """A large case with round sizes, and then a small one with ragged sizes. Empty if none was found."""
    kernel, generator = problem.kernel, random.Random(0)
    types = [*map(loop_dialect.buffer_of, kernel.args)]
    conditions = [*surroundings.requirements, *kernel.conditions.data]
    conditions += [extent - 1 for type in types for extent in type.shape if extent.const is None]
    conditions += [_MOST_BYTES - size for size in [total(type.bytes for type in types)] if size.const is None]
    work, used = Estimates({}).body_work(kernel), loops.names_in(kernel)
    typical = {symbol: problem.typical.get(symbol, TYPICAL_EXTENT) for symbol in surroundings.symbols}

    def distance(sizes: Mapping[str, int], wanted: int) -> float:
        changes = (math.log2(sizes[symbol] / usual) for symbol, usual in typical.items() if symbol in used)
        strayed = sum(change**2 for change in changes) / _SPREAD
        return strayed + 2 * abs(math.log2(max(work.evaluate(sizes), 1) / wanted))

    chosen: list[dict[str, int]] = []
    for wanted, is_round in ((_LARGE_WORK, True), (_SMALL_WORK, False)):
        draws = (_draw(typical, is_round, generator) for _ in range(_DRAWS if typical else 1))
        valid = [sizes for sizes in draws if all(c.evaluate(sizes) >= 0 for c in conditions)]
        if valid and not (chosen and used.isdisjoint(typical)):
            chosen.append(min(valid, key=lambda sizes: distance(sizes, wanted)))
    return chosen


def _draw(typical: Mapping[str, int], is_round: bool, generator: random.Random) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for symbol, usual in typical.items():
        size = max(round(usual * 2 ** generator.gauss(0, _SPREAD)), 1)
        if is_round and size > 16:
            size = 1 << size.bit_length() - 1
        # Programs often require that two sizes are equal, or that one is even.
        if sizes and generator.random() < 0.25:
            size = generator.choice([*sizes.values()])
        sizes[symbol] = size
    return sizes
