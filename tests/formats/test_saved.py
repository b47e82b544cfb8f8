"""Programs that version 1 saved and pickled, for any x86-64 or the simulator, still give NumPy's answers."""

import pickle
import platform
from pathlib import Path

import numpy as np
import pytest
from storing import counting, softmax

import cinn_xdsl as cinn
from cinn_xdsl.api.stored import loading

FOLDER = Path(__file__).parent / "v1/saved"


def ramp(*shape):
    """Unlike random numbers, it is the same in every release of NumPy."""
    return (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) * 7 % 23 - 11) / 16


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, strict=True)


def check_function(program):
    """Symbolic rows, a captured array, a number, a static argument, and structures on both sides."""
    for rows in (3, 20000):
        x, picks = ramp(rows, 12), np.array([2, -1, 0])
        found = program({"x": x, "picks": picks}, 0.5, axis=1)
        close(found["picked"], softmax(x * ramp(12))[picks] * 0.5)
        assert found["extremes"]._fields == ("low", "high")
        close(found["extremes"].low, x.min(axis=1))
        close(found["extremes"].high, x.max())
    with pytest.raises(IndexError, match=r"programs\.py:\d+: error"):
        program({"x": x, "picks": picks + rows}, 0.5, axis=1)
    with pytest.raises(cinn.CinnError, match="axis"):
        program({"x": x, "picks": picks}, 0.5, axis=0)


def check_loop(program):
    """A while loop, and an argument that is written."""
    x = ramp(40) * 100
    assert program(x) == 7
    close(x, ramp(40) * 100 / 2**7)


def check_model(program):
    """Packed weights, and two launches in a wave."""
    x = ramp(50, 80)
    found = program.run({"x": x})
    close(found["y"], np.maximum(x @ ramp(80, 70), 0))
    close(found["total"], x.sum(axis=0))


def check_units(program):
    """An archive of three object files. The host function in one runs the kernels of the others."""
    for rows in (3, 20000):
        x = ramp(rows, 16).astype(np.float64) * 1e9
        total, ordered = program(x)
        close(total, np.sin(x).sum(axis=0))
        close(ordered, np.sin(np.sort(x)))


CHECKS = {
    "function.cinn": check_function,
    "loop.pickle": check_loop,
    "function-cuda-sim.cinn": check_function,
    "loop.cinn": check_loop,
    "loop-c.cinn": check_loop,
    "loop-cuda-sim.cinn": check_loop,
    "model.cinn": check_model,
    "units.cinn": check_units,
}


def opened(name):
    path = FOLDER / name
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else cinn.load(path)


def test_every_file_is_checked():
    assert {path.name for path in FOLDER.iterdir()} == set(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_the_saved_code_runs(name):
    """If this crashes, the calling convention has changed, and `RUNTIME_VERSION` must rise."""
    with counting() as changes:
        program = opened(name)
    if platform.machine() == "x86_64":
        assert ("kernels_compiled" in changes) == (loading.RUNTIME_VERSION != 1)
    CHECKS[name](program)


@pytest.mark.parametrize("name", ["function.cinn", "loop-cuda-sim.cinn", "model.cinn"])
def test_the_saved_ir_compiles(name, monkeypatch):
    monkeypatch.setattr(loading, "RUNTIME_VERSION", loading.RUNTIME_VERSION + 1)
    with counting() as changes:
        program = opened(name)
    assert changes["kernels_compiled"]
    CHECKS[name](program)
