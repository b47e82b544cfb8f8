"""The driver's side of the host code, through the real cuda-python and a mock of `libcuda`."""

import os
import subprocess
import sys

import pytest
from modules import ROOT

HERE = "tests/runtime/cuda"


@pytest.mark.parametrize(
    "selection",
    [
        [f"{HERE}/driver_cases.py"],
        [f"{HERE}/test_executable.py", f"{HERE}/test_array.py"],
        ["tests/api/test_cuda.py"],
    ],
    ids=["the driver", "the host code", "the API"],
)
def test_on_the_mock(selection):
    # A process loads its driver once, so the mock needs one to itself.
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qrs",
        "-p",
        "runtime.cuda.mock_driver",
        "-p",
        "no:cacheprovider",
    ]
    command += ["-W", "error::pytest.PytestUnraisableExceptionWarning", *selection]
    environment = {**os.environ, "CINN_TEST_TARGET": "cuda"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Exception ignored" not in done.stderr
