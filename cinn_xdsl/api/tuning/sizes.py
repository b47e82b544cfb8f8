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

# The bytes of a call that leaves the caches, and of one that does not. A script must suit both.
_LARGE_BYTES, _SMALL_BYTES = 2**25, 2**19
# A kernel that computes much has fewer, so that it takes no longer than moving this many times those.
_WORK_PER_BYTE = 16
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
    size, work = total(type.bytes for type in types), Estimates({}).body_work(kernel)
    conditions += [_MOST_BYTES - size] if size.const is None else []
    typical = {symbol: problem.typical.get(symbol, TYPICAL_EXTENT) for symbol in surroundings.symbols}
    used = sorted(loops.names_in(kernel) & typical.keys())

    def distance(sizes: Mapping[str, int], wanted: int, is_round: bool) -> float:
        """In doublings, from the wanted load above all, and then from the typical shape."""
        load = max(size.evaluate(sizes), work.evaluate(sizes) // _WORK_PER_BYTE, 1)
        strayed = sum(math.log2(sizes[symbol] / typical[symbol]) ** 2 for symbol in used) / _SPREAD**2
        even = 0 if is_round else sum(sizes[symbol] % 2 == 0 for symbol in used)
        return 2 * abs(math.log2(load / wanted)) + strayed + even

    chosen: list[dict[str, int]] = []
    for wanted, is_round in ((_LARGE_BYTES, True), (_SMALL_BYTES, False))[: 2 if used else 1]:
        draws = (_draw(typical, is_round, generator) for _ in range(_DRAWS if typical else 1))
        valid = [sizes for sizes in draws if all(c.evaluate(sizes) >= 0 for c in conditions)]
        if valid:
            chosen.append(min(valid, key=lambda sizes: distance(sizes, wanted, is_round)))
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
