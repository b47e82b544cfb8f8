"""A model file's own key in the disk cache."""

import os
import pickle
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from modules import ROOT
from onnx_texts import assert_agrees, floats, model
from storing import counting, entries, output_of, python

import cinn_xdsl as cinn
from cinn_xdsl.api.models import cached as cached_models
from cinn_xdsl.frontends.importer import registry

LAYER = "(float[n, 80] x, float[k, 70] b) => (float[n, 70] y) { p = MatMul(x, w) s = Add(p, b) y = Relu(s) }"
INPUTS = floats(3, 80), floats(3, 70)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_USERS", {})


@pytest.fixture
def reads(monkeypatch):
    """The models that have been parsed."""
    found, read = [], cached_models.read_model
    monkeypatch.setattr(cached_models, "read_model", lambda source: found.append(source) or read(source))
    return found


def layer(shift=0, **options):
    Path("w.bin").unlink(missing_ok=True)
    onnx.save(model(LAYER, w=floats(80, 70) + shift), "m.onnx", location="w.bin", **options)
    return model(LAYER, w=floats(80, 70) + shift)


def warm(path="m.onnx", **options):
    with counting() as changes:
        program = cinn.compile(path, **options)
    assert changes == {"cache_hits": 1}
    return program


def test_a_second_process_neither_parses_nor_imports_the_compiler():
    layer()
    np.savez("data.npz", *INPUTS, cinn.compile("m.onnx")(*INPUTS))
    script = """import sys, numpy as np, cinn_xdsl as cinn
*inputs, expected = np.load("data.npz").values()
assert np.array_equal(cinn.compile("m.onnx")(*inputs), expected)
print("xdsl" in sys.modules, "onnx" in sys.modules, cinn.stats().kernels_compiled, cinn.stats().cache_hits)
"""
    assert output_of(python(script)) == "False False 0 1\n"


@pytest.mark.parametrize("external", [False, True])
def test_a_changed_weight_misses_though_the_size_and_the_time_stay(external, reads):
    for shift in 0, 1, 0:
        proto = layer(shift, save_as_external_data=external)
        for path in Path().glob("*.*"):
            os.utime(path, (1e9, 1e9))
        assert_agrees(cinn.compile("m.onnx"), proto, *INPUTS)
        assert_agrees(warm(), proto, *INPUTS)
    assert len(reads) == 3


def test_a_link_that_leads_to_other_weights_misses():
    for shift in 0, 1:
        proto = layer(shift, save_as_external_data=True)
        Path("w.bin").rename(f"blob{shift}")
        Path("w.bin").symlink_to(f"blob{shift}")
        assert_agrees(cinn.compile("m.onnx"), proto, *INPUTS)


def test_a_file_that_changes_during_the_compile_is_not_remembered(monkeypatch):
    small, read = "(float[3] x) => (float[3] y) {{ y = {}(x) }}".format, cached_models.read_model
    onnx.save(model(small("Neg")), "m.onnx")
    with monkeypatch.context() as patch:
        patch.setattr(cached_models, "read_model", lambda p: (read(p), onnx.save(model(small("Abs")), p))[0])
        cinn.compile("m.onnx")
    assert_agrees(cinn.compile("m.onnx"), model(small("Abs")), floats(3))


def test_a_link_that_moves_after_its_file_was_hashed_is_not_remembered(monkeypatch):
    small, read = "(float[3] x) => (float[3] y) {{ y = {}(x) }}".format, cached_models.read_model

    def link_to(op):
        Path("m.onnx").unlink(missing_ok=True)
        Path("m.onnx").symlink_to(f"{op}.onnx")

    for op in "Abs", "Neg":
        onnx.save(model(small(op)), f"{op}.onnx")
    link_to("Neg")
    with monkeypatch.context() as patch:
        patch.setattr(cached_models.Job, "begin", cached_models.Job.result)
        patch.setattr(cached_models, "read_model", lambda path: (link_to("Abs"), read(path))[1])
        cinn.compile("m.onnx")
    link_to("Neg")
    assert_agrees(cinn.compile("m.onnx"), model(small("Neg")), np.ones(3, np.float32))


def test_changed_parameters_of_paddle_miss(reads, monkeypatch):
    source = ROOT / "examples/paddle/classifier.json"
    shutil.copy(source, "m.json")
    data = Path(shutil.copy(source.with_suffix(".pdiparams"), "m.pdiparams")).read_bytes()
    cinn.compile("m.json")
    warm("m.json")
    assert len(reads) == 1
    Path("m.pdiparams").write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:])
    with monkeypatch.context() as patch, pytest.raises(NotImplementedError):
        patch.setattr(cached_models, "read_model", Mock(side_effect=NotImplementedError))
        cinn.compile("m.json")


def test_shapes_options_and_a_users_mappers_count(reads):
    proto = layer()
    cinn.compile("m.onnx")
    assert cinn.compile("m.onnx", shapes={"x": (3, 80)}).inputs["x"].shape == (3, 80)
    assert "fast_math" in cinn.compile("m.onnx", fast_math=True).ir()
    assert cinn.compile("m.onnx", deny=["Relu"]).foreign == ["Relu"]
    assert_agrees(warm(), proto, *INPUTS)
    assert len(reads) == 4
    cinn.register_op_mapper("onnx", "Relu")(lambda builder, node: node.inputs[0])
    assert cinn.compile("m.onnx")(*INPUTS).min() < 0


def test_a_cached_model_does_all_that_a_compiled_one_does_even_without_its_file(reads):
    proto = layer(save_as_external_data=True)
    cold = cinn.compile("m.onnx")
    expected = cold.ir(), cold.source(), str(cold.explain()), repr(cold)
    del cold
    program = warm()
    assert len(reads) == 1
    Path("m.onnx").unlink(), Path("w.bin").unlink()
    assert (program.ir(), program.source(), str(program.explain()), repr(program)) == expected
    assert_agrees(program, proto, floats(3, 80), floats(1, 70))
    assert_agrees(pickle.loads(pickle.dumps(program)), proto, *INPUTS)


def test_a_file_for_each_small_tensor_keeps_no_descriptor(reads):
    weights = {f"w{at}": floats(3) + at for at in range(20)}
    text = f"(float[3] x) => (float[3] y) {{ y = Sum(x, {', '.join(weights)}) }}"
    apart = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model(text, **weights), "m.onnx", **apart)
    expected = cinn.compile("m.onnx").ir()
    before = len(os.listdir("/dev/fd"))
    program = warm()
    assert len(reads) == 1 and len(os.listdir("/dev/fd")) <= before + 2
    Path("w0").unlink(), Path("w1").write_bytes(b"other")
    assert program.ir() == expected
    assert_agrees(program, model(text, **weights), floats(3))


def test_the_ir_of_a_cached_model_is_that_of_its_code(monkeypatch):
    layer()
    expected = cinn.compile("m.onnx").ir()
    program = warm()
    cinn.register_op_mapper("onnx", "Relu")(lambda builder, node: node.inputs[0])
    monkeypatch.setenv("CINN_CPU", "aarch64")
    assert program.ir() == expected


def test_a_file_that_is_overwritten_later_is_not_mistaken_for_the_model():
    proto = layer()
    cinn.compile("m.onnx")
    program = warm()
    Path("m.onnx").write_bytes(b"other")
    assert_agrees(program, proto, *INPUTS)
    with pytest.raises(ValueError, match=r"m.onnx: error: the file has changed since the model was loaded"):
        program.ir()


def test_a_model_whose_code_is_gone_or_damaged_compiles_again():
    proto = layer()
    cinn.compile("m.onnx")
    entry = max(entries(), key=lambda path: b"Constants" in path.read_bytes())
    data = bytearray(entry.read_bytes())
    data[len(data) // 2] ^= 1
    for spoil in lambda: entry.write_bytes(data), entry.unlink:
        spoil()
        with counting() as changes:
            assert_agrees(cinn.compile("m.onnx"), proto, *INPUTS)
        assert changes["kernels_compiled"]
        warm()
