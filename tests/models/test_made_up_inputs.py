"""The extents that `cinn-run` chooses for a model."""

import onnx
import pytest
from onnx_texts import model

from cinn_xdsl.tools import run

DECODER = """(float[batch, past] cache, float[batch, length] x, float[batch, total] {}) => (float[?, ?] y) {{
    all = Concat<axis=1>(cache, x)
    {}
}}"""
GATHERED = """s = Shape(all) n = Gather(s, one) r = Range(zero, n, one)
    m = Gather<axis=1>(mask, r) y = Mul(all, m)"""


@pytest.fixture
def command(tmp_path, capsys):
    def call(text, *flags):
        onnx.save(model(text, zero=0, one=1), path := tmp_path / "decoder.onnx")
        return run.main([str(path), "--target=reference", *flags]), "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize(("name", "body"), [("mask", GATHERED), ("bias", "y = Add(all, bias)")])
@pytest.mark.parametrize(("flags", "length"), [((), 128), (("--extent", "length=1", "past=20"), 21)])
def test_an_input_covers_the_cache_and_the_new_tokens(command, name, body, flags, length):
    status, printed = command(DECODER.format(name, body), *flags)
    assert status == 0
    assert f"y: f32[1, {length}]" in printed


def test_a_failure_names_the_inputs_that_were_made_up(command):
    status, printed = command(DECODER.format("mask", GATHERED), "--extent", "total=3")
    assert status == 1
    assert "made up: cache[1, 64], x[1, 64], mask[1, 3]; choose with --extent" in printed


def test_a_batch_that_is_the_only_symbol_is_one(command):
    assert "y: f32[1, 3]" in command("(float[batch, 3] x) => (float[?, ?] y) { y = Neg(x) }")[1]
