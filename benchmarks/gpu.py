"""Time the 16 workloads on a GPU, beside PyTorch eager, torch.compile and the card's copy rate.

Each has 256 MB of inputs or more, which stay on the card. A time is the median of whole calls between CUDA
events after a warm-up, and counts only if the results agree with float64. The workloads compile side by side,
and then have the card one at a time. The exit status is 1 if one of our times is missing or wrong.

Some matmuls and convolutions follow in a table of their own, which gives their rate of arithmetic.
"""

from __future__ import annotations

import argparse
import json
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import gpu_contractions
import processes
import workloads
from engines import cpus
from gpu_report import COMPILED, COPY, CUT_SHORT, EAGER, NO_GRID, OURS, Report, Timing

NAMES = [*workloads.NAMES, *gpu_contractions.NAMES]

# A step that takes longer than this has hung, and the other engines or workloads go on without it.
SECONDS_TO_COMPILE, SECONDS_TO_MEASURE = 120, 20
# What compiling leaves of the time for each workload to be checked and timed.
RESERVED_SECONDS = 6
# With less time than this, starting torch.compile would cost the workload its other times too.
SECONDS_FOR_TORCH_COMPILE = 45
SECONDS_TO_FIND_A_CARD = 30
# Of the card's memory, for each process: a context, the inputs twice, and a share of what one call needs.
BYTES_PER_WORKER = 2 << 30

_DESCRIBE = """
import sys
from cinn_xdsl import CinnError
from cinn_xdsl.runtime.cuda.targets import default_device
try:
    device = default_device(sys.argv[1])
except CinnError as error:
    sys.exit(error.message)
print("device:", device.memory_bytes, getattr(device, "name", "the simulator"))
"""


@dataclass(frozen=True)
class Setting:
    target: str
    rehearsal: bool
    card: str
    card_bytes: int
    names: Sequence[str]
    engines: Sequence[str]
    logs: Path


class Worker:
    """The process of one workload, and what it has reported."""

    def __init__(self, name: str, setting: Setting, cache: str) -> None:
        self.name, self._setting, self._cache = name, setting, cache
        self._engines = [COPY] if name == COPY else setting.engines
        self.timings: dict[str, Timing] = {}
        self._process: subprocess.Popen[bytes] | None = None

    def compile(self, deadline: float) -> None:
        """An engine that hangs or crashes is left out of another try."""
        while self._pending() and not self._process:
            if COMPILED in self._pending() and processes.left(deadline) < SECONDS_FOR_TORCH_COMPILE:
                self.timings[COMPILED] = Timing(problem=CUT_SHORT)
            if not processes.left(deadline):
                return
            target, rehearsal = self._setting.target, self._setting.rehearsal
            job = {"name": self.name, "engines": self._pending(), "target": target, "rehearsal": rehearsal}
            command = [sys.executable, Path(__file__).with_name("gpu_worker.py"), json.dumps(job)]
            # An old cache may hold kernels that were tuned on a busy card.
            variables = {"TORCHINDUCTOR_CACHE_DIR": self._cache, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
            with (self._setting.logs / "benchmark.log").open("a") as log:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "bufsize": 0}
                self._process = processes.start(command, variables, **pipes)
            self._listen(SECONDS_TO_COMPILE, deadline)

    def measure(self, deadline: float) -> None:
        if self._process and processes.left(deadline):
            with suppress(BrokenPipeError):
                self._process.stdin.write(b"\n")
            self._listen(SECONDS_TO_MEASURE, deadline)
        self._stop(deadline)
        self.timings |= dict.fromkeys(self._pending(), Timing(problem=CUT_SHORT))

    def _pending(self) -> list[str]:
        return [engine for engine in self._engines if engine not in self.timings]

    def _listen(self, patience: float, deadline: float) -> None:
        """Until the process has done a stage. If it ends or falls silent first, its engine is to blame."""
        process, blamed = self._process, self._pending()
        problem = None
        while select.select([process.stdout], [], [], min(patience, processes.left(deadline)))[0]:
            if not (line := process.stdout.readline()):
                problem = "its process ended early; see benchmark.log"
                break
            message = json.loads(line)
            if "done" in message:
                return
            if "starting" in message:
                blamed = [message["starting"]]
            else:
                engine = message.pop("engine")
                self.timings[engine] = Timing(**message)
        problem = problem or (f"no answer in {patience} s" if processes.left(deadline) else CUT_SHORT)
        self.timings = dict.fromkeys(blamed, Timing(problem=problem)) | self.timings
        self._stop(deadline)

    def _stop(self, deadline: float) -> None:
        if self._process:
            processes.stop(self._process, processes.left(deadline))
            self._process = None


def compilers() -> int:
    """How many workloads compile at once. Each takes a few GB of the host's memory to work in float64."""
    return max(cpus() // 3, 1)


def benchmark(
    setting: Setting, deadline: float, wait_for_card: Callable[[], object] = lambda: None
) -> Report:
    """Nothing is timed until `wait_for_card` returns, so other work may use the card while this compiles."""
    (setting.logs / "benchmark.log").write_text("")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        workers = [Worker(name, setting, cache) for name in (COPY, *setting.names)]
        at_once = max(setting.card_bytes // BYTES_PER_WORKER, 1)
        for first in range(0, len(workers), at_once):
            wave = workers[first : first + at_once]
            compiled_by = deadline - min(RESERVED_SECONDS * len(wave), processes.left(deadline) / 3)
            with ThreadPoolExecutor(compilers()) as pool:
                list(pool.map(Worker.compile, wave, [compiled_by] * len(wave)))
            wait_for_card()
            for worker in wave:
                worker.measure(deadline)
                print(f"measured {worker.name}", flush=True)
    return Report({worker.name: worker.timings for worker in workers}, setting.card, setting.rehearsal)


def add_arguments(parser: argparse.ArgumentParser, seconds: int) -> None:
    add = parser.add_argument
    add("-w", "--workloads", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="%(choices)s")
    add("--no-torch", action="store_true", help="leave out the peers, as when PyTorch is not installed")
    add("--seconds", type=float, default=seconds, help="the limit for the whole run (default: %(default)s)")
    add("--logs", type=Path, metavar="FOLDER", help="where the logs go (default: a new temporary folder)")
    add(
        "--rehearse",
        nargs="?",
        const="cuda-sim",
        choices=["cuda-sim", "cuda"],
        help="run the same steps on little work, in the simulator by default, and hide the figures",
    )


def setting_for(options: argparse.Namespace) -> Setting:
    """Exits if there is no card. A child looks for it, so that this process can never hang in the driver."""
    logs = (options.logs or Path(tempfile.mkdtemp(prefix="cinn-gpu-"))).resolve()
    logs.mkdir(parents=True, exist_ok=True)
    target, log = options.rehearse or "cuda", logs / "card.log"
    deadline = time.monotonic() + min(SECONDS_TO_FIND_A_CARD, options.seconds)
    status = processes.run([sys.executable, "-c", _DESCRIBE, target], {}, log, deadline)
    text = log.read_text().strip()
    log.unlink()
    if not (found := re.search(r"^device: (\d+) (.*)", text, re.MULTILINE)):
        reason = "the search for a GPU did not end in time" if status is None else text
        sys.exit(
            f"{reason}\nNothing was run. Without a GPU, --rehearse goes through the steps in the simulator."
        )
    peers = [] if options.no_torch or not find_spec("torch") else [EAGER, COMPILED]
    engines = [OURS, *peers, NO_GRID]
    return Setting(target, bool(options.rehearse), found[2], int(found[1]), options.workloads, engines, logs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, seconds=1800)
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    with processes.supervised():
        setting = setting_for(options)
        report = benchmark(setting, deadline)
    print(*report.problems(), f"The log is in {setting.logs}.\n", sep="\n")
    report.print()
    return 0 if report.verdict() == "passed" else 1


if __name__ == "__main__":
    sys.exit(main())
