"""Searches one bucket of a kernel until a deadline: proposes, checks, races, and hands on each winner."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cinn_xdsl.api.tuning import racing
from cinn_xdsl.api.tuning.bench import Job
from cinn_xdsl.api.tuning.isolation import Surroundings
from cinn_xdsl.api.tuning.records import Gain
from cinn_xdsl.api.tuning.worker import OutOfTime, Stopped, Worker
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import ALWAYS
from cinn_xdsl.schedule.search.climbing import Search
from cinn_xdsl.schedule.search.problem import Problem

# A candidate is stopped once it has taken this many times what it took to prepare the default, and a second.
_PATIENCE = 3
# What has won its way to this speedup is spared another race with a default that is so slow.
_BEYOND_DOUBT = 3.0


@dataclass(frozen=True)
class Best:
    script: sched.ScriptOp
    gain: Gain


class Trials:
    """`best` is what to keep at any moment: the default, or what has been seen to beat it by a margin."""

    def __init__(
        self,
        problem: Problem,
        sizes: Sequence[Mapping[str, int]],
        surroundings: Surroundings,
        target: str,
        worker: Worker,
        clock: Callable[[], float],
    ) -> None:
        self._problem, self._surroundings, self._worker, self._clock = problem, surroundings, worker, clock
        self._job = Job(target, self._program(problem.default), sizes)
        self._leader, self._patience, self._limit = self._job.default, math.inf, math.inf
        self.best = Best(problem.default, Gain())
        self.candidates = 0

    def run(self, start: Best, seed: int, deadline: float, limit: float) -> Iterator[None]:
        """Yields after each candidate. None starts after `deadline`, and all work stops at `limit`.

        It raises if the default cannot be run.
        """
        self.best, self._limit = start, limit
        try:
            self._begin()
            self._review(start)
            yield
            search = Search(self._problem, self._job.sizes, seed, self.best.gain.choices)
            while self._clock() < deadline and not search.is_exhausted:
                if (candidate := search.propose()) is not None:
                    self.candidates += 1
                    search.report(candidate, *self._try(candidate.script, candidate.choices.unusual))
                    yield
        except OutOfTime:
            return

    def _begin(self) -> None:
        started = self._clock()
        self._worker.begin(self._job, self._limit - started)
        self._patience = 1 + _PATIENCE * (self._clock() - started)

    def _review(self, start: Best) -> None:
        """A recorded script may have lost its lead, if a later release has a better default."""
        if (program := self._program(start.script)) == self._job.default:
            return
        race = racing.Race(self._seconds, program, self._job.default)
        # One noisy final is no reason to drop it.
        if self._worker.fault(program, self._allowed) is None and (race.final(1) or race.ratio < 1):
            self._leader = program
        else:
            self.best = Best(self._problem.default, Gain())

    def _try(self, script: sched.ScriptOp, choices: Mapping[str, object]) -> tuple[float, bool]:
        """Its time over the leader's, and whether it is the leader now."""
        program, log = self._program(script), logging.getLogger(__name__)
        try:
            if fault := self._worker.fault(program, self._allowed):
                raise CinnError(f"its result is wrong: {fault}")
            race = racing.Race(self._seconds, program, self._leader)
            leads = race.heat() and race.final(racing.LEAD)
            log.info("@%s with %s takes %.3f of the leader's time", script.callee, choices, race.ratio)
            leads = leads and self._promote(program, race.ratio, script, choices)
            return race.ratio, leads
        except CinnError as error:
            log.info("@%s with %s is dropped: %s", script.callee, choices, error.message)
            if isinstance(error, Stopped):
                if self._clock() >= self._limit:
                    raise OutOfTime(error.message) from None
                self._begin()
            return math.inf, False

    def _promote(
        self, program: str, ratio: float, script: sched.ScriptOp, choices: Mapping[str, object]
    ) -> bool:
        """Having beaten the leader, it leads unless the default beats it. To be kept, it needs a margin."""
        if (
            self._leader == self._program(self.best.script)
            and self.best.gain.speedup / ratio >= _BEYOND_DOUBT
        ):
            self.best = Best(script, Gain(self.best.gain.speedup / ratio, choices))
        elif (race := racing.Race(self._seconds, program, self._job.default)).final(racing.KEEP):
            self.best = Best(script, Gain(1 / race.ratio, choices))
        elif race.ratio >= 1:
            return False
        self._leader = program
        return True

    @property
    def _allowed(self) -> float:
        return min(self._patience, self._limit - self._clock())

    def _seconds(self, program: str) -> list[float]:
        return self._worker.seconds(program, self._allowed)

    def _program(self, script: sched.ScriptOp) -> str:
        """The kernel has the conditions of its bucket, so the script needs none."""
        steps = script.clone()
        steps.conditions = ALWAYS
        return str(self._surroundings.program(self._problem.kernel, [steps]))
