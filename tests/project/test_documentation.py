"""The examples in README.md, docs/ and examples/ work, and the links in docs/ lead somewhere.

A block that starts with a comment `file: NAME` is saved under that name. A `console` block is a transcript:
each `$` command must print what follows it, where `...` stands for any text. An `output` block is
something that the page's Python prints.
"""

import doctest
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
OUR_COMMAND = re.compile(r"(?:\$ )?(?:\.venv/bin/)?((?:cinn-opt|cinn-run|cinn-cache|xdsl-opt) .*)")
FILE_NAME = re.compile(r"(?:#|//) file: (\S+)\n")


def blocks(page, *languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in fenced if language in languages]


def scripts(page):
    return [text for text in blocks(page, "python") if not FILE_NAME.match(text)]


def transcript(page):
    """Each command, with its output."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh", "bash", "shell")).replace("\\\n", " ").splitlines()
    return [match[1] for match in map(OUR_COMMAND.match, lines) if match]


def whole_modules(page):
    """A block that shows only some ops, or leaves a gap, is not one."""
    is_whole = re.compile(r"^(func\.func|builtin\.module) ", re.MULTILINE).search
    return [text for text in blocks(page, "mlir") if is_whole(text) and "..." not in text]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def pages_with(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


@pytest.fixture
def folder(page, tmp_path):
    """Where a reader of the page works."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for text in blocks(page, "python", "mlir"):
        if named := FILE_NAME.match(text):
            (tmp_path / named[1]).write_text(text)
    return tmp_path


def run_as_a_reader(command, folder, may_fail=False):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env={**os.environ, "PATH": path}, text=True, **streams)
    assert done.returncode == 0 or may_fail, done.stdout
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pages_with(scripts)
def test_python_examples(page, folder):
    (folder / "page.py").write_text("\n".join(scripts(page)))
    run_as_a_reader([sys.executable, "page.py"], folder)


@pages_with(lambda page: blocks(page, "output"))
def test_printed_output(page, folder):
    """The pages show it for AVX-512."""
    code = "\n".join(scripts(page)).replace("s.vector_bytes", "64")
    printed = run_as_a_reader([sys.executable, "-c", code], folder)
    for shown in blocks(page, "output"):
        assert shown in printed


@pages_with(commands)
def test_shell_examples(page, folder):
    run_as_a_reader(["bash", "-exo", "pipefail", "-c", "\n".join(commands(page))], folder)


@pages_with(transcript)
def test_transcripts(page, folder):
    for command, shown in transcript(page):
        printed = run_as_a_reader(["bash", "-c", command], folder, may_fail="error:" in shown)
        expected = re.sub(r"(?m)^ *\.\.\.\n", "...", shown)
        is_current = doctest.OutputChecker().check_output(
            expected.rstrip(), printed.rstrip(), doctest.ELLIPSIS
        )
        assert is_current, f"$ {command}\nprints:\n{printed}\nbut {page.name} shows:\n{shown}"


@pages_with(whole_modules)
def test_ir_examples(page):
    for text in whole_modules(page):
        verify_module(parse_module(text, page.name))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.mlir")), ids=lambda path: path.name)
def test_example_files(path):
    assert run.main([str(path), "--check"]) == 0


def test_demo(tmp_path):
    assert "matches NumPy's" in run_as_a_reader([sys.executable, ROOT / "examples/demo.py"], tmp_path)
