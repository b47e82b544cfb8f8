"""Changes a finished script: the lanes of its vectors, its unrolling, and the hints that it gives."""

from __future__ import annotations

from collections.abc import Sequence

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import CountAttr, ExprAttr
from cinn_xdsl.schedule.script import Interpreter, KernelSchedule
from cinn_xdsl.schedule.search.choices import Choices
from cinn_xdsl.schedule.tactics.accuracy import folds_chunks
from cinn_xdsl.schedule.tactics.estimates import Estimates

# No later step depends on these.
_HINTS = (sched.PrefetchOp, sched.StreamStoreOp, sched.UnrollOp)
# A loop that runs less often than this is not worth a question.
_MIN_UNROLLED_TRIPS = 4


def edit(
    steps: Sequence[sched.StepOp], kernel: sched.KernelOp, costs: Estimates, choices: Choices
) -> list[sched.StepOp]:
    """The steps after their edits, which are applied to `kernel`. It raises if a primitive refuses."""
    kept = _without_some_hints(steps, choices)
    _change_lanes(kept, choices)
    interpreter = Interpreter(kernel)
    for step in kept:
        interpreter.run(step)
    return kept + _unroll_more(KernelSchedule(kernel), costs, choices)


def _without_some_hints(steps: Sequence[sched.StepOp], choices: Choices) -> list[sched.StepOp]:
    kept = list(steps)
    for kind in _HINTS:
        # To drop the only one is to omit its tactic.
        if len(found := [step for step in steps if isinstance(step, kind)]) > 1:
            number = choices.pick(f"drop {kind.name}", range(-1, len(found)))
            if number >= 0:
                kept.remove(found[number])
                found[number].drop_all_references()
    return kept


def _change_lanes(steps: Sequence[sched.StepOp], choices: Choices) -> None:
    """The vectors of one width change together, since a fold must be as wide as what it folds."""
    vectors = [step for step in steps if isinstance(step, sched.VectorizeOp)]
    if len(widths := sorted({step.lanes.data for step in vectors})) < 2:
        return
    changed = {lanes: choices.scaled(f"lanes {rank}", lanes, (2, 0.5)) for rank, lanes in enumerate(widths)}
    for step in vectors:
        lanes, split = step.lanes.data, step.loop.owner
        step.lanes = CountAttr(changed[lanes])
        if isinstance(split, sched.SplitOp) and split.factor.data == lanes:
            split.factor = ExprAttr(Expr.of(changed[lanes]))


def _unroll_more(schedule: KernelSchedule, costs: Estimates, choices: Choices) -> list[sched.StepOp]:
    """Unroll a few iterations of the innermost loops that are still serial, in the bulk of the work."""
    for number, loop in enumerate(_busy_loops(schedule.kernel, costs)):
        if (factor := choices.pick(f"unroll loop {number}", (1, 2, 4, 8))) > 1:
            schedule.unroll(schedule.tile_of(loop, factor))
    return schedule.steps


def _busy_loops(parent: loops.Parent, costs: Estimates) -> list[sched.ForOp]:
    found: list[sched.ForOp] = []
    for loop in costs.heavy(parent):
        is_long = loop.kind == "serial" and costs.trips(loop) >= _MIN_UNROLLED_TRIPS
        fits = is_long and not any(map(folds_chunks, loops.blocks_in(loop)))
        found += _busy_loops(loop, costs) or ([loop] if fits else [])
    return found
