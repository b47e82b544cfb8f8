"""The commands take arrays and paths as people save them. Text is in `dialects/test_reading.py`."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from modules import SOFTMAX
from storing import normal, softmax

import cinn_xdsl as cinn
from cinn_xdsl.tools import opt, run

X = normal(5, 1024)


def npy(array, version=None):
    np.lib.format.write_array(stream := io.BytesIO(), array, version)
    return stream.getvalue()


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def output_of(*arguments):
    assert run.main([*arguments, "-o", "out.npz"]) == 0
    with np.load("out.npz") as saved:
        return saved["output0"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


SAVED_AS = {
    "Fortran order": npy(np.asfortranarray(X)),
    "swapped": npy(swapped(X)),
    "swapped, in Fortran order": npy(swapped(np.asfortranarray(X))),
    "version 2": npy(X, (2, 0)),
    "version 3": npy(X, (3, 0)),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_an_array(how, target):
    Path("x.npy").write_bytes(SAVED_AS[how])
    found = output_of(str(SOFTMAX), "--input", "x=x.npy", "--target", target, "--check")
    np.testing.assert_allclose(found, softmax(X), rtol=1e-5)


def test_an_array_from_a_pipe():
    reading, writing = os.pipe()
    with open(writing, "wb") as stream:
        stream.write(SAVED_AS["swapped, in Fortran order"])
    with open(reading):
        found = output_of(str(SOFTMAX), "--input", f"x=/dev/fd/{reading}")
    np.testing.assert_allclose(found, softmax(X), rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_paths_with_spaces_and_other_letters(target, monkeypatch):
    """With the file of weights beside the IR, and the disk cache."""
    (folder := Path('my "Größe" = 行 100%')).mkdir()
    monkeypatch.setenv("CINN_CACHE_DIR", str(folder / "the cache"))
    weights = Path(__file__).parents[1] / "formats/v1/ir/weights.hlir.mlir"
    ir, x = folder / "a model.mlir", normal(5, 64)
    assert not opt.main([str(weights), "-p", "cinn-cpu{until=fused}", "-o", str(ir)])
    ir.write_text(ir.read_text().replace("  ", "\t") + "// Größe", "utf-8-sig", newline="\r\n")
    np.save(folder / "an input.npy", x)
    arguments = [str(ir), "--target", target, "--input", f"x={folder / 'an input.npy'}"]
    assert run.main([*arguments, "-o", str(folder / "the result.npz")]) == 0
    with np.load(folder / "the result.npz") as saved:
        np.testing.assert_allclose(saved["y"], cinn.compile(weights, target="reference")(x), atol=1e-5)
    assert any((folder / "the cache/code").iterdir())
