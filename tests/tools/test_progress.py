"""Seeing what `cinn-opt` did."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from modules import SOFTMAX

import cinn_xdsl as cinn
from cinn_xdsl.passes.pipelines import PIPELINE
from cinn_xdsl.tools import opt

FILE = str(SOFTMAX)
ALL = [name for names in PIPELINE.values() for name in names]


def streams(capsys, *args):
    assert opt.main([FILE, *args]) == 0
    return capsys.readouterr()


@pytest.mark.parametrize("route", [["-p", "cinn-cuda"], ["-t", "llvm"]])
def test_every_pass_is_shown_and_timed_on_standard_error(route, capsys):
    out, err = streams(capsys, *route, "--print-ir-after-all", "--timing")
    assert out == streams(capsys, *route).out
    assert re.findall(r"^// IR after (.*)\nbuiltin.module", err, re.M) == ALL
    rows = re.findall(r"^(\S+) +\d+ +([\d.]+) +[\d.]+%$", err, re.M)
    assert [name for name, _ in rows] == [*ALL, "total"]
    assert sum(float(time) for _, time in rows[:-1]) == pytest.approx(float(rows[-1][1]), abs=0.1)


def test_flags_of_xdsl_see_within_the_pipeline_and_write_to_standard_output(capsys):
    out, err = streams(capsys, "-p", "cinn-cpu", "--print-between-passes", "--time-passes")
    assert re.findall(r"^IR after (.*):$", out, re.M) == ALL[:-1] and not err
    assert re.findall(r"^Pass (.*) took", out, re.M) == ALL


def test_an_unknown_pass_cannot_be_shown(capsys):
    assert opt.main([FILE, "--print-ir-after", "hlir-fuze"]) == 1
    assert "did you mean hlir-fuse?" in capsys.readouterr().err


def test_a_pass_that_shows_nothing_says_why(capsys):
    assert "names hlir-fuse, which did not run" in streams(capsys, "--print-ir-after", "hlir-fuse").err
    assert opt.main([FILE, "-p", "cinn-cpu", "--print-ir-after", "cinn-cpu"]) == 1
    assert "takes a pass, and cinn-cpu is a pipeline" in capsys.readouterr().err


def test_invalid_ir_is_shown_before_its_error(capsys, tmp_path):
    (tmp_path / "bad.py").write_text("""from cinn_xdsl.passes import rewrite_pass
@rewrite_pass("bad")
def bad(op: "hlir.ExpOp", rewriter):
    op.operands = []
""")
    assert opt.main([FILE, "--load", str(tmp_path / "bad.py"), "-p", "bad", "--print-ir-after-all"]) == 1
    assert re.search(
        r'(?s)// IR after bad.*"hlir.exp"\(\).*bad made this invalid IR', capsys.readouterr().err
    )


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_reads_the_graph_and_names_stay_text(capsys, tmp_path):
    module = cinn.jit(lambda x: (x - x.sum(), np.exp(x))).trace(cinn.Spec((2**22,), np.float32))
    (tmp_path / "f.mlir").write_text(str(module).replace('["x"]', r'["a\22]; \\N <b>&lt;\0A\\"]'))
    assert opt.main([str(tmp_path / "f.mlir"), "-t", "dot"]) == 0
    done = subprocess.run(["dot", "-Tsvg"], input=capsys.readouterr().out, capture_output=True, text=True)
    assert not done.returncode and not done.stderr and done.stdout.count('class="cluster"') == 2
    assert r">a&quot;]; \N &lt;b&gt;&amp;lt; \</text>" in done.stdout
