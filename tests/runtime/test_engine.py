import sys
from dataclasses import replace

import pytest
from runtime.hosts import build, run_script

from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine, native

AVX2 = Target()
AVX512 = Target(cpu="x86-64-v4", features="+avx512f", vector_bytes=64)
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon", 16)

SCALED_SUM = """
define internal <16 x float> @square(<16 x float> %x) alwaysinline {
  %y = fmul <16 x float> %x, %x
  ret <16 x float> %y
}
define void @kernel(ptr noalias %x, ptr noalias %scale, ptr noalias %out, i64 %n) {
entry:
  %sum = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %sum
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %factor = load <16 x float>, ptr %scale
  %squared = call <16 x float> @square(<16 x float> %factor)
  %at = getelementptr <16 x float>, ptr %x, i64 %i
  %value = load <16 x float>, ptr %at
  %scaled = fdiv <16 x float> %value, %squared
  %old = load <16 x float>, ptr %sum
  %new = fadd <16 x float> %old, %scaled
  store <16 x float> %new, ptr %sum
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  %total = load <16 x float>, ptr %sum
  store <16 x float> %total, ptr %out
  ret void
}
"""


def test_the_pipeline_inlines_promotes_and_hoists_but_does_not_unroll():
    text = engine.optimise(SCALED_SUM, AVX2, 2)
    before_loop, loop = text.split("\nloop:")
    assert "@square" not in text and "alloca" not in text
    assert "ptr %scale," in before_loop.split("entry:")[1] and "fmul" in before_loop
    assert loop.count("fdiv") == 1 and "fmul" not in loop


def test_level_0_only_inlines():
    text = engine.optimise(SCALED_SUM, AVX2, 0)
    assert "@square" not in text and "alloca" in text


@pytest.mark.parametrize(("target", "register"), [(AVX2, "%ymm"), (AVX512, "%zmm"), (NEON, ".4s")])
def test_assembly_for_any_target(target, register):
    assert register in engine.assembly(SCALED_SUM, target)


def test_a_product_and_a_sum_are_not_contracted():
    llvm_ir = "define float @f(float %a) { %p = fmul float %a, %a\n %s = fadd float %p, %a\n ret float %s }"
    for target in (AVX2, NEON):
        assert "fmadd" not in engine.assembly(llvm_ir, target)


@pytest.mark.parametrize("target", [AVX2, NEON], ids=["x86", "arm"])
def test_the_runtime_compiles_for_both_architectures(target):
    assert "cinn_launch:" in engine.assembly(native.source(target), target, 0)


def test_another_architecture_is_refused():
    foreign = NEON if Target.host().is_x86 else AVX2
    with pytest.raises(CinnError, match=f"cannot run code for {foreign.triple}"):
        engine.object_code(SCALED_SUM, foreign)


def test_a_feature_that_the_host_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(engine, "detected_features", lambda: {"avx2": True, "avx512f": False})
    with pytest.raises(CinnError, match=r"this CPU lacks avx512f\n"):
        engine.object_code(SCALED_SUM, replace(Target.host(), features="+avx2,+avx512f,-fma"))


@pytest.mark.skipif(not Target.host().is_x86, reason="names an x86 processor")
def test_a_processor_name_brings_no_feature_that_the_host_lacks():
    script = f"""
    from dataclasses import replace
    host = '''define i32 @cinn_host(ptr %x, ptr %y, ptr %scratch, ptr %ticks) {{
      call void @kernel(ptr %x, ptr %x, ptr %y, i64 1)
      ret i32 0
    }}'''
    from cinn_xdsl.runtime import memory
    x = memory.empty([16], DType.f32)
    x[:] = 2
    p = parameter("x", DType.f32, 16)
    target = replace(Target.host(), cpu="sapphirerapids", features="")
    print(build({SCALED_SUM!r} + host, [p], [p], target=target)(x).sum())
    """
    assert run_script(script) == "8.0"


@pytest.mark.parametrize(
    ("llvm_ir", "message"),
    [
        ("define i32 @cinn_host(ptr, ptr) { ret }", "invalid LLVM IR"),
        ("define i32 @cinn_host(ptr, ptr) { %x = add i32 %x, 1\n ret i32 %x }", "invalid LLVM IR"),
        (
            "declare i32 @lost()\ndefine i32 @cinn_host(ptr, ptr) { %x = call i32 @lost()\n ret i32 %x }",
            "cannot load the compiled code",
        ),
    ],
)
def test_bad_code_raises_instead_of_crashing(llvm_ir, message):
    with pytest.raises(CinnError, match=message):
        build(llvm_ir, [], [])


def test_a_bad_level_or_triple_is_refused():
    with pytest.raises(CinnError, match="opt_level must be 0, 1, 2 or 3, not 7"):
        engine.optimise(SCALED_SUM, AVX2, 7)
    with pytest.raises(CinnError, match="cannot make code for abacus"):
        engine.assembly(SCALED_SUM, replace(AVX2, triple="abacus"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dropped_programs_leave_no_code_mapped():
    script = """
    def executable_bytes():
        spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if line.split()[1][2] == "x"]
        return sum(int(end, 16) - int(begin, 16) for begin, end in spans)
    idle([], [])()
    before = executable_bytes()
    programs = [idle([], []) for _ in range(10)]
    print(executable_bytes() > before)
    del programs
    print(executable_bytes() == before)
    """
    assert run_script(script).split() == ["True", "True"]
