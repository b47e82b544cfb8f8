"""Groups independent launches into waves, as far as the memory that this takes allows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from xdsl.ir import SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.planning.steps import Uses, edges_of
from cinn_xdsl.dialects import loop

# A launch that starts early makes its results early. Beyond the scratch that running in turn needs, waves may
# take half as much again, or this many bytes. Launches that need more are long enough to fill the machine.
_SPARE_BYTES = 8 << 20
# One barrier for this many launches already costs nothing.
_WIDEST = 32
# How many waves back a launch may move, which keeps planning linear.
_REACH = 32


@dataclass
class _Wave:
    room: int
    """For more launches."""
    bytes: int
    """No more scratch than this is live in it."""


def choose_waves(steps: Sequence[Uses]) -> list[int]:
    """The earliest wave that each step can join. A native call or a host loop has one to itself."""
    born, dying = _scratch_bytes(steps)
    live = list(accumulate(new - old for new, old in zip(born, [0, *dying])))
    peak = max(live, default=0)
    limit = peak + max(peak // 2, _SPARE_BYTES)
    waves: list[_Wave] = []
    chosen: list[int] = []
    for at, (step, after) in enumerate(zip(steps, edges_of(steps))):
        shares = isinstance(step.op, loop.LaunchOp | loop.BucketsOp)
        earliest = max(0, len(waves) - _REACH, *(chosen[earlier] + 1 for earlier in after))
        best = len(waves)
        for number in reversed(range(earliest, len(waves))) if shares else ():
            if waves[number].bytes + born[at] > limit:
                break
            if waves[number].room:
                best = number
        for wave in waves[best:]:
            wave.bytes += born[at]
        if best == len(waves):
            waves.append(_Wave(_WIDEST if shares else 1, live[at]))
        waves[best].room -= 1
        chosen.append(best)
    return chosen


def _scratch_bytes(steps: Sequence[Uses]) -> tuple[list[int], list[int]]:
    """How much each step is the first to use, and the last."""
    first: dict[SSAValue, int] = {}
    last: dict[SSAValue, int] = {}
    for at, step in enumerate(steps):
        for buffer in step.buffers:
            first.setdefault(buffer, at)
            last[buffer] = at
    born, dying = [0] * len(steps), [0] * len(steps)
    types = {
        buffer: loop.buffer_of(buffer)
        for buffer in first
        if isinstance(buffer.owner, loop.AllocOp) and buffer.owner.scope.data != "output"
    }
    sizes = {type: estimate(type.bytes) for type in set(types.values())}
    for buffer, type in types.items():
        born[first[buffer]] += sizes[type]
        dying[last[buffer]] += sizes[type]
    return born, dying
