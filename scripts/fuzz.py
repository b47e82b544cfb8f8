"""Fuzz the parsers with damaged files, and the compiler with random graphs.

A case follows from its kind and its seed. It is accepted, refused by an error that names a place, or faulty.
The exit status is 1 if any was faulty. Ctrl-C ends a run, with its report.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fuzzing import files, graphs, ir, models, stored
from fuzzing.cases import Kind, Outcome
from fuzzing.worker import Limits, Worker

GROUPS = {"graphs": graphs.KINDS, "parsers": ir.KINDS | models.KINDS | files.KINDS | stored.KINDS}
VERDICTS = "accepted", "refused", "faulty"
PROGRESS_SECONDS = 60


class Tally:
    def __init__(self) -> None:
        self.start = time.monotonic()
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.faults: defaultdict[str, list[str]] = defaultdict(list)

    @property
    def minutes(self) -> float:
        return (time.monotonic() - self.start) / 60

    @property
    def totals(self) -> Counter[str]:
        return sum(self.counts.values(), Counter[str]())

    def add(self, name: str, seed: int, outcome: Outcome) -> None:
        self.counts[name][outcome.verdict] += 1
        if outcome.fault:
            self.faults[outcome.fault].append(f"{name} {seed}")

    def progress(self) -> str:
        counts = ", ".join(f"{self.totals[verdict]} {verdict}" for verdict in VERDICTS)
        return f"{self.totals.total()} cases in {self.minutes:.1f} minutes: {counts}"

    def report(self) -> Iterator[str]:
        yield f"{'kind':24}" + "".join(f"{verdict:>10}" for verdict in VERDICTS)
        for name, counts in sorted(self.counts.items()):
            yield f"{name:24}" + "".join(f"{counts[verdict]:10}" for verdict in VERDICTS)
        for fault, cases in sorted(self.faults.items(), key=lambda item: -len(item[1])):
            yield f"{len(cases)} of {fault} ({', '.join(cases[:3])})"
        yield self.progress()


def cases_of(kinds: Mapping[str, Kind], first: int) -> Iterator[tuple[str, int]]:
    names, shares = list(kinds), [kind.share for kind in kinds.values()]
    for seed in itertools.count(first):
        yield random.Random(f"kind {seed}").choices(names, shares)[0], seed


def fuzz(kinds: Mapping[str, Kind], options: argparse.Namespace, scratch: Path) -> Tally:
    tally, shown, folder = Tally(), time.monotonic(), scratch / "case"
    worker = Worker(kinds, Limits(options.cpu_seconds, options.megabytes), scratch / "stacks.txt")
    with contextlib.closing(worker), contextlib.suppress(KeyboardInterrupt):
        for name, seed in itertools.islice(cases_of(kinds, options.seed), options.count):
            folder.mkdir()
            tally.add(name, seed, outcome := worker.run(name, seed, folder))
            if outcome.fault:
                (folder / "fault.txt").write_text(outcome.details, errors="backslashreplace")
                saved = shutil.copytree(folder, options.out / f"{name}-{seed}", dirs_exist_ok=True)
                if len(tally.faults[outcome.fault]) == 1:
                    print(f"{saved}: {outcome.fault}", flush=True)
            shutil.rmtree(folder)
            if tally.minutes >= options.minutes:
                break
            if time.monotonic() - shown >= PROGRESS_SECONDS:
                print(tally.progress(), flush=True)
                shown = time.monotonic()
    return tally


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    listing = " ".join(f"The kinds of {group}: {', '.join(kinds)}." for group, kinds in GROUPS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listing)
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help=f"a kind, or a group: {', '.join(GROUPS)} (default: all)")
    add("--count", type=int, help="stop after this many cases")
    add("--minutes", type=float, default=math.inf, help="stop after this long")
    add("--seed", type=int, default=0, help="of the first case; each later one has the next (default: 0)")
    add("--out", type=Path, default=Path("build/fuzz"), help="for faulty cases (default: %(default)s)")
    add("--cpu-seconds", type=float, default=Limits.cpu_seconds, help="for a case (default: %(default)s)")
    add("--megabytes", type=int, default=Limits.megabytes, help="for a case (default: %(default)s)")
    options = parser.parse_args(arguments)
    choices = GROUPS | {name: {name: kind} for kinds in GROUPS.values() for name, kind in kinds.items()}
    if unknown := [name for name in options.kinds if name not in choices]:
        parser.error(f"there is no kind {unknown[0]!r}. {listing}")
    options.kinds = dict(item for name in options.kinds or GROUPS for item in choices[name].items())
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    os.environ["CINN_CACHE_DIR"] = "off"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="cinn-fuzz-") as scratch:
        tally = fuzz(options.kinds, options, Path(scratch))
    print(*tally.report(), sep="\n")
    return int(bool(tally.faults))


if __name__ == "__main__":
    sys.exit(main())
