"""A pytest plugin for `scripts/gpu_check.py`, which may have to end a run before pytest's own summary.

It appends each event to the file that `CINN_TEST_PROGRESS` names, as a line of JSON.
"""

import json
import os
import signal
import time

import gpus
import pytest

from cinn_xdsl.base.errors import CinnError

IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ


def note(test, state, details=""):
    with open(os.environ["CINN_TEST_PROGRESS"], "a") as file:
        file.write(json.dumps([test, state, details]) + "\n")


def has_faulted():
    try:
        with (device := gpus.device()).current():
            device.synchronize(1)
    except CinnError:
        return True
    return False


def pytest_configure():
    # A process that a launcher has moved out of the script's reach must not keep the card from the benchmark.
    signal.alarm(max(int(float(os.environ["CINN_TEST_DEADLINE"]) - time.monotonic()), 0) + 2)


def pytest_collection_finish(session):
    if os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0":
        for item in session.items:
            note(item.nodeid, "not reached")


def pytest_collectreport(report):
    if report.failed and not IS_WORKER:
        note(report.nodeid, "failed", report.longreprtext)


def pytest_runtest_logstart(nodeid):
    if not IS_WORKER:
        note(nodeid, "unfinished")


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report):
    if not IS_WORKER and (report.when == "call" or not report.passed):
        note(report.nodeid, report.outcome, report.longreprtext)
    # After a kernel's fault, every later test in the process would fail too. xdist starts another.
    if IS_WORKER and report.failed and has_faulted():
        os._exit(1)
