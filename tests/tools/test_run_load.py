"""`cinn-run --load`."""

import numpy as np

import cinn_xdsl as cinn
from cinn_xdsl.tools import run

WRONG_PASS = """
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes import Rewriter, rewrite_pass

@rewrite_pass("drop-negation", stage="hlir")
def drop_negation(op: hlir.NegOp, rewriter: Rewriter) -> None:
    rewriter.replace(op, [], [op.operands[0]])
"""


def test_a_loaded_pass_runs_when_it_is_named_and_not_on_the_reference(tmp_path, capsys):
    (passes := tmp_path / "mine.py").write_text(WRONG_PASS)
    (file := tmp_path / "f.mlir").write_text(str(cinn.jit(lambda x: -x + 1).trace(np.ones(9))))
    assert run.main([str(file), "--load", str(passes), "--check"]) == 0
    assert run.main([str(file), "--load", str(passes), "-p", "drop-negation", "--check"]) == 1
    assert "check failed: 9 of 9" in capsys.readouterr().err
    assert run.main([str(file), "--load", str(passes), "-p", "drop-negation", "-p", "cse", "--check"]) == 1
    assert run.main([str(file), "--load", str(tmp_path / "absent.py")]) == 1
    assert "cannot read the file" in capsys.readouterr().err


def test_a_kernel_of_the_sched_stage_is_checked_with_its_narrowest_float(tmp_path):
    program = cinn.jit(lambda x: np.exp(x.astype(np.float32)).astype(np.float64)).compile(np.ones(999))
    (file := tmp_path / "f.mlir").write_text(program.ir("sched"))
    assert run.main([str(file), "--check"]) == 0
