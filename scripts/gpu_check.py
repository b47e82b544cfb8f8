"""Check everything that needs a GPU, in under 8 minutes, from a checkout and with no network.

It runs the execution tests on the card, then some of them under compute-sanitizer, and then
benchmarks/gpu.py. Each phase has a deadline, and passes the time that it saves to the next. The exit status
is 1 if there is no card, or if a phase fails or is cut short.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "benchmarks"))

import gpu
import processes
from engines import cpus
from gpu_report import COMPILED, CUT_SHORT

SECONDS = 460
# Each phase's part of that. The benchmark also compiles during the other two.
BUDGETS = {"tests": 200, "sanitizer": 120, "benchmark": 140}

# Those that follow CINN_TEST_TARGET. The host code comes first, since all else depends on it.
TESTS = [
    "tests/runtime/cuda/test_executable.py",
    "tests/runtime/cuda/test_array.py",
    "tests/api/test_cuda.py",
    "tests/aten/test_cuda.py",
    "tests/backends/test_cuda_elements.py::test_gives_the_bits_of_the_llvm_back_end",
    "tests/gpu",
    "--ignore=tests/gpu/test_planted_bugs.py",
    "tests/api/test_custom_kernels.py",
    "tests/execution/test_debugging.py",
    "tests/execution/test_host_loops.py",
    "tests/execution/test_ordering.py",
    "tests/passes/test_sched_split_kernels.py",
    "tests/plan/test_plan_execution.py",
    "tests/schedule/test_random_gpu_scripts.py",
    "tests/schedule/test_schedule.py",
    "-k",
    "cuda or gpu",
]
# The semaphore in every layout, every workload with a ragged extent, tiles, and the kernel that copies.
SANITIZED_TESTS = [
    "tests/gpu/test_reductions.py::TestAcrossBlocks::test_repeated_launches_need_no_reset",
    "tests/gpu/test_workloads.py::TestWorkload::test_it_matches_with_a_symbolic_leading_extent",
    "tests/gpu/test_contractions.py::test_one_program_serves_every_bucket_with_its_epilogue",
    "tests/gpu/test_contractions.py::test_a_random_convolution",
    "tests/runtime/cuda/test_array.py::test_any_strides_can_be_read",
    "-k",
    "not (no_reset and symbolic)",
]
REHEARSED_TESTS = ["tests/runtime/cuda/test_executable.py::test_only_awkward_device_arrays_are_copied"]

TOOLS = ["memcheck", "racecheck", "synccheck", "initcheck"]
# It launches no kernel, so if it fails under a tool, the tool is at fault.
_USE_THE_CARD = (
    "import sys, numpy, cinn_xdsl as c; c.DeviceArray.from_numpy(numpy.ones(1), sys.argv[1]).item()"
)

# The table must still fit a screen or two when everything fails.
_MOST_FAILURES_SHOWN, _MOST_LINES_SHOWN = 10, 8


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """`"passed"`, `"FAILED"`, `"cut short"` or `"not run"`."""
    summary: str
    details: Sequence[str] = ()


def run_pytest(
    arguments: Sequence[str], target: str, log: Path, deadline: float, under: Sequence[str] = ()
) -> Outcome:
    with tempfile.NamedTemporaryFile("r") as progress:
        # Neither this machine's plugins nor its libraries' deprecations say anything about the kernels.
        variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
        variables |= {"CINN_TEST_TARGET": target, "CINN_TEST_PROGRESS": progress.name}
        variables["CINN_TEST_DEADLINE"] = str(deadline)
        command = [*under, sys.executable, "-m", "pytest", "-qrs", "--tb=short", "-o", "filterwarnings="]
        command += [
            "-p",
            "no:cacheprovider",
            "-p",
            "runtime.cuda.progress",
            "--continue-on-collection-errors",
        ]
        status = processes.run([*command, *arguments], variables, log, deadline)
        events = [json.loads(line) for line in progress if line.endswith("\n")]
    states = {test: state for test, state, _ in sorted(events, key=lambda event: event[1] != "not reached")}
    # A test that took its worker with it is reported twice, and the first says why.
    failures = {test: text for test, state, text in reversed(events) if state == "failed"}
    counts = Counter((states | dict.fromkeys(failures, "failed")).values())
    summary = ", ".join(f"{count} {state}" for state, count in counts.most_common()) or "no test started"
    details = [f"{test}\n{_reason(text)}" for test, text in reversed(failures.items())]
    if status is None:
        details += [f"{test} had not finished" for test, state in states.items() if state == "unfinished"]
        with log.open("a") as file:
            print("\nThe time ran out.", *failures.values(), *details, sep="\n\n", file=file)
        return Outcome("FAILED" if failures else CUT_SHORT, summary, details)
    if status or failures or not counts["passed"]:
        return Outcome("FAILED", summary, details or [_tail(log.read_text(errors="replace"))])
    return Outcome("passed", summary)


def tests(setting: gpu.Setting, deadline: float) -> Outcome:
    arguments = [*(REHEARSED_TESTS if setting.rehearsal else TESTS)]
    if find_spec("xdist"):
        # Each worker has a context on the card, and more than this would only queue for it.
        workers = min(max(cpus() - gpu.compilers(), 2), 12)
        arguments += ["-p", "xdist.plugin", f"--numprocesses={workers}", "--maxschedchunk=4"]
    return run_pytest(arguments, setting.target, setting.logs / "tests.log", deadline)


def sanitize(tool: str, setting: gpu.Setting, deadline: float) -> Outcome:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    if not (program := shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)):
        return Outcome("not run", "compute-sanitizer is not installed")
    # The runtime checks every call's code itself, and cuda-python's probes would count as errors.
    under = [program, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    under += ["--launch-timeout", "120", "--print-limit", "20"]
    log = setting.logs / f"{tool}.log"

    def findings() -> list[str]:
        return re.findall(r"========= +(?!COMPUTE-SANITIZER)(\S.*)", log.read_text(errors="replace"))

    status = processes.run([*under, sys.executable, "-c", _USE_THE_CARD, setting.target], {}, log, deadline)
    if status is None:
        return Outcome(CUT_SHORT, "no test started")
    if status:
        reason = [*findings(), _tail(log.read_text(errors="replace"), 1).strip()][0]
        return Outcome("not run", f"compute-sanitizer refuses this device or program: {reason}")
    chosen = REHEARSED_TESTS if setting.rehearsal else SANITIZED_TESTS
    outcome = run_pytest(chosen, setting.target, log, deadline, under)
    lines = findings()
    if any("SUMMARY: 0 " in line for line in lines):
        return outcome
    # A run that is cut short has no summary, but may have found errors already.
    if lines:
        return Outcome("FAILED", f"{outcome.summary}; {lines[0]}", ["\n".join(lines[:_MOST_LINES_SHOWN])])
    return Outcome("FAILED", "compute-sanitizer gave no summary") if outcome.verdict == "passed" else outcome


def deadlines(phases: Collection[str], start: float, seconds: float) -> dict[str, float]:
    budgets = {phase: budget for phase, budget in BUDGETS.items() if phase in phases}
    totals = list(accumulate(budgets.values()))
    return {phase: start + seconds * total / totals[-1] for phase, total in zip(budgets, totals)}


def checks(setting: gpu.Setting, ends: dict[str, float]) -> dict[str, Outcome]:
    """All that uses the card before the benchmark does."""
    outcomes = {}
    if "tests" in ends:
        outcomes["tests"] = _announced("tests", partial(tests, setting, ends["tests"]))
    if "sanitizer" in ends:
        jobs = [partial(sanitize, tool, setting, ends["sanitizer"]) for tool in TOOLS]
        with ThreadPoolExecutor(len(TOOLS)) as pool:
            outcomes |= zip(TOOLS, pool.map(_announced, TOOLS, jobs))
    return outcomes


def _announced(title: str, phase: Callable[[], Outcome]) -> Outcome:
    start = time.monotonic()
    try:
        outcome = phase()
    except Exception as error:
        outcome = Outcome("FAILED", f"this script met {error!r}", [traceback.format_exc()])
    print(f"{title}: {outcome.verdict}, after {time.monotonic() - start:.0f} s\n", end="", flush=True)
    return outcome


def _reason(report: str) -> str:
    """pytest marks the lines of the exception itself."""
    return _tail("\n".join(re.findall(r"(?m)^E +(\S.*)", report)[:3]) or report, 3)


def _tail(text: str, lines: int = _MOST_LINES_SHOWN) -> str:
    return "\n".join(f"    {line[:160]}" for line in text.strip().splitlines()[-lines:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BUDGETS, default=BUDGETS, help="the phases to run")
    gpu.add_arguments(parser, SECONDS)
    options = parser.parse_args()
    start = time.monotonic()
    ends = deadlines(options.only, start, options.seconds)
    reports = []

    def benchmark(others: Future[dict[str, Outcome]]) -> Outcome:
        reports.append(report := gpu.benchmark(setting, ends["benchmark"], wait_for_card=others.result))
        notes = [] if COMPILED in setting.engines else ["without PyTorch"]
        notes += ["some times are missing, for the reasons above"] if report.problems() else []
        return Outcome(report.verdict(), "; ".join(notes), ["\n".join(report.problems())])

    with processes.supervised(), ThreadPoolExecutor(1) as background:
        setting = gpu.setting_for(options)
        print(f"Checking {setting.card}. The logs are in {setting.logs}.", flush=True)
        others = background.submit(checks, setting, ends)
        last = {}
        if "benchmark" in ends:
            last["benchmark"] = _announced("benchmark", partial(benchmark, others))
        outcomes = others.result() | last

    for title, outcome in outcomes.items():
        for text in filter(None, outcome.details[: _MOST_FAILURES_SHOWN if title == "tests" else 1]):
            print(f"{title}: {text}")
    verb = "Rehearsed" if setting.rehearsal else "Ran"
    print(f"\n{verb} on {setting.card} in {time.monotonic() - start:.0f} s.")
    for title, outcome in outcomes.items():
        print(f"  {title:10} {outcome.verdict:10} {outcome.summary}".rstrip())
    for report in reports:
        print()
        report.print()
    return 0 if all(outcome.verdict in ("passed", "not run") for outcome in outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
