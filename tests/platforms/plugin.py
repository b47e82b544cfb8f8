"""pytest's options for `scripts/check_platforms.py`, which loads this with `-p platforms.plugin`."""

import shlex

from platforms import guards, wide_vectors


def pytest_addoption(parser):
    parser.addoption("--guard-pages", choices=guards.SIDES, help="put this side of each buffer against one")
    parser.addoption("--split-vectors", action="store_true", help="run code for AVX-512 on any x86-64")
    parser.addoption("--seeds", default="0:10", metavar="FIRST:STOP", help="for the tests in sweeps.py")
    parser.addoption("--other-python", type=shlex.split, metavar="COMMAND", help="for moving.py")


def pytest_configure(config):
    if side := config.getoption("--guard-pages"):
        guards.install(side)
    if config.getoption("--split-vectors"):
        wide_vectors.install()


def pytest_generate_tests(metafunc):
    if "sweep_seed" in metafunc.fixturenames:
        metafunc.parametrize("sweep_seed", range(*map(int, metafunc.config.getoption("--seeds").split(":"))))


def pytest_terminal_summary(terminalreporter):
    if guards.guarded:
        counts = ", ".join(f"{count} {kind}" for kind, count in guards.guarded.items())
        terminalreporter.write_line(f"against guard pages: {counts}")
