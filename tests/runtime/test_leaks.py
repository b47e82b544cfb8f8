"""What a dropped program must not leave behind. `scripts/soak.py` looks for the rest."""

import ctypes
import gc
import linecache
import subprocess
import sys
import weakref

import numpy as np
import pytest
from modules import ROOT

import cinn_xdsl as cinn
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.api.jit import versions
from cinn_xdsl.base import quoting
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes import rewrite_pass
from cinn_xdsl.runtime import engine, llvm_calls

SOAK = """
import gc, os, sys
from pathlib import Path
import soak

kept = []
def objects(folder):
    return lambda number: kept.append([number])
def memory(folder):
    return lambda number: kept.append(b"1" * 10_000)

for name, kind in soak.KINDS.items():
    step = kind(Path(os.environ["CINN_CACHE_DIR"]))
    for number in range(3):
        step(number)
    del step
    gc.collect()
gc.freeze()
for kind in objects, memory:
    soak.KINDS[kind.__name__] = soak.calls.KINDS[kind.__name__] = kind
for name in "numbers", "objects", "memory":
    print("status", soak.main([name, "--calls", "1000"]), flush=True)
"""


def test_a_users_classes_passes_and_arrays_are_freed():
    def compile_and_drop():
        weight = np.arange(5000.0)

        class Layer:
            def __call__(self, x):
                return x * weight

        def pattern(op: hlir.MulOp, rewriter):
            assert weight.size

        layer, passes = Layer(), [rewrite_pass("looking", stage="hlir")(pattern)]
        np.testing.assert_array_equal(cinn.jit(lambda x: layer(x), passes=passes)(weight), weight**2)
        return [weakref.ref(each) for each in (weight, Layer, pattern)]

    references = compile_and_drop()
    while gc.collect():
        pass
    assert [reference() for reference in references] == [None] * 3


def test_errors_quote_old_files_without_keeping_them(tmp_path):
    errors = []
    for number in range(40):
        (path := tmp_path / f"{number}.mlir").write_text(f"\nwrong.op{number}\n")
        with pytest.raises(cinn.CinnError) as caught:
            cinn.compile(path)
        errors.append(caught.value)
    assert [error.place.excerpt()[0] for error in errors] == [f"wrong.op{number}" for number in range(40)]
    assert sum(file.startswith(str(tmp_path)) for file in [*linecache.cache, *quoting._texts]) == 16


def test_a_function_keeps_the_code_for_its_latest_shapes(monkeypatch):
    monkeypatch.setattr(versions, "_MOST_SHAPES", 2)
    function = cinn.jit(lambda x: x + 1, target="reference")
    programs = [weakref.ref(function.compile(np.ones(n))) for n in (2, 3, 4)]
    gc.collect()
    assert [program() is None for program in programs] == [True, False, False]
    np.testing.assert_array_equal(function(np.ones(2)), [2, 2])


@pytest.mark.skipif(llvm_calls.CALLBACKS_OFFSET is None, reason="this build of llvmlite keeps its leak")
def test_llvm_gives_back_what_it_takes_for_each_function():
    class Heap(ctypes.Structure):
        _fields_ = (
            ("before", ctypes.c_size_t * 7),
            ("used", ctypes.c_size_t),
            ("after", ctypes.c_size_t * 2),
        )

    heap = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))
    text, used = "".join(f"define i64 @f{n}() {{ ret i64 {n} }}\n" for n in range(500)), []
    gc.collect()
    for _ in range(2):
        engine.optimise(text, Target.host())
        used.append(heap().used)
    assert used[1] - used[0] < 500 * 300


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_soak_script_runs_each_kind_and_notices_leaks():
    command = [sys.executable, "-c", SOAK]
    done = subprocess.run(command, cwd=ROOT / "scripts", capture_output=True, text=True, timeout=600)
    verdicts = [line for line in done.stdout.splitlines() if ": " in line or line.startswith("status")]
    assert verdicts == [
        *("numbers: flat", "status 0"),
        *("objects: growth in Python's blocks", "status 1"),
        *("memory: growth in RSS in KB, Python's blocks", "status 1"),
    ], done.stderr


@pytest.mark.parametrize("is_collecting", [True, False])
def test_no_proof_outlives_its_compile(is_collecting, monkeypatch):
    def shifted(x):
        y = x.copy()
        y[2:] = 1
        y[:2] += x[-2:]
        return y[3:] * 2, y[:2]

    provers, holds = weakref.WeakSet(), Ranges.holds
    monkeypatch.setattr(Ranges, "holds", lambda self, value: provers.add(self) or holds(self, value))
    monkeypatch.setenv("CINN_CACHE_DIR", "off")
    try:
        gc.enable() if is_collecting else gc.disable()
        cinn.jit(shifted).compile(cinn.Spec(("n",), np.float32))
        assert gc.isenabled() == is_collecting
    finally:
        gc.enable()
    gc.collect()
    assert not list(provers)
