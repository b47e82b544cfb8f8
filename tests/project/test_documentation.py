"""The examples in README.md, docs/ and examples/ work."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from modules import ROOT

from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.dialects.verify import verify_module
from cinn_xdsl.tools import run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# The other commands in the pages install, test or benchmark, and have no place within a test.
OUR_COMMAND = re.compile(r"(?:\$ )?(?:\.venv/bin/)?((?:cinn-opt|cinn-run|xdsl-opt) .*)")


def blocks(page, *languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in fenced if language in languages]


def commands(page):
    lines = "".join(blocks(page, "sh", "bash", "shell", "console")).replace("\\\n", " ").splitlines()
    return [match[1] for match in map(OUR_COMMAND.match, lines) if match]


def whole_modules(page):
    """A block that shows only some ops, or leaves a gap, is not one."""
    is_whole = re.compile(r"^(func\.func|builtin\.module) ", re.MULTILINE).search
    return [text for text in blocks(page, "mlir") if is_whole(text) and "..." not in text]


def pages_with(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


def run_as_a_reader(command, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    run_as_a_reader([sys.executable, "page.py"], tmp_path)


@pages_with(commands)
def test_shell_examples(page, tmp_path):
    run_as_a_reader(["bash", "-exo", "pipefail", "-c", "\n".join(commands(page))], tmp_path)


@pages_with(whole_modules)
def test_ir_examples(page):
    for text in whole_modules(page):
        verify_module(parse_module(text, page.name))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.mlir")), ids=lambda path: path.name)
def test_example_files(path):
    assert run.main([str(path), "--check"]) == 0


def test_demo(tmp_path):
    assert "matches NumPy's" in run_as_a_reader([sys.executable, "examples/demo.py"], tmp_path)
