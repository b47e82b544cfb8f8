"""Runs the RUN lines of every lit test in this process, which is 30 times as fast as starting the tools."""

import io
import re
import shlex
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from cinn_xdsl.tools import opt, run

ROOT = Path(__file__).parent
FILES = sorted(path for path in ROOT.rglob("*.mlir") if "Output" not in path.parts)

TOOLS = {
    "cinn-opt": opt.main,
    "cinn-run": run.main,
    "filecheck": lambda args: Matcher.from_opts(parse_argv_options(["filecheck", *args])).run(),
}


def run_lines(text):
    """The commands of a test. One that ends in a backslash goes on in the next RUN line."""
    lines = "\n".join(re.findall(r"^\s*// RUN:(.*)$", text, re.MULTILINE))
    return lines.replace("\\\n", " ").splitlines()


def run_command(words, stdin):
    """The output of one command of a pipe, which must succeed, or must fail if it starts with `not`."""
    must_fail = words[0] == "not"
    tool, *args = (word for word in words[must_fail:] if word != "2>&1")
    stdout = io.StringIO()
    stderr = stdout if "2>&1" in words else io.StringIO()
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))))
        stack.enter_context(redirect_stdout(stdout))
        stack.enter_context(redirect_stderr(stderr))
        status = TOOLS[tool](args)
    assert bool(status) == must_fail, f"{shlex.join(words)} gave {status}:\n{stderr.getvalue()}\n{stdin}"
    return stdout.getvalue()


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_filecheck(path, tmp_path):
    lines = run_lines(path.read_text())
    assert lines, "the file has no RUN line"
    paths = {"%s": path, "%S": path.parent, "%t": tmp_path / "tmp"}
    for line in lines:
        piped = ""
        for command in line.split(" | "):
            words = [re.sub("%[sSt]", lambda m: str(paths[m[0]]), word) for word in shlex.split(command)]
            piped = run_command(words, piped)
