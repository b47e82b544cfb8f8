"""Forks, new processes and exits."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FORKS = ["imports", "inner", "importing", "tracing", "pass", "writing", "entry", "busy"]


@pytest.fixture(scope="module")
def lifetime(tmp_path_factory):
    variables = {"CINN_CACHE_DIR": "off", "CINN_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", Path(__file__).with_name("lifetime.py")]
    command.append(tmp_path_factory.mktemp("lifetime"))
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("check", [*FORKS, "spawn", "forkserver", "atexit"])
def test_a_child_or_an_exit_handler_compiles_and_calls(lifetime, check):
    assert f"{check} 0" in lifetime.stdout.splitlines(), lifetime.stderr


def test_the_exit_is_silent_with_threads_in_calls_and_compiles(lifetime):
    assert (lifetime.returncode, lifetime.stderr) == (0, "")
