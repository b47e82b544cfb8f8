"""Shares a budget among the kernels of a module and their buckets, and records each improvement at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.api.tuning.isolation import Surroundings
from cinn_xdsl.api.tuning.lookup import Entry
from cinn_xdsl.api.tuning.progress import Outcome, announce, progress_bar
from cinn_xdsl.api.tuning.records import Gain
from cinn_xdsl.api.tuning.sizes import choose_sizes
from cinn_xdsl.api.tuning.store import Store, warn
from cinn_xdsl.api.tuning.trials import Best, Trials
from cinn_xdsl.api.tuning.worker import Worker
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.dialects.module import options_of, target_of
from cinn_xdsl.schedule.search.problem import Problem, problems_of
from cinn_xdsl.schedule.tactics.estimates import Estimates

# A candidate that is racing when the budget ends may go on for this share of it, and this many seconds.
_GRACE_SHARE, _GRACE_SECONDS = 0.1, 1.0
# Preparing a kernel takes a while, so a smaller share of the budget than this would try next to nothing.
_LEAST_SECONDS = 2.0


def tune(module: ModuleOp, entries: Sequence[Entry], store: Store, budget: float) -> None:
    """Update the entries whose records have had a smaller budget."""
    pending = [entry for entry in entries if entry.may_replace and entry.record.budget < budget]
    for entry in entries:
        if entry.record.budget >= budget:
            announce(_outcome(entry, entry.record.candidates, None))
    if not pending:
        return
    if pending[0].record.target == "cuda":
        _require_card()
    if not store.is_writable():
        return
    worker = Worker()
    try:
        with progress_bar(budget) as show:
            _Session(module, store, budget, worker, show).run(pending)
    finally:
        worker.stop()


def _require_card() -> None:
    from cinn_xdsl.runtime.cuda import driver

    if not driver.is_available():
        raise CinnValueError(
            'cannot tune for the target "cuda": this machine has no GPU to time the candidates on',
            hint="tune on the machine that has the card",
        )


def _outcome(entry: Entry, candidates: int, seconds: float | None) -> Outcome:
    names, speedups = [k.label for k in entry.kernels], [gain.speedup for gain in entry.record.gains]
    return Outcome(names, speedups, candidates, entry.record.budget, seconds)


class _Session:
    def __init__(
        self, module: ModuleOp, store: Store, budget: float, worker: Worker, show: Callable[[str], None]
    ) -> None:
        self._module, self._surroundings = module, Surroundings(module)
        self._store, self._budget, self._worker, self._show = store, budget, worker, show
        self._end = monotonic() + budget
        self._limit = self._end + _GRACE_SHARE * budget + _GRACE_SECONDS
        self._candidates, self._failures = 0, 0

    def run(self, entries: Sequence[Entry]) -> None:
        """The heaviest first. Each has its share of the time that is left, by its work."""
        costs = Estimates({})
        works = [entry.calls * max(costs.size(costs.body_work(entry.kernels[0])), 1) for entry in entries]
        queue = sorted(zip(works, entries), key=lambda pair: -pair[0])
        for number, (work, entry) in enumerate(queue):
            started, before = monotonic(), self._candidates
            deadline = self._share(work / sum(later for later, _ in queue[number:]), self._end)
            try:
                if started < self._end:
                    self._search(entry, deadline)
            except CinnError as error:
                self._failures += 1
                warn(f"cannot tune @{entry.kernels[0].label}: {error.message}")
                continue
            entry.record = replace(entry.record, budget=self._budget)
            self._store.write(entry.key, entry.record, self._surroundings.attributes)
            announce(_outcome(entry, self._candidates - before, monotonic() - started))
        if not self._candidates and not self._failures and monotonic() >= self._end:
            warn(f"tuning tried no candidate in its {self._budget:g} s. Give it a larger budget.")

    def _share(self, fraction: float, end: float) -> float:
        now = monotonic()
        return min(now + max((end - now) * fraction, _LEAST_SECONDS), end)

    def _search(self, entry: Entry, deadline: float) -> None:
        self._worker.start()
        problems = problems_of(
            entry.kernels[0], target_of(self._module), options_of(self._module).grid_reduce
        )
        bests = [Best(problem.default, Gain()) for problem in problems]
        if [best.script.conditions for best in bests] == [s.conditions for s in entry.record.scripts]:
            bests = [*map(Best, entry.record.scripts, entry.record.gains)]
        # Rows that are neither very short nor very long are the most common, and their buckets lie between.
        order = sorted(range(len(problems)), key=lambda number: abs(2 * number + 1 - len(problems)))
        for done, number in enumerate(order):
            if monotonic() < deadline:
                self._search_bucket(
                    entry, problems, bests, number, self._share(1 / (len(order) - done), deadline)
                )

    def _search_bucket(
        self, entry: Entry, problems: Sequence[Problem], bests: list[Best], number: int, deadline: float
    ) -> None:
        # The program's requirements may leave a bucket with no calls.
        if not (sizes := choose_sizes(problems[number], self._surroundings)):
            return
        trials = Trials(
            problems[number], sizes, self._surroundings, entry.record.target, self._worker, monotonic
        )
        earlier, recorded = self._candidates, entry.record.candidates
        for _ in trials.run(bests[number], recorded, deadline, self._limit):
            self._candidates = earlier + trials.candidates
            entry.record = replace(entry.record, candidates=recorded + trials.candidates)
            if trials.best is not bests[number]:
                bests[number] = trials.best
                kept = bests if any(best.gain != Gain() for best in bests) else []
                scripts, gains = [best.script for best in kept], [best.gain for best in kept]
                entry.record = replace(entry.record, scripts=scripts, gains=gains)
                self._store.write(entry.key, entry.record, self._surroundings.attributes)
            name, speedup = entry.kernels[0].label, trials.best.gain.speedup
            self._show(f"tuning @{name}: {self._candidates} tried, best {speedup:.2f}x")
