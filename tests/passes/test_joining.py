"""The option `passes`: a user's passes at each stage of the pipeline."""

import numpy as np
import pytest
from modules import SOFTMAX, parse

import cinn_xdsl as cinn
from cinn_xdsl import CinnError
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.module import STAGES, stage_of
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes import (
    DType,
    ModulePass,
    apply_patterns,
    arith,
    assert_filecheck,
    assert_same_results,
    math,
    record_passes,
    rewrite_pass,
)

X = np.linspace(-2, 2, 4 * 37, dtype=np.float32).reshape(4, 37)
ROW = np.arange(37, dtype=np.float32)


def exp(x):
    return np.exp(x)


def on_exp(stage, formula):
    """A pass that puts `formula(builder, x)` for `exp(x)`."""

    @rewrite_pass(f"on-exp-{stage}", stage, recursively=False)
    def replace(op: hlir.ExpOp, rewriter):
        rewriter.replace_with(formula(rewriter.builder, op.input))

    return replace


def adding(stage, amount):
    """A pass that adds `amount()` to each exponential."""
    if stage in ("hlir", "fused"):
        return on_exp(stage, lambda b, x: b.apply(hlir.AddOp, b.apply(hlir.ExpOp, x), amount()))

    class Adding(ModulePass):
        name = f"on-exp-{stage}"

        def apply(self, ctx, module):
            def replace(op: math.ExpOp, rewriter):
                rewriter.replace_with(rewriter.scalar("add", rewriter.scalar("exp", op.operand), number))

            number = amount()
            apply_patterns(module, [replace], recursively=False)

    Adding.stage = stage
    return Adding


def logging(stage, log):
    class Logging(ModulePass):
        name = f"log-{stage}"

        def apply(self, ctx, module):
            log.append((self.name, stage_of(module)))

    Logging.stage = stage
    return Logging


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_pass_at_each_stage_changes_the_result(target):
    added = [adding(stage, lambda n=n: 10.0**n) for n, stage in enumerate(STAGES)]
    np.testing.assert_allclose(cinn.jit(exp, passes=added, target=target)(X), np.exp(X) + 1111, rtol=1e-6)


def test_the_reference_runs_the_passes_of_hlir_and_fused():
    added = [adding(stage, lambda n=n: 10.0**n) for n, stage in enumerate(STAGES)]
    np.testing.assert_allclose(cinn.jit(exp, passes=added, target="reference")(X), np.exp(X) + 11, rtol=1e-6)
    with pytest.raises(CinnError, match="the reference target never runs a pass of the sched or loop stage"):
        assert_same_results(added, exp, X, target="reference")


def test_each_pass_runs_once_and_in_the_order_of_the_stages():
    log = []
    program = cinn.compile(SOFTMAX, passes=[logging(stage, log) for stage in reversed(STAGES)])
    assert all(program.ir(stage) for stage in STAGES) and program.explain() and program.clone().kernels
    assert log == [(f"log-{stage}", stage) for stage in STAGES]


@pytest.mark.parametrize("stage", STAGES)
def test_the_ir_shown_is_what_was_compiled_and_resumes_without_the_pass(stage):
    amounts = iter([5.0, 7.0])
    program = cinn.jit(exp, passes=[adding(stage, lambda: next(amounts))]).compile(X)
    for later in STAGES[STAGES.index(stage) :]:
        assert cinn.compile(parse_module(program.ir(later))).source() == program.source()
    np.testing.assert_allclose(program(X), np.exp(X) + 5, rtol=1e-6)


@pytest.mark.parametrize("stage", STAGES[1:])
def test_a_pass_runs_at_the_first_stage_but_not_before(stage):
    module, log = parse_module(cinn.jit(exp).compile(X).ir(stage)), []
    cinn.compile(module, passes=[logging(stage, log)])
    assert log == [(f"log-{stage}", stage)]
    with pytest.raises(CinnError, match=f"log-hlir is for the hlir stage, but the module is at the {stage} "):
        cinn.compile(module, passes=[logging("hlir", log)])


def test_lowered_ir_has_left_hlir_whatever_it_says():
    module = parse_module(cinn.jit(exp).compile(X).ir("sched").replace('cinn.stage = "sched"', "other"))
    with pytest.raises(CinnError, match="is for the fused stage, but the module is at the sched stage"):
        cinn.compile(module, passes=[logging("fused", [])])


IN_A_FUSION = {
    "an input": (lambda b, x: x, X),
    "a composite": (lambda b, x: b.apply(hlir.ReluOp, x), np.maximum(X, 0)),
    "a table": (lambda b, x: b.apply(hlir.AddOp, x, ROW), X + ROW),
    "a constant": (lambda b, x: b.constant(3, np.float32, x.type.shape), np.full_like(X, 3)),
    "a reduction": (lambda b, x: b.apply(hlir.SubOp, x, b.reduce(hlir.ReduceMaxOp, x, 0)), X - X.max(0)),
}


@pytest.mark.parametrize("case", IN_A_FUSION)
def test_a_pattern_need_not_mind_the_fusion_around_it(case):
    formula, expected = IN_A_FUSION[case]
    function = cinn.jit(lambda x: (np.exp(x), x + 0.5), passes=[on_exp("fused", formula)])
    results = function.compile(cinn.Spec(("n", 37), np.float32))(X)
    np.testing.assert_array_equal(results, [expected, X + 0.5])


def test_what_a_pattern_assumes_of_the_symbols_is_checked_at_each_call():
    added = on_exp("fused", lambda b, x: b.broadcast(b.apply(hlir.AddOp, x, ROW), x.type.shape))
    program = cinn.jit(lambda x: np.exp(x), passes=[added]).compile(cinn.Spec((4, "n"), np.float32))
    np.testing.assert_array_equal(program(X), X + ROW)
    with pytest.raises(ValueError, match="cannot broadcast"):
        program(X[:, :5])


@pytest.mark.parametrize("stage", ["hlir", "fused"])
def test_invalid_ir_names_the_pass_and_the_op(stage):
    with pytest.raises(CinnError) as caught:
        cinn.compile(SOFTMAX, passes=[on_exp(stage, lambda b, x: b.cast(x, np.int32))])
    assert caught.value.place.file == str(SOFTMAX)
    assert caught.value.hint.startswith(f"the pass on-exp-{stage} made this invalid IR; it is at {__file__}:")


@pytest.mark.parametrize("stage", ["sched", "loop"])
def test_an_invalid_kernel_names_the_pass(stage):
    @rewrite_pass("use-before-definition", stage, recursively=False)
    def spoil(op: math.ExpOp, rewriter):
        op.operands[0] = op.result

    with pytest.raises(
        CinnError, match=r"(?s)not defined before it.*use-before-definition made this invalid"
    ):
        cinn.compile(SOFTMAX, passes=[spoil])


def test_a_fusion_that_can_no_longer_be_a_kernel_names_the_pass():
    with pytest.raises(CinnError, match=r"(?s)cannot be one kernel.*the pass on-exp-fused made this invalid"):
        cinn.compile(SOFTMAX, passes=[on_exp("fused", lambda b, x: b.roll(x, 2, 0))], shapes={"x": (6, 1024)})


def test_a_script_that_no_longer_applies_names_the_pass():
    @rewrite_pass("drop-loops", "sched")
    def drop_loops(op: sched.ForOp, rewriter):
        if op.var == "r":
            rewriter.erase(op)

    with pytest.raises(
        cinn.ScheduleError, match=r"no loop `r`(.|\n)*applied until the pass drop-loops changed"
    ):
        cinn.compile(SOFTMAX, passes=[drop_loops])


def test_passes_of_ours_and_of_xdsl_go_among_the_users():
    module = parse("""func.func @main(%x: <f32[8]>) -> <f32[8]> {
      %y = hlir.sigmoid %x : <f32[8]>
      func.return %y : <f32[8]>
    }""")
    added = ["hlir-decompose", adding("hlir", lambda: 1.0), logging("loop", []), "cse"]
    with record_passes() as log:
        program = cinn.compile(module, passes=added)
    names = [run.name for run in log.runs]
    assert names[:2] == ["hlir-decompose", "on-exp-hlir"] and names[-2:] == ["log-loop", "cse"]
    np.testing.assert_allclose(program(ROW[:8]), 1 / (2 + np.exp(-ROW[:8])), rtol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (3, "passes must be a list of passes or their names, not 3"),
        ({"cse"}, "passes must be a list"),
        ([None], "None is not a pass"),
        ([exp], "exp is not a pass\ndef exp(x):\nmake one of a pattern with @rewrite_pass"),
        (["hlir-decompse"], "there is no pass `hlir-decompse`\ndid you mean hlir-decompose?"),
        (["cse{"], "Error parsing pass pipeline"),
        (["cse{by=2}"], "bad options for cse"),
        (["cinn-cpu"], "the pass cinn-cpu is part of the pipeline, and cannot be added to it"),
    ],
)
def test_a_bad_list_is_refused_at_once(given, message):
    with pytest.raises(CinnError) as caught:
        cinn.jit(exp, passes=given)
    assert message in str(caught.value)


@pytest.mark.parametrize("stage", ["sched", "loop"])
def test_scalar_ops_in_a_kernel(stage):
    def function(x, k):
        return x / 4, k // 8

    @rewrite_pass("strength", stage)
    def strength(op: arith.DivfOp | loop.ApplyOp, rewriter):
        if isinstance(op, arith.DivfOp):
            rewriter.replace_with(rewriter.scalar("multiply", op.lhs, 0.25))
        elif op.function.data == "floor_divide":
            rewriter.replace_with(rewriter.scalar("right_shift", op.operands[0], 3, dtype=DType.i32))

    k = np.arange(-50, 50, dtype=np.int32)
    assert_filecheck(strength, cinn.jit(function).trace(X, k), "CHECK-NOT: floor_divide\nCHECK: right_shift")
    assert_same_results(strength, function, X, k, tolerance=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda k: ("times", k, 2), "there is no function `times`"),
        (lambda k: ("add", k), "add takes 2 operands, but got 1"),
        (lambda k: ("add", 1, 2), "add needs a value among its operands"),
        (lambda k: ("add", k, 2), "an integer in a kernel has no sign, so add needs its dtype"),
    ],
)
def test_a_bad_scalar_op(arguments, message):
    @rewrite_pass("bad", "sched")
    def bad(op: arith.MuliOp, rewriter):
        rewriter.scalar(*arguments(op.lhs))

    with pytest.raises(CinnError, match=f"the pass bad failed: {message}"):
        cinn.jit(lambda k: k * k, passes=[bad])(np.arange(3))


def test_recording():
    with record_passes() as log:
        program = cinn.jit(exp, passes=[adding("hlir", lambda: 1.0)]).compile(X)
    first, count = log.runs[0], len(log.runs)
    assert (first.before, first.after) == (program.ir(), program.ir("hlir"))
    assert (
        first.diff.startswith("--- before on-exp-hlir\n+++ after on-exp-hlir\n") and "hlir.add" in first.diff
    )
    assert "after hlir-fuse" in log.diffs() and "after dce" not in log.diffs()
    assert log.timings().splitlines()[-1].split()[:2] == ["total", str(count)]
    assert program.ir("loop") and len(log.runs) == count
