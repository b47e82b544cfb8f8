"""`scripts/gpu_check.py` and the benchmark that it runs, rehearsed without a GPU."""

import os
import re
import runpy
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest
from gpu_report import COMPILED, COPY, CUT_SHORT, EAGER, NO_GRID, OURS, Report, Timing
from modules import ROOT

SCRIPT = ROOT / "scripts" / "gpu_check.py"
TWO_WORKLOADS = "--no-torch", "-w", "softmax", "summary_stats"

# It runs the program without checking it, and then says what the real one would.
SANITIZER = """\
#!/bin/sh
tool=$2
while [ "$1" != "{python}" ]; do shift; done
echo "========= COMPUTE-SANITIZER"
case "$tool $2" in
  synccheck*) echo "========= Error: Device not supported"; exit 1;;
  "racecheck -m") "$@"; echo "========= Error: Race reported between Write access and Read access"; exit 1;;
  "initcheck -m") "$@";;
  *) "$@" && echo "========= ERROR SUMMARY: 0 errors";;
esac
"""


@pytest.fixture
def check(tmp_path):
    """Runs the script. Each of its Python processes first runs `prologue`."""

    def run(*arguments, prologue="", sanitizer=SANITIZER, **variables):
        (tmp_path / "sitecustomize.py").write_text(prologue)
        (tool := tmp_path / "compute-sanitizer").write_text(sanitizer.format(python=sys.executable))
        tool.chmod(0o755)
        variables["PATH"] = os.pathsep.join([str(tmp_path), os.environ["PATH"]])
        variables["PYTHONPATH"] = os.pathsep.join(map(str, [tmp_path, ROOT / "tests", ROOT / "benchmarks"]))
        # The script's own tests must not take themselves for a worker of this run.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | variables
        command = [sys.executable, SCRIPT, "--logs", tmp_path / "logs", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def rows(printed):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\|.*", printed)]
    return {first: others for first, *others in lines}


def test_without_a_card_it_says_so(check):
    status, printed = check(CUDA_VISIBLE_DEVICES="")
    assert status == 1 and "cannot run on a GPU" in printed and "Nothing was run" in printed


def test_over_the_mock_driver_and_with_no_figure_shown(check):
    phases = "--only", "tests", "benchmark"
    status, printed = check(
        "--rehearse=cuda", *phases, *TWO_WORKLOADS, prologue="import runtime.cuda.mock_driver"
    )
    assert status == 0, printed
    assert re.search(r"on a mock, not a GPU .*\n +tests +passed +4 passed\n +benchmark +passed", printed)
    assert "copies # GB/s" in printed
    assert rows(printed)["softmax"] == ["#", "#", "#%", "-", "-", "="]
    assert rows(printed)["summary_stats"] == ["#", "#", "#%", "-", "-", "#x"]


@pytest.mark.skipif(not find_spec("torch"), reason="needs the bench extra")
def test_the_peers(check):
    status, printed = check("--rehearse", "--only", "benchmark", "-w", "swiglu")
    assert status == 0 and rows(printed)["swiglu"] == ["#", "#", "#%", "#x", "#x", "="], printed


def test_contractions_have_a_table_of_their_own(check):
    status, printed = check("--rehearse", "--only", "benchmark", "--no-torch", "-w", "gram", "conv3x3_relu")
    assert status == 0 and rows(printed)["gram"] == ["#", "#", "-", "-", "#x"], printed
    assert rows(printed)["conv3x3_relu"][:2] == ["#", "#"]


def test_what_the_sanitizer_says_is_reported(check):
    status, printed = check("--rehearse", "--only", "sanitizer")
    assert status == 1
    for line in (
        "memcheck +passed +4 passed",
        "racecheck +FAILED .*Race reported",
        "synccheck +not run .*refuses.*Device not supported",
        "initcheck +FAILED .*no summary",
    ):
        assert re.search(line, printed), printed


def test_a_phase_that_runs_out_of_time_is_cut_short(check):
    prologue = """
import sys, time
if "pytest" in sys.orig_argv or sys.orig_argv[1].endswith("gpu_worker.py"):
    time.sleep(99)
"""
    start = time.monotonic()
    status, printed = check("--rehearse", "--seconds=8", prologue=prologue, sanitizer="#!/bin/sh\nsleep 99")
    assert time.monotonic() - start < 60 and status == 1
    assert len(re.findall(r"(?m)^  \w+ +cut short", printed)) == 6 and "passed" not in printed, printed


def test_a_crash_or_a_wrong_result_loses_only_its_own_time(check):
    prologue = """
import os, workloads, cinn_xdsl as cinn
jit = cinn.jit
def faulty(function, grid_reduce, **options):
    if function is workloads.summary_stats and not grid_reduce:
        os._exit(1)
    wrong = function is workloads.softmax
    return jit((lambda x: -x) if wrong else function, grid_reduce=grid_reduce, **options)
cinn.jit = faulty
"""
    status, printed = check("--rehearse", "--only", "benchmark", *TWO_WORKLOADS, prologue=prologue)
    assert status == 1 and re.search(r"benchmark +FAILED", printed)
    assert "softmax: wrong: result 0 is off" in printed and "summary_stats: its process ended" in printed
    assert [rows(printed)[name][2] for name in ("softmax", "summary_stats")] == ["-", "#%"]
    assert rows(printed)["geometric mean"][2] == "#% (1 of 2)"


@pytest.mark.parametrize("selection", ["TESTS", "SANITIZED_TESTS"])
def test_the_tests_that_it_names_exist(selection, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    chosen = runpy.run_path(str(SCRIPT))[selection]
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "-p", "no:cacheprovider", *chosen]
    collected = subprocess.check_output(command, cwd=ROOT, text=True)
    assert all(name in collected for name in chosen if name.startswith("tests/"))


def test_the_arithmetic_of_the_table():
    def timings(**seconds):
        engines = {"ours": OURS, "eager": EAGER, "compiled": COMPILED, "off": NO_GRID}
        return {engines[key]: Timing(value, 10**9) for key, value in seconds.items()}

    found = {
        COPY: {COPY: Timing(1, 10**9)},
        "a": timings(ours=1, eager=2, compiled=1, off=100),
        "b": timings(ours=4, eager=32) | {COMPILED: Timing(problem="broken"), NO_GRID: Timing(same=True)},
    }
    report = Report(found, "a card", rehearsal=False)
    assert [row[3:] for row in report.table()[1:]] == [
        ["100%", "2.00x", "1.00x", "100.00x"],
        ["25%", "8.00x", "-", "="],
        ["50%", "4.00x", "1.00x (1 of 2)", "100.00x (1 of 2)"],
        ["85%", "", "1.10x", ""],
    ]
    assert report.verdict() == "passed"
    found["b"][COMPILED] = Timing(problem=CUT_SHORT)
    assert report.verdict() == CUT_SHORT
