"""Typed patterns, the rewriter, the registry and the pipeline's driver."""

import gc

import pytest
from modules import SOFTMAX

from cinn_xdsl import CinnError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import stage_of
from cinn_xdsl.dialects.reading import read_module
from cinn_xdsl.passes.base import Rewriter, apply_patterns
from cinn_xdsl.passes.pipelines import PIPELINE, run_pipeline
from cinn_xdsl.passes.registry import load_pass, pass_names


def test_a_pattern_sees_only_its_ops_and_passes_on_their_locations():
    def to_negated_abs(op: hlir.ExpOp | hlir.LogOp, rewriter: Rewriter) -> None:
        rewriter.replace(op, hlir.NegOp(rewriter.value(hlir.AbsOp(op.input))))

    module = read_module(SOFTMAX)
    assert apply_patterns(module, [to_negated_abs])
    assert [op.name for op in module.walk() if place_of(op).line == 13] == ["hlir.abs", "hlir.neg"]
    assert not apply_patterns(module, [to_negated_abs])


def test_an_error_from_a_pattern_comes_out_as_it_was_raised():
    def refuse(op: hlir.ExpOp, rewriter: Rewriter) -> None:
        raise CinnError("refused")

    with pytest.raises(CinnError, match=r"^refused$") as caught:
        apply_patterns(read_module(SOFTMAX), [refuse])
    assert not hasattr(caught.value, "__notes__")


def test_every_pass_is_found_under_its_own_name():
    assert {name for names in PIPELINE.values() for name in names} < set(pass_names())
    assert [load_pass(name).name for name in pass_names()] == pass_names()


def test_the_pipeline_resumes_and_cannot_go_back():
    module = read_module(SOFTMAX)
    for stage in PIPELINE:
        run_pipeline(module, until=stage, verify=True)
        assert stage_of(module) == stage
    with pytest.raises(CinnError, match="is at the loop stage, and cannot go back to fused"):
        run_pipeline(module, until="fused")
    with pytest.raises(CinnError, match="there is no stage 'llvm'"):
        run_pipeline(module, until="llvm")
    assert gc.isenabled()
