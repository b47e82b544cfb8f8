"""Models that Paddle saved give what Paddle gave. `cases.py` has their source."""

import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import cinn_xdsl as cinn

with tarfile.open(Path(__file__).with_name("models.tar.xz")) as archive:
    NAMES = sorted({Path(name).stem for name in archive.getnames() if name.endswith(".npz")})


def check(path, target, recording=None):
    program = cinn.compile(path, target=target)
    recorded = np.load((recording or path).with_suffix(".npz"))
    for run in "01":
        feed, expected = (
            {key.split("/", 2)[2]: recorded[key] for key in recorded if key.startswith(f"{run}/{side}/")}
            for side in ("in", "out")
        )
        results = program.run(feed)
        assert list(program.inputs) == list(feed)
        assert recording or list(results) == list(expected)
        for (name, result), wanted in zip(results.items(), expected.values(), strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), name
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5, err_msg=name)
            else:
                np.testing.assert_array_equal(result, wanted, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_matches_paddle(exported, suffix, name):
    # Paddle 3 finds `x[::-1]` empty in a file of Paddle 2's, and we give what was meant.
    recording = exported / "json/backwards" if name == "backwards" else None
    check(exported / suffix / f"{name}.{suffix}", "reference", recording)


@pytest.mark.parametrize("file", ["json/squeezenet.json", "pdmodel/attention.pdmodel"])
def test_compiled(exported, file):
    check(exported / file, "cpu")


def test_extents_that_must_agree_share_a_symbol(exported, suffix):
    inputs = cinn.compile(exported / suffix / f"decoder.{suffix}", target="reference").inputs
    (batch, length, _), (same_batch, other_length, _), mask = (spec.shape for spec in inputs.values())
    assert all(isinstance(extent, str) for extent in (batch, length, other_length))
    assert same_batch == batch and other_length != length and mask == (length, length)


def test_a_mask_broadcasts_whether_or_not_it_is_pinned(exported, suffix):
    path, rng = exported / suffix / f"encoder_bool_mask.{suffix}", np.random.default_rng(0)
    src, mask = rng.standard_normal((3, 5, 8), np.float32), rng.random((1, 2, 1, 5)) < 0.7
    pinned = cinn.compile(path, target="reference", shapes={"bool_mask": (1, 2, 1, "length")})
    program = cinn.compile(path, target="reference")
    whole = program(src, np.broadcast_to(mask, (3, 2, 5, 5)))
    np.testing.assert_array_equal(pinned(src, mask), whole)
    np.testing.assert_array_equal(program(src, mask), whole)


def test_needs_neither_paddle_nor_protobuf(exported):
    code = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys(["paddle", "google", "onnx"]))
        import cinn_xdsl
        cinn_xdsl.compile({str(exported / "pdmodel/linear.pdmodel")!r}, target="reference")
    """
    subprocess.run([sys.executable, "-c", code], check=True)
