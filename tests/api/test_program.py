"""`cinn.compile`, `Spec` and `Program`, on modules."""

import copy
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from modules import SOFTMAX, build, parse

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import STAGES

PAIR = """
func.func @pair(%a: <f32[n]>, %b: <f32[n]>) -> (<f32[n]>, <f32[n * 2]>)
    attributes {cinn.outputs = ["difference", "joined"]} {
  %difference = hlir.sub %a, %b : <f32[n]>
  %joined = hlir.concat %b, %a axis 0 : <f32[n]>, <f32[n]> -> <f32[n * 2]>
  func.return %difference, %joined : <f32[n]>, <f32[n * 2]>
}"""

A, B = np.float32([5, 7, 9]), np.float32([1, 2, 3])
X = np.random.default_rng(0).standard_normal((3, 1024), np.float32)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@pytest.fixture(scope="module", params=["cpu", "reference"])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def pair(target):
    return cinn.compile(parse(PAIR), target=target)


@pytest.fixture(scope="module")
def program():
    return cinn.compile(SOFTMAX)


def test_inputs_go_by_position_or_by_name(pair):
    for difference, joined in (pair(A, B), pair(A, b=B), pair(b=B, a=A), pair(A[::-1].copy()[::-1], B)):
        assert (difference.tolist(), joined.tolist()) == ([4, 5, 6], [1, 2, 3, 5, 7, 9])


def test_names_and_specs(pair):
    vector = cinn.Spec(("n",), np.float32)
    assert list(pair.inputs.items()) == [("a", vector), ("b", vector)]
    assert {name: spec.shape for name, spec in pair.outputs.items()} == {
        "difference": ("n",),
        "joined": ("n * 2",),
    }
    assert pair.foreign == []


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda p: p(A), TypeError, "expected 2 arguments"),
        (lambda p: p(a=A), TypeError, "the input `b` is missing"),
        (lambda p: p(A, B, a=A), TypeError, "the input `a` is given twice"),
        (lambda p: p(A, c=B), TypeError, "the input `c` does not exist\nthe inputs are a, b"),
        (lambda p: p(A, B.astype(float)), TypeError, "`b` must have dtype float32, got float64"),
        (lambda p: p(A, B[:2]), ValueError, "extent `n` is 3"),
        (lambda p: p.run([A, B]), TypeError, "feed must map names to arrays"),
        (lambda p: p.run({"a": A, "b": B}, out={"sum": A}), ValueError, "the outputs are difference, joined"),
        (lambda p: p.run({"a": A, "b": B}, out={"joined": A}), ValueError, r"must have shape \(6,\)"),
        (
            lambda p: p.run({"a": A, "b": B}, out={"joined": np.zeros(6)}),
            TypeError,
            "must have dtype float32",
        ),
        (lambda p: p.run({"a": A, "b": B}, out={"joined": [0] * 6}), TypeError, "must be a NumPy array"),
        (
            lambda p: p.run({"a": A, "b": B}, out={"difference": np.broadcast_to(A, 3)}),
            ValueError,
            "read-only",
        ),
    ],
)
def test_wrong_calls(pair, call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call(pair)
    assert isinstance(caught.value, cinn.CinnError)


def test_out_may_overlap_an_input(pair):
    a = A.copy()
    results = pair.run({"a": a, "b": B}, out={"difference": (backwards := a[::-1])})
    assert list(results) == ["difference", "joined"]
    assert results["difference"] is backwards
    assert (a.tolist(), results["joined"].tolist()) == ([6, 5, 4], [1, 2, 3, 5, 7, 9])


def test_results_share_memory_with_nothing(target):
    module = build(lambda b, x: (x, x, b.constant(B, hlir.type_of(x).dtype)), A)
    program = cinn.compile(module, target=target)
    first, second, constant = program(A)
    assert not np.shares_memory(first, A) and not np.shares_memory(first, second)
    constant[:] = 0
    assert program(A)[2].tolist() == B.tolist()


def test_what_an_op_assumes_of_a_symbol_is_checked_at_the_call(target):
    text = """func.func @f(%x: <f32[n]>) -> <f32[3]> {
      %y = hlir.slice %x from [0] step [1] : <f32[n]> -> <f32[3]>
      func.return %y : <f32[3]>
    }"""
    program = cinn.compile(parse(text), target=target)
    assert program(A).tolist() == A.tolist()
    with pytest.raises(ValueError, match=r"test\.mlir:2:7: error: the slice leaves axis 0 of f32\[n\]"):
        program(A[:2])


def test_the_callers_module_is_neither_changed_nor_kept(target):
    module = parse(PAIR)
    before = str(module)
    program = cinn.compile(module, target=target, fast_math=True, shapes={"a": (3,)})
    assert str(module) == before
    module.body.block.erase_op(module.body.block.first_op)
    assert "hlir.sub" in program.ir("hlir")


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_resumes_to_the_same_code(program, stage, tmp_path):
    (path := tmp_path / "stage.mlir").write_text(program.ir(stage))
    resumed = cinn.compile(path)
    assert resumed.source() == program.source()
    assert resumed.ir() == resumed.ir(stage)
    assert (resumed.inputs, resumed.outputs) == (program.inputs, program.outputs)
    np.testing.assert_allclose(resumed(x=X), softmax(X), rtol=1e-5)
    assert program.kernels[0].name in str(resumed.explain())


def test_options_in_a_module_are_kept_unless_given():
    module = parse(cinn.compile(SOFTMAX, target="reference", fast_math=True, opt_level=1).ir("hlir"))
    assert "{opt_level = 1 : i64, fast_math = true}" in cinn.compile(module, target="reference").ir("hlir")
    assert "{opt_level = 1 : i64}" in cinn.compile(module, target="reference", fast_math=False).ir("hlir")


def test_shapes_pin_symbols():
    pinned = cinn.compile(parse(PAIR), shapes={"b": (3,)}, target="reference")
    assert (pinned.inputs["a"].shape, pinned.outputs["joined"].shape) == ((3,), (6,))


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        (
            {"target": "tpu"},
            ValueError,
            "target must be one of 'cpu', 'cuda', 'cuda-sim', 'c', 'reference', not 'tpu'",
        ),
        ({"opt_level": 7}, ValueError, "opt_level must be one of 0, 1, 2, 3, not 7"),
        ({"fast_math": "yes"}, ValueError, "fast_math must be one of False, True"),
        ({"fastmath": True}, TypeError, "there is no option `fastmath`\nthe options are target, opt_level"),
        ({"shapes": {"c": (3,)}}, ValueError, "shapes names 'c', but the inputs are a, b"),
        ({"shapes": {"a": (3, 1)}}, ValueError, r"`a` is f32\[n\], and cannot have the shape \(3, 1\)"),
        ({"shapes": {"a": (3,), "b": (4,)}}, ValueError, "the shapes give n = 3"),
        ({"shapes": [(3,), (3,)]}, TypeError, "shapes must map the names of inputs"),
    ],
)
def test_wrong_options(options, kind, message):
    with pytest.raises(kind, match=message) as caught:
        cinn.compile(parse(PAIR), **options)
    assert isinstance(caught.value, cinn.CinnError)


def test_wrong_sources(program, tmp_path):
    with pytest.raises(cinn.CinnError, match=r"absent\.mlir: error: cannot read the file"):
        cinn.compile(tmp_path / "absent.mlir")
    with pytest.raises(cinn.CinnError, match=r"^the source looks like text, but must be a path"):
        cinn.compile(program.ir())
    with pytest.raises(TypeError, match=r"use cinn\.jit"):
        cinn.compile(softmax)
    with pytest.raises(cinn.CinnError, match="argument 0 is f32, but an hlir function takes only tensors"):
        cinn.compile(parse("func.func @f(%x: f32) -> f32 { func.return %x : f32 }"))
    with pytest.raises(cinn.CinnError, match="the reference evaluator cannot run the loop stage"):
        cinn.compile(parse(program.ir("loop")), target="reference")
    with pytest.raises(cinn.CinnError, match="shapes can only be pinned at the hlir stage"):
        cinn.compile(parse(program.ir("fused")), shapes={"x": (2, 1024)})


def test_explain_names_the_ops_and_their_lines(program):
    (kernel,) = program.kernels
    text = str(program.explain())
    for expected in (kernel.name, "layout SR", "reduce_max", "reduce_sum", "softmax.mlir:9-17"):
        assert expected in text


def test_explain_sums_up_a_long_formula():
    program = cinn.jit(lambda x: x.sum()).compile(cinn.Spec(("n", "m"), np.float32))
    assert "blocks depend on m, n" in str(program.explain())


def test_reports_make_up_no_figures_for_a_kernel_written_in_loop():
    text = """loop.kernel @fill(%y: !loop.buffer<i64[4]>) blocks [i < 4] {
      %v = loop.index (i) : i64
      loop.store %v, %y[i]
    }
    func.func @main() -> !loop.buffer<i64[4]> {
      %y = loop.alloc output : !loop.buffer<i64[4]>
      loop.launch @fill(%y)
      func.return %y : !loop.buffer<i64[4]>
    }"""
    program = cinn.compile(parse(text))
    assert program.explain().rows == (("fill", "blocks 4", "-"),)
    assert program.profile().rows[0][2:] == ("-", "-")


def test_profile_has_a_row_for_each_kernel_and_a_total(program):
    table = program.profile(x=X)
    assert [row[0] for row in table.rows] == [program.kernels[0].name, "total"]
    assert all(float(cell) > 0 for row in table.rows for cell in row[1:])
    assert "GB/s" in str(table) and "GFLOP/s" in str(table)


def test_the_reference_target_has_no_kernels():
    program = cinn.compile(SOFTMAX, target="reference")
    assert program.kernels == []
    with pytest.raises(cinn.CinnError, match="the reference target compiles no kernels"):
        program.source()


def test_the_reference_evaluator_frees_what_it_is_done_with():
    def chain(b, x):
        for _ in range(50):
            x = b.apply(hlir.NegOp, x)
        return x

    x = np.ones(100_000)
    program = cinn.compile(build(chain, x), target="reference")
    tracemalloc.start()
    program(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * x.nbytes


def test_stats_count_compiles_but_not_calls_or_clones():
    # No other test has this width, so no live program can share its code.
    module, x = parse(SOFTMAX.read_text().replace("1024", "1019")), X[:, :1019]
    before = cinn.stats()
    program = cinn.compile(module)
    twin = program.clone()
    assert twin is not program and twin(x).tobytes() == program(x).tobytes()
    assert program(x[:1]).shape == (1, 1019)
    after = cinn.stats()
    assert after.kernels_compiled - before.kernels_compiled == 1
    assert (after.plans_built - before.plans_built, after.plans_shared - before.plans_shared) == (1, 1)


def test_spec():
    spec = cinn.Spec(["rows", np.int64(8)], ">f4")
    assert (spec.shape, spec.dtype, repr(spec)) == (("rows", 8), np.float32, "Spec(('rows', 8), float32)")
    assert {spec} == {pickle.loads(pickle.dumps(spec))}
    for shape, dtype in [
        (["a b"], "f4"),
        (["é"], "f4"),
        ([-1], "f4"),
        ([None], "f4"),
        ([2.0], "f4"),
        ([2], "c8"),
    ]:
        with pytest.raises(cinn.CinnError):
            cinn.Spec(shape, dtype)


def test_the_package_loads_xdsl_only_to_compile_and_then_all_that_a_compile_needs():
    script = """
import sys
import cinn_xdsl as cinn, cinn_xdsl.runtime.executable
cinn.Spec, cinn.stats, cinn.CinnError, cinn.compile, cinn.load, cinn.Program
assert "xdsl" not in sys.modules
jit, before = cinn.jit, set(sys.modules)
jit(lambda x: x / x.sum()).compile(cinn.Spec(4, float))
late = [name for name in set(sys.modules) - before if name.startswith(("cinn_xdsl", "xdsl"))]
print(late, "rich" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[] False\n"


def test_a_program_copies_and_pickles():
    x = np.arange(4, dtype=np.float32)
    program = cinn.jit(lambda x: x + 1).compile(x)
    for twin in (copy.copy(program), copy.deepcopy(program), pickle.loads(pickle.dumps(program))):
        np.testing.assert_array_equal(twin(x), x + 1)
