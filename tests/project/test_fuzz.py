"""`scripts/fuzz.py` tries a case of each kind, and outlives the faults that are planted here."""

import subprocess
import sys

from modules import ROOT

DRIVER = """
import itertools, os, signal, sys, time

import fuzz
from fuzzing.cases import Kind, refusing

import cinn_xdsl as cinn


def refuse(seed, folder):
    raise cinn.CinnError("it says nowhere")


PLANTED = {
    "crash": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "spin": lambda: any(0 for _ in itertools.count()),
    "grow": lambda: (b"1" * 2**29, time.sleep(60)),
    "raise": lambda: {}[1],
}
NAMES = [name for kinds in fuzz.GROUPS.values() for name in kinds if ":" not in name]
fuzz.GROUPS["planted"] = {"placeless": refusing(refuse, 1)} | {
    name: Kind(lambda seed, folder, fault=fault: (folder / "input").write_text(str(seed)) and fault())
    for name, fault in PLANTED.items()
}


def run(names, *options):
    fuzz.cases_of = lambda kinds, first: ((name, 7) for name in names)
    print("status", fuzz.main(["--out", sys.argv[1], *options]))


run(NAMES)
run(["crash", "raise", "raise", "placeless", "expression"])
run(["grow"], "--megabytes", "500")
run(["spin"], "--cpu-seconds", "0.1")
"""


def test_each_kind_runs_and_faults_are_kept(tmp_path):
    command = [sys.executable, "-c", DRIVER, tmp_path]
    done = subprocess.run(command, cwd=ROOT / "scripts", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    clean, status, planted = done.stdout.partition("status 0\n")
    assert status, clean
    rows = [line.split() for line in clean.splitlines() if line.endswith("   0")]
    assert len(rows) >= 20 and all(int(accepted) + int(refused) == 1 for _, accepted, refused, _ in rows)
    assert planted.count("status 1") == 3
    for fault in [
        "1 of crash by SIGSEGV in crash (crash 7)",
        "2 of KeyError in <string>, <lambda>: _ (raise 7, raise 7)",
        "1 of CinnError in <string>, refuse: it says nowhere (placeless 7)",
        "1 of runaway memory in grow (grow 7)",
        "1 of hang in spin (spin 7)",
    ]:
        assert fault in planted
    assert (tmp_path / "crash-7" / "input").read_text() == "7"
    assert "in <lambda>" in (tmp_path / "spin-7" / "fault.txt").read_text()
