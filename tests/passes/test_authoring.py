"""Writing a pass with `cinn_xdsl.passes` alone, and the mistakes that an author can make."""

from __future__ import annotations

import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Union

import numpy as np
import pytest
from modules import SOFTMAX

import cinn_xdsl as cinn
from cinn_xdsl import CinnError, passes
from cinn_xdsl.dialects import hlir, sched
from cinn_xdsl.passes import (
    ModulePass,
    RewritePattern,
    Rewriter,
    apply_patterns,
    assert_filecheck,
    assert_same_results,
    rewrite_pass,
)

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 6)

TWICE_NEGATED = """
// CHECK-NOT: hlir.neg
// CHECK: hlir.exp %x
func.func @main(%x: !hlir.tensor<f32[n]>) -> !hlir.tensor<f32[n]> {
  %a = hlir.neg %x : !hlir.tensor<f32[n]>
  %b = hlir.neg %a : !hlir.tensor<f32[n]>
  %y = hlir.exp %b : !hlir.tensor<f32[n]>
  func.return %y : !hlir.tensor<f32[n]>
}"""


@rewrite_pass("fold-double-negation", stage="hlir")
def fold_double_negation(op: hlir.NegOp, rewriter: Rewriter) -> None:
    """Rewrite -(-x) to x."""
    if isinstance(inner := op.operands[0].owner, hlir.NegOp):
        rewriter.replace(op, [], [inner.operands[0]])


@dataclass(frozen=True)
class Scale(RewritePattern):
    by: float

    def match_and_rewrite(self, op: hlir.ExpOp, rewriter: Rewriter) -> None:
        b = rewriter.builder
        rewriter.replace_with(b.apply(hlir.MulOp, b.apply(hlir.ExpOp, op.input), self.by))


@dataclass(frozen=True)
class ScaleExp(ModulePass):
    name = "scale-exp"
    by: float = 2.0

    def apply(self, ctx, module):
        apply_patterns(module, [Scale(self.by)], recursively=False)


def exp(x):
    return np.exp(x)


def refusal(action, marker):
    """The error of `action`, which must name the line of this file that has `marker` in a comment."""
    with pytest.raises(CinnError) as caught:
        action()
    place = caught.value.place
    assert place.file == __file__
    assert Path(__file__).read_text().splitlines()[place.line - 1].endswith(f"# {marker}")
    return str(caught.value)


def run(*added):
    return cinn.jit(exp, passes=added, target="reference")(X)


def test_importing_the_package_loads_nothing():
    code = "import sys, cinn_xdsl.passes; sys.exit('xdsl' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_pass_of_one_pattern():
    assert_filecheck(fold_double_negation, TWICE_NEGATED)
    assert_same_results(fold_double_negation, TWICE_NEGATED, tolerance=0)
    program = cinn.jit(lambda x: np.negative(-x), passes=[fold_double_negation]).compile(X)
    assert "hlir.neg" in program.ir() and "hlir.neg" not in program.ir("hlir")
    np.testing.assert_array_equal(program(X), X)


@pytest.mark.parametrize(
    ("given", "factor"), [([ScaleExp], 2), (ScaleExp(by=3), 3), ([ScaleExp(5), "cse", ScaleExp()], 10)]
)
def test_a_pass_with_options(given, factor):
    np.testing.assert_allclose(cinn.jit(exp, passes=given)(X), np.exp(X) * factor, rtol=1e-6)


def test_a_jitted_function_pickles_with_its_passes():
    copy = pickle.loads(pickle.dumps(cinn.jit(exp, passes=[fold_double_negation, ScaleExp(3)])))
    np.testing.assert_allclose(copy(X), np.exp(X) * 3, rtol=1e-6)


def test_annotations_may_be_unions_and_use_local_names():
    from cinn_xdsl.dialects.hlir import DivOp as Quotient

    seen = []

    @rewrite_pass("bars")
    def bars(op: hlir.ExpOp | Quotient, rewriter: Undefined) -> None:  # noqa: F821
        seen.append(op.name)

    @rewrite_pass("typing")
    def typing(op: Union[hlir.SubOp, "hlir.ReduceOp"], rewriter) -> None:  # noqa: UP007, UP037
        seen.append(op.name)

    @rewrite_pass("class")
    class Class(RewritePattern):
        def match_and_rewrite(self, op: Quotient, rewriter):
            seen.append(op.name)

    cinn.compile(SOFTMAX, passes=[bars, typing, Class], target="reference")
    assert [name[5:] for name in seen] == ["exp", "div", "reduce_max", "sub", "reduce_sum", "div"]


def test_patterns_and_passes_written_for_xdsl_work():
    from xdsl.passes import ModulePass
    from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern

    class ToSine(RewritePattern):
        @op_type_rewrite_pattern
        def match_and_rewrite(self, op: hlir.ExpOp, rewriter: Rewriter):
            rewriter.replace(op, hlir.SinOp(op.input))

    class Theirs(ModulePass):
        name = "theirs"

        def apply(self, ctx, op):
            apply_patterns(op, [ToSine()])

    np.testing.assert_array_equal(run(Theirs), np.sin(X))


def test_new_ops_have_the_line_of_the_matched_one():
    table = cinn.jit(exp, passes=[ScaleExp]).compile(X).explain()
    row = dict(zip(table.columns, table.rows[0]))
    assert "mul" in row["ops"] and row["source"] == f"test_authoring.py:{exp.__code__.co_firstlineno + 1}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hlir-fuse"], "the compiler has a pass called hlir-fuse already"),
        (["cse"], "the compiler has a pass called cse already"),
        (["my pass"], "a pass cannot be called 'my pass'"),
        (["mine", "llvm"], "the pass mine is for the stage 'llvm', which does not exist"),
        ([exp], "rewrite_pass needs the name of the pass"),
    ],
)
def test_a_bad_name_or_stage(arguments, message):
    def define():
        @rewrite_pass(*arguments)  # decorator
        def pattern(op: hlir.ExpOp, rewriter): ...

    assert message in refusal(define, "decorator")


def test_a_bad_signature():
    def bare(op, rewriter): ...  # bare
    def short(op: hlir.ExpOp): ...  # short
    def number(op: int | hlir.ExpOp, rewriter): ...  # number
    def misspelt(op: hlir.NegateOp, rewriter): ...  # misspelt

    for pattern, message in [
        (bare, "has no annotation on `op`"),
        (short, "must take two arguments"),
        (number, "has the annotation `int | hlir.ExpOp`, but int is not a class of op"),
        (misspelt, "has the annotation `hlir.NegateOp`, but module"),
    ]:
        name = pattern.__name__
        text = refusal(lambda pattern=pattern: rewrite_pass("mine")(pattern), name)
        assert f"cannot make the pass mine: the pattern `{name}` {message}" in text


def test_an_exception_names_the_pass_its_line_and_the_op():
    @rewrite_pass("divide")
    def divide(op: hlir.ExpOp, rewriter):
        return 1 / 0  # division

    @rewrite_pass("mismatch")
    def mismatch(op: hlir.ExpOp, rewriter):
        rewriter.builder.apply(hlir.AddOp, op.input, np.ones(5))  # shapes

    text = refusal(lambda: run(divide), "division")
    assert "the pass divide failed: ZeroDivisionError: division by zero" in text
    assert f"it was matching hlir.exp, from {__file__}:{exp.__code__.co_firstlineno + 1}" in text
    text = refusal(lambda: run(mismatch), "shapes")
    assert "the pass mismatch failed: cannot broadcast the shapes (4, 6) and (5,)" in text
    with pytest.raises(CinnError) as caught:
        run(divide)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_pattern_that_never_stops():
    @rewrite_pass("again")  # again
    def again(op: hlir.ExpOp, rewriter):
        rewriter.replace(op, hlir.ExpOp(op.input))

    @rewrite_pass("unsure")  # unsure
    def unsure(op: hlir.ExpOp, rewriter):
        rewriter.builder.apply(hlir.NegOp, op.input)

    text = refusal(lambda: run(again), "again")
    assert "the pass again failed: the pattern `again` never stops" in text and "recursively=False" in text
    assert "build nothing until the match is sure" in refusal(lambda: run(unsure), "unsure")


def test_a_replacement_that_is_returned():
    @rewrite_pass("returns")  # returns
    def returns(op: hlir.ExpOp, rewriter):
        return op.input

    assert "the pattern `returns` returns a replacement" in refusal(lambda: run(returns), "returns")


def test_an_op_and_a_value_are_told_apart():
    @rewrite_pass("value-for-op")
    def value_for_op(op: hlir.ExpOp, rewriter):
        rewriter.replace(op, op.input)  # value

    @rewrite_pass("op-for-value")
    def op_for_value(op: hlir.ExpOp, rewriter):
        rewriter.replace_with(hlir.NegOp(op.input))  # op

    assert "replace takes the new ops, and then the values" in refusal(lambda: run(value_for_op), "value")
    assert "write rewriter.replace(op, new_op)" in refusal(lambda: run(op_for_value), "op")


def test_a_number_is_no_replacement():
    @rewrite_pass("number-for-value")
    def number_for_value(op: hlir.ExpOp, rewriter):
        rewriter.replace_with(1.0)  # number

    assert "replaced by a value, not by 1.0" in refusal(lambda: run(number_for_value), "number")


@pytest.mark.parametrize(
    ("kind", "stage", "advice"),
    [
        (passes.arith.MulfOp, "hlir", 'stage="sched" or stage="loop"'),
        (sched.ForOp, "loop", 'stage="sched"'),
        (hlir.SoftmaxOp, "fused", 'stage="hlir"'),
        (hlir.FusionOp, "hlir", 'stage="fused"'),
        (hlir.ExpOp | hlir.NegOp, "sched", 'stage="hlir" or stage="fused"'),
    ],
)
def test_a_pattern_for_the_ops_of_another_stage(kind, stage, advice):
    def pattern(op, rewriter):
        raise AssertionError

    pattern.__annotations__["op"] = kind
    with pytest.raises(
        CinnError, match=f"(?s)idle matches .*Op, which the {stage} stage never has.*{advice}$"
    ):
        cinn.jit(exp, passes=rewrite_pass("idle", stage)(pattern))(X)
    pattern.__annotations__["op"] = kind | hlir.ConstantOp
    cinn.jit(exp, passes=rewrite_pass("idle", stage)(pattern))(X)


def test_a_malformed_class():
    class Nameless(ModulePass):  # Nameless
        def apply(self, ctx, module): ...

    class Idle(ModulePass):  # Idle
        name = "idle"

    class Plain(ModulePass):  # Plain
        name = "plain"
        by: int = 2

        def apply(self, ctx, module): ...

    class Copies(ModulePass):  # Copies
        name = "copies"

        def apply(self, ctx, module):
            return module.clone()

    for kind, message in [
        (Nameless, "the pass Nameless has no name"),
        (Idle, "the pass idle has no method `apply`"),
        (Plain, "the pass plain has the option `by`, but is not a dataclass"),
        (Copies, "the pass copies returns a module"),
    ]:
        assert message in refusal(lambda kind=kind: run(kind), kind.__name__)


def test_filecheck_is_asked_for_where_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "filecheck.finput", None)
    with pytest.raises(CinnError, match="assert_filecheck needs the package filecheck"):
        assert_filecheck(fold_double_negation, TWICE_NEGATED)


def test_the_helpers_fail_on_a_difference():
    with pytest.raises(AssertionError, match=r"(?s)<checks>:1: error: .*hlir.neg.*the IR at the hlir stage"):
        assert_filecheck(fold_double_negation, TWICE_NEGATED, "CHECK: hlir.neg")
    with pytest.raises(AssertionError, match="No check strings found"):
        assert_filecheck(fold_double_negation, SOFTMAX)
    with pytest.raises(AssertionError, match=r"scale-exp changed 7 of 7 elements of output0: at \[0\]"):
        assert_same_results(ScaleExp, TWICE_NEGATED, extents={"n": 7}, target="reference")
    with pytest.raises(AssertionError, match="changed 24 of 24 elements"):
        assert_same_results(ScaleExp(1 + 1e-6), exp, X, tolerance=0, target="reference")
    assert_same_results(ScaleExp(1 + 1e-6), lambda x, k: (np.exp(x) * k, x + X), X, 3, target="reference")
    with pytest.raises(CinnError, match="the module takes 1 inputs, but got 2"):
        assert_same_results(ScaleExp, TWICE_NEGATED, X, X, target="reference")
    with pytest.raises(CinnError, match="the source must be IR, a path or a module, not function"):
        assert_filecheck(ScaleExp, exp)
