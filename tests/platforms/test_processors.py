"""`CINN_CPU`, and the code for each processor that it names. `scripts/check_platforms.py` runs more."""

import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from execution.compare import assert_close, assert_identical, eager, in_float64, normal

import cinn_xdsl as cinn
from cinn_xdsl.base.target import PROCESSORS, Target
from cinn_xdsl.runtime import engine
from cinn_xdsl.runtime.executable import Executable
from cinn_xdsl.tools.opt import main as cinn_opt

SOFTMAX = Path(__file__).parents[2] / "examples" / "softmax.mlir"

with_avx2 = pytest.mark.skipif(not Target.detected().has("avx2"), reason="needs a CPU with AVX2")

REGISTERS = {
    "x86-64": {"xmm"},
    "x86-64-v2": {"xmm"},
    "sandybridge": {"xmm", "ymm"},
    "x86-64-v3": {"xmm", "ymm"},
    "x86-64-v4": {"xmm", "ymm", "zmm", "k"},
    "aarch64": {".4s"},
}


def exact(x):
    """What newer processors have an instruction for."""
    return np.floor(x), np.rint(x), x % 0.3, x.astype(np.float16) * 3, x.astype(ml_dtypes.bfloat16)


def rounded(x):
    return np.exp(x), np.sin(x * 1024)


@with_avx2
@pytest.mark.parametrize(
    ("name", "target"), [("x86-64", "cpu"), ("x86-64", "c"), ("x86-64-v2", "cpu"), ("sandybridge", "cpu")]
)
def test_an_older_processor_gives_the_same_answers(name, target, monkeypatch):
    monkeypatch.setenv("CINN_CPU", name)
    x = normal(67) * 8
    program = cinn.jit(lambda x: (*exact(x), *rounded(x)), target=target).compile(x)
    assert f'cpu = "{name}"' in program.ir("loop")
    assert_identical(program(x)[:-2], eager(exact, x))
    assert_close(program(x)[-2:], in_float64(rounded, x), ulps=4)


@pytest.mark.parametrize("name", PROCESSORS)
def test_assembly_has_the_registers_of_its_processor(name, monkeypatch, capsys):
    monkeypatch.setenv("CINN_CPU", name)
    assert not cinn_opt([str(SOFTMAX), "-t", "asm"])
    assembly = capsys.readouterr().out
    assert set(re.findall(r"(?<=%)[xyz]mm|(?<=%)k(?=\d)|\.4s", assembly)) == REGISTERS[name]
    assert bool(re.search(r"fmadd|fmla", assembly)) == Target.host().has_fma


def test_an_unknown_name_is_refused(monkeypatch):
    monkeypatch.setenv("CINN_CPU", "pentium")
    with pytest.raises(ValueError, match="CINN_CPU is 'pentium', which is no known processor") as caught:
        cinn.jit(np.negative)(np.ones(3))
    assert "native, x86-64, x86-64-v2" in str(caught.value)


@pytest.mark.parametrize("name", ["", "native"])
def test_the_default_is_this_machine(name, monkeypatch):
    monkeypatch.setenv("CINN_CPU", name)
    assert Target.host() == Target.detected()


def test_a_processor_that_this_is_not_cannot_run(monkeypatch):
    monkeypatch.setenv("CINN_CPU", "aarch64" if Target.detected().is_x86 else "x86-64")
    with pytest.raises(cinn.CinnError, match=r"cannot run code for (.|\n)*unset CINN_CPU"):
        cinn.jit(np.negative)(np.ones(3))


@with_avx2
def test_code_for_a_newer_processor_than_the_chosen_one_is_not_loaded(monkeypatch):
    newer = Target.named("x86-64-v3")
    monkeypatch.setenv("CINN_CPU", "sandybridge")
    with pytest.raises(cinn.CinnError, match="CINN_CPU rules out avx2, fma"):
        Executable.from_object_code(b"", None, newer)


@with_avx2
def test_code_has_only_the_features_that_its_target_lists():
    """Or else code from AMD's processors would have SSE4a, which Intel's lack, and nothing would check."""
    llvm_ir = "define void @f(ptr %p, double %x) { store double %x, ptr %p, !nontemporal !{i32 1}\nret void }"
    amd, movntsd = Target(cpu="znver3"), b"\xf2\x0f\x2b"
    assert "movntsd" in engine.assembly(llvm_ir, amd)
    assert movntsd not in engine.object_code(llvm_ir, amd)


def masked_accesses(assembly):
    return set(re.findall(r"(\w+)\t.*\(.*\{%k", assembly))


def test_llvm_touches_memory_under_a_mask_only_with_moves(monkeypatch, tmp_path, capsys):
    """It may split any other instruction into a load with no mask, and the rest."""
    monkeypatch.setenv("CINN_CPU", "x86-64-v4")
    # Rows that lay end to end would be grouped, and the groups folded by whole loads from the stack.
    module = cinn.jit(lambda x: x[:, 1:].max(axis=0)).trace(cinn.Spec(("n", "m"), np.int16))
    (ir := tmp_path / "f.mlir").write_text(str(module))
    assert not cinn_opt([str(ir), "-t", "asm"])
    assert masked_accesses(capsys.readouterr().out) == {"vmovdqu16"}


@with_avx2
def test_c_touches_memory_under_a_mask_only_with_moves(monkeypatch, tmp_path):
    """Instructions such as vextracti32x4 fault on a page that only the lanes left out would reach."""
    monkeypatch.setenv("CINN_CPU", "x86-64-v4")
    (ir := tmp_path / "f.mlir").write_text(str(cinn.jit(lambda x: x.astype(np.int32)).trace(np.arange(2))))
    source = tmp_path / "f.c"
    assert not cinn_opt([str(ir), "-t", "c{simd=true}", "-o", str(source)])
    assembly = subprocess.check_output(["gcc", "-O2", "-march=x86-64-v4", "-S", "-o", "-", source], text=True)
    assert masked_accesses(assembly) == {"vmovdqu32", "vmovdqu64"}
