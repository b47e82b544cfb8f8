import os
import subprocess
import sys

from modules import ROOT


def check_platforms(*arguments, **variables):
    command = [sys.executable, ROOT / "scripts/check_platforms.py", *arguments]
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)


def test_it_runs_a_check_and_says_what_another_needs(tmp_path):
    only = "--pytest=-k 'short_slices and static-cpu and 31'"
    done = check_platforms("huge-arrays", "aarch64", only, PATH=str(tmp_path))
    assert done.returncode == 1 and "1 passed" in done.stdout, done.stdout + done.stderr
    ran, refused = done.stdout.splitlines()[-2:]
    assert ran.split() == ["huge-arrays:", "all", "passed"]
    assert "NOT RUN: aarch64-linux-gnu-gcc is missing: apt-get install gcc-aarch64-linux-gnu" in refused
