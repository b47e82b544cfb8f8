"""Passes from `--load` and from plug-ins."""

import sys
from pathlib import Path

import numpy as np
import pytest
from modules import SOFTMAX

import cinn_xdsl as cinn
from cinn_xdsl.tools import opt

FILE = str(SOFTMAX)

HEAD = """from __future__ import annotations
from dataclasses import dataclass
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes import *
"""
SINE = f"""{HEAD}
@rewrite_pass("to-sine")
def to_sine(op: hlir.ExpOp, rewriter: Rewriter):
    "Put sin for exp."
    rewriter.replace(op, hlir.SinOp(op.input))
"""
MARK = f"""{HEAD}
@dataclass(frozen=True)
class Mark(ModulePass):
    name = "mark"
    stage = "loop"
    by: float = 1.5
    text: str = "Hello"

    def apply(self, ctx, module):
        print("marked", self.by, self.text, module.attributes["cinn.stage"])
"""
FILES = {
    "sine.py": SINE,
    "twin.py": SINE,
    "mark.py": MARK,
    "folder/sine.py": "from beside import *",
    "folder/beside.py": MARK,
    "syntax.py": "x = (1,\ny = ]",
    "raises.py": "x = 1\nimport absent_module",
    "exits.py": "raise SystemExit(0)",
    "taken.py": SINE.replace("to-sine", "hlir-fuse"),
    "shadow.py": SINE.replace("to-sine", "canonicalize"),
    "invalid.py": SINE.replace("SinOp", "NotOp"),
    "fails.py": SINE.replace("op.input", "op.lhs"),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, entry):
        site = tmp_path / f"site-{package}"
        (info := site / f"{package}-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[cinn_xdsl.passes]\n{entry}\n")
        monkeypatch.syspath_prepend(site)

    monkeypatch.syspath_prepend(tmp_path)
    return install


def output(capsys, *args, status=0):
    assert opt.main(args) == status
    out, err = capsys.readouterr()
    return err if status else out


def test_a_loaded_pass_runs_only_where_it_is_named(capsys):
    loads = [FILE, "--load", "sine.py", "--load", "mark.py", "--load", "./sine.py"]
    assert "hlir.sin" in output(capsys, *loads, "-p", "to-sine")
    assert "math.sin" not in (text := output(capsys, *loads, "-p", "cinn-cpu")) and "marked" not in text
    text = output(capsys, *loads, "-p", 'cinn-cuda{passes="mark{by=2 text=x}",to-sine}')
    assert text.startswith('marked 2.0 x "loop"\n') and "math.sin" in text
    assert output(capsys, *loads, "-p", "cinn-cpu,mark").startswith('marked 1.5 Hello "loop"\n')
    assert "there is no pass `to-sine`" in output(capsys, FILE, "-p", "to-sine", status=1)


def test_loaded_passes_are_listed(capsys):
    loads = ["--load", "sine.py", "--load", "folder/sine.py", "--load", "folder/beside.py"]
    listed = output(capsys, "--list-passes", *loads).partition("from --load:\n")[2].splitlines()
    assert [" ".join(line.split()) for line in listed[:3]] == [
        "to-sine (hlir) Put sin for exp.",
        "mark{by=1.5 text=Hello} (loop)",
        "",
    ]


def test_a_loaded_pass_hides_one_of_xdsl(capsys):
    assert "hlir.sin" in output(capsys, FILE, "--load", "shadow.py", "-p", "canonicalize")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("absent.py", "absent.py: error: cannot read the file: No such file"),
        ("syntax.py", "syntax.py:2:5: error: cannot load syntax.py: SyntaxError: closing parenthesis"),
        ("raises.py", "raises.py:2: error: cannot load raises.py: ModuleNotFoundError: No module named"),
        ("exits.py", "exits.py:1: error: cannot load exits.py: SystemExit"),
        ("taken.py", "taken.py:6: error: cannot load taken.py: the compiler has a pass called hlir-fuse"),
        ("sine.py --load twin.py", "twin.py:6: error: there is more than one pass called to-sine"),
        ("sine.py -p to-sign", "did you mean to-sine?"),
        ("mark.py -p mark{by=much}", "bad options for mark"),
        ("mark.py -p mark", "mark is for the loop stage, but the module is at the hlir stage"),
        ("sine.py -p cinn-cpu,to-sine", "to-sine is for the hlir stage, but the module is at the loop stage"),
        ("sine.py -p cinn-cpu{until=fused},cinn-cpu{passes=to-sine}", "the module is at the fused stage"),
        ("invalid.py -p to-sine", "the pass to-sine made this invalid IR; it is at invalid.py:6"),
        ("invalid.py -p cinn-cpu{passes=to-sine}", "the pass to-sine made this invalid IR"),
        ("fails.py -p to-sine", "fails.py:9: error: the pass to-sine failed: AttributeError: 'ExpOp' object"),
    ],
)
def test_a_mistake_is_one_error(args, message, capsys):
    assert message in output(capsys, FILE, "--load", *args.split(), status=1)


def test_a_plug_in_is_found_by_name_and_a_broken_one_is_no_hindrance(install, capsys):
    install("good", "to-sine = sine:to_sine")
    install("broken", "cracked = raises:cracked")
    assert "hlir.sin" in output(capsys, FILE, "-p", "to-sine")
    assert "hlir.sin" in output(capsys, FILE, "--load", "sine.py", "-p", "to-sine")
    x = np.arange(5.0)
    np.testing.assert_allclose(cinn.jit(lambda x: np.exp(x), passes=["to-sine"])(x), np.sin(x))
    assert opt.main(["--list-passes"]) == 0
    out, err = capsys.readouterr()
    assert "from plug-ins:\n  to-sine " in out and "warning: cannot load the pass cracked" in err
    clash = output(capsys, FILE, "--load", "twin.py", "-p", "to-sine", status=1)
    assert "more than one pass called to-sine" in clash and "one is the plug-in sine:to_sine" in clash


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (
            ["mine = raises:x"],
            r"raises.py:2: error: cannot load the pass mine, which is raises:x in the pack",
        ),
        (["mine = absent:x"], "which is absent:x in the package p0: ModuleNotFoundError"),
        (["mine = sine"], "that is not a pass"),
        (["mine = sine:to_sine"], "that pass is called to-sine"),
        (
            ["mine = sine:a", "mine = twin:a"],
            "more than one pass called mine\none is twin:a in the package p1",
        ),
    ],
)
def test_a_bad_plug_in(entries, message, install):
    for number, entry in enumerate(entries):
        install(f"p{number}", entry)
    with pytest.raises(cinn.CinnError, match=message):
        cinn.compile(FILE, passes=["mine"])


def test_a_plug_in_cannot_replace_a_pass_of_ours(install, capsys):
    install("rival", "hlir-fuse = sine:to_sine")
    assert "hlir.fusion" in output(capsys, FILE, "-p", "hlir-fuse")
    assert opt.main(["--list-passes"]) == 0
    assert "warning: there is more than one pass called hlir-fuse" in capsys.readouterr().err
