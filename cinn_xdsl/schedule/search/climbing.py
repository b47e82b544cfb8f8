"""Climbs from the default script, by changing a choice or two of the best so far."""

from __future__ import annotations

import logging
import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.script import Interpreter
from cinn_xdsl.schedule.search import edits, variations
from cinn_xdsl.schedule.search.choices import Choices, Value
from cinn_xdsl.schedule.search.limits import Limits
from cinn_xdsl.schedule.search.problem import Problem
from cinn_xdsl.schedule.tactics.estimates import Estimates

# After this many attempts in a row that gave nothing new, there is probably nothing left.
_MOST_MISSES = 60
# How often a candidate has two parents, has one that is not the best, and differs in a second choice.
_CROSS, _EXPLORE, _LEAP = 0.15, 0.2, 0.25
_ELITE = 4
# A change that slows a script by more than this is less worth making again.
_BLUNDER = 1.5
# Another strategy is climbed too, while it is no more than this many times slower than the best.
_HOPEFUL = 2.0


@dataclass(frozen=True, eq=False)
class Candidate:
    script: sched.ScriptOp
    choices: Choices
    changed: Sequence[str]
    """The questions that it answers differently from its parent."""


class Search:
    """`propose` a candidate, `report` how it did, and repeat. `sizes` are the symbols that it is timed at."""

    def __init__(
        self,
        problem: Problem,
        sizes: Sequence[Mapping[str, int]],
        seed: int = 0,
        start: Mapping[str, object] | None = None,
    ) -> None:
        self._problem, self._random = problem, random.Random(seed)
        interpreter = Interpreter(scheduled := problem.kernel.clone())
        for step in problem.default.steps:
            interpreter.run(step)
        self._limits = Limits(scheduled, problem.machine, sizes)
        self._scripts, self._asked = {str(problem.default)}, set[str]()
        self._effort: Counter[str] = Counter()
        """Spent on each question since it last brought a gain."""
        self._effective: set[str] = set()
        """The questions whose answer alone has been seen to change a script."""
        self._misses = 0
        self._tactics, self._openings = variations.usual_tactics(problem), variations.openings(problem)
        self._leader = self._write(start or {})[1]
        self._times = {self._leader: 1.0}

    @property
    def is_exhausted(self) -> bool:
        return self._misses >= _MOST_MISSES

    def propose(self) -> Candidate | None:
        """Make one attempt, so that the caller can watch the clock. `None` if it gave nothing new."""
        wanted, changed = (self._openings.pop(0), []) if self._openings else self._next_choices()
        self._effort.update(changed)
        self._misses += 1
        self._asked.add(_identity(wanted))
        script, choices = self._write(wanted)
        if script is None or (text := str(script)) in self._scripts:
            self._effort.update(changed)
            return None
        self._scripts.add(text)
        self._effective.update(changed)
        self._misses = 0
        return Candidate(script, choices, changed)

    def report(self, candidate: Candidate, ratio: float, leads: bool) -> None:
        """`ratio` is its time over the leader's, and `leads` is whether it has now taken that place."""
        time = self._times[candidate.choices] = self._times[self._leader] * ratio
        if leads:
            for question in candidate.changed:
                self._effort[question] = 0
            self._leader = candidate.choices
        elif ratio > _BLUNDER:
            self._effort.update(candidate.changed)
        if not math.isfinite(time):
            del self._times[candidate.choices]

    def _write(self, wanted: Mapping[str, object]) -> tuple[sched.ScriptOp | None, Choices]:
        problem, choices = self._problem, Choices(wanted)
        try:
            steps = variations.write_steps(problem, self._tactics, choices)
            steps = edits.edit(steps, kernel := problem.kernel.clone(), Estimates(problem.typical), choices)
            objection = self._limits.objection(kernel)
        except Exception as error:
            # The tactics were not written for these constants, so anything that they raise is a refusal.
            objection = f"{type(error).__name__}: {error}"
        if objection is None:
            return sched.ScriptOp(problem.kernel.label, steps, problem.default.conditions.data), choices
        logging.getLogger(__name__).info("@%s cannot have %s: %s", problem.kernel.label, wanted, objection)
        return None, choices

    def _next_choices(self) -> tuple[dict[str, object], list[str]]:
        """And the questions that now have another answer."""
        for _ in range(_MOST_MISSES):
            parent, changed = self._parent(), list[str]()
            wanted: dict[str, object] = dict(parent.unusual)
            if self._random.random() < _CROSS:
                wanted = {**self._random.choice(self._elite()).unusual, **wanted}
            else:
                changed.append(self._change(wanted, parent.options))
                known = {q: options for q, options in parent.options.items() if q in self._effective}
                if changed[0] in known and self._random.random() < _LEAP:
                    changed.append(self._change(wanted, known))
            if _identity(wanted) not in self._asked:
                break
        return wanted, changed

    def _elite(self) -> list[Choices]:
        return sorted(self._times, key=self._times.__getitem__)[:_ELITE]

    def _parent(self) -> Choices:
        if self._random.random() >= _EXPLORE:
            return self._leader
        strategy, limit = self._leader.unusual.get("strategy"), self._times[self._leader] * _HOPEFUL
        others = [
            c for c, time in self._times.items() if c.unusual.get("strategy") != strategy and time < limit
        ]
        if others and self._random.random() < 0.5:
            return min(others, key=self._times.__getitem__)
        return self._random.choice(self._elite())

    def _change(self, wanted: dict[str, object], questions: Mapping[str, Sequence[Value]]) -> str:
        """Answer one differently: most likely one that has had little effort, and in a small way."""
        weights = [(len(options) - 1) / (1 + self._effort[q]) ** 3 for q, options in questions.items()]
        (question,) = self._random.choices(list(questions), weights)
        usual, *_ = options = questions[question]
        others = [option for option in options if option != wanted.get(question, usual)]
        (wanted[question],) = self._random.choices(others, [1 / (1 + n) for n in range(len(others))])
        if wanted[question] == usual:
            del wanted[question]
        return question


def _identity(wanted: Mapping[str, object]) -> str:
    return repr(sorted(wanted.items()))
