"""Model files: their tensors, their weights, their names, and what can be wrong with them."""

import io
import os
import random
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_texts import assert_agrees, compiled, floats, model

import cinn_xdsl as cinn
from cinn_xdsl.api import progress
from cinn_xdsl.base import weights
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.files import OpenFile
from cinn_xdsl.frontends.importer import files
from cinn_xdsl.frontends.onnx.tensors import CODES
from cinn_xdsl.frontends.onnx.wire import Skimmer
from cinn_xdsl.tools import opt, run

W = floats(5000)
ADD = "(float[n, 5000] x) => (float[n, 5000] y) { y = Add(x, w) }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (inner := tmp_path / "models").mkdir()
    monkeypatch.chdir(inner)


def saved(proto, name="m.onnx"):
    Path(name).write_bytes(proto.SerializeToString())
    return name


def external(location="w.bin", **entries):
    proto = model(ADD)
    tensor = proto.graph.initializer.add(
        name="w", dims=[5000], data_type=1, data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return proto


def weight_of(source, target="reference"):
    return compiled(source, target)(np.zeros((1, 5000), np.float32))[0]


@pytest.mark.parametrize("dtype", DType)
@pytest.mark.parametrize("count", [3, 5000])
def test_every_encoding(dtype, count):
    array = (np.arange(count) % 100 - (dtype.kind in "if")).astype(dtype.numpy)
    for tensor in numpy_helper.from_array(array, "w"), helper.make_tensor("w", CODES[dtype], [count], array):
        for nodes, constants in ([], [tensor]), ([helper.make_node("Constant", [], ["w"], value=tensor)], []):
            graph = helper.make_graph(nodes, "g", [], [onnx.ValueInfoProto(name="w")], constants)
            for source in (proto := helper.make_model(graph)), saved(proto):
                np.testing.assert_array_equal(compiled(source)(), array, strict=True)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]], [1, 6]])
def test_a_sparse_initializer(indices):
    proto = model("() => (float[2, 3] y) { y = Neg(w) }")
    values, where = (
        numpy_helper.from_array(np.float32([1, 2]), "w"),
        numpy_helper.from_array(np.array(indices)),
    )
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, where, [2, 3]))
    if indices == [1, 6]:
        with pytest.raises(ValueError, match="`w` has an index outside its shape"):
            compiled(proto)
    else:
        np.testing.assert_array_equal(compiled(proto)(), [[0, -1, 0], [0, 0, -2]])


def test_a_dtype_that_we_lack_matters_only_if_it_is_read():
    proto = model("(float[1] x) => (float[1] y) { y = Neg(x) }", w=np.complex64([1]))
    assert compiled(proto)(np.float32([1])) == -1
    proto.graph.node[0].input[0] = "w"
    with pytest.raises(cinn.CinnError, match=r"Neg .*: the dtype complex64 is not supported"):
        compiled(proto)


def test_protobuf_never_sees_a_weight():
    skimmer = Skimmer(OpenFile(saved(model(ADD, w=W))))
    assert len(skimmer.skim()) < 300
    assert [each.length for each in skimmer.skipped.values()] == [W.nbytes]


def test_the_file_may_be_replaced_or_deleted():
    program = compiled(saved(model(ADD, w=W)))
    os.replace(saved(model(ADD, w=W * 2), "new.onnx"), "m.onnx")
    other = compiled("m.onnx")
    os.remove("m.onnx")
    np.testing.assert_array_equal([p(np.zeros((1, 5000), "f"))[0] for p in (program, other)], [W, W * 2])


def test_a_file_that_is_rewritten_in_place_is_read_again():
    first = compiled(saved(model(ADD, w=W)), "cpu")
    np.testing.assert_array_equal(weight_of(saved(model(ADD, w=W * 2))), W * 2)
    np.testing.assert_array_equal(first(np.zeros((1, 5000), "f"))[0], W)


def test_loading_again_does_not_hash_again(monkeypatch):
    monkeypatch.setattr(files, "_CLOCK_TICK_NS", -(10**9))
    first = compiled(saved(model(ADD, w=W)), "cpu")
    monkeypatch.setattr(weights, "content_key", None)
    assert compiled("m.onnx", "cpu").ir() == first.ir()


def test_external_data():
    Path("data").mkdir()
    Path("data/w.bin").write_bytes(b"abc" + W.tobytes())
    np.testing.assert_array_equal(weight_of(saved(external("data/w.bin", offset=3)), "cpu"), W)


def test_a_download_cache_links_both_files():
    Path("../blobs").mkdir()
    Path("../blobs/1").write_bytes(W.tobytes())
    os.symlink("../blobs/1", "w.bin")
    os.symlink(saved(external(), "../blobs/2"), "m.onnx")
    np.testing.assert_array_equal(weight_of("m.onnx"), W)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("absent.bin", {}, "`absent.bin`, which cannot be read: No such file"),
        ("../outside.bin", {}, "outside the model's folder"),
        ("{}/outside.bin", {}, "outside the model's folder"),
        ("link.bin", {}, "outside the model's folder"),
        ("up/outside.bin", {}, "outside the model's folder"),
        (".", {}, "it is not a regular file"),
        ("", {}, "which names no file"),
        ("w.bin", {"offset": 4}, "ends at byte 20004 of `w.bin`, which has only 20000"),
        ("w.bin", {"offset": -4}, "has the offset `-4`"),
        ("w.bin", {"length": 8}, r"is f32\[5000\], which takes 20000 bytes, but has 8"),
    ],
)
def test_bad_external_data(location, entries, message, tmp_path):
    for path in "w.bin", "../outside.bin":
        Path(path).write_bytes(W.tobytes())
    os.symlink("../outside.bin", "link.bin")
    os.symlink("..", "up")
    with pytest.raises(ValueError, match=f"m.onnx: error: the tensor `w` .*{message}"):
        compiled(saved(external(location.format(tmp_path), **entries)))


def test_a_proto_has_no_folder():
    Path("w.bin").write_bytes(W.tobytes())
    with pytest.raises(ValueError, match="give the model's path"):
        compiled(external())


def test_a_tensor_of_the_wrong_size():
    proto = model(ADD, w=W)
    proto.graph.initializer[0].dims[0] = 5001
    for source in proto, saved(proto):
        with pytest.raises(ValueError, match="takes 20004 bytes, but has 20000"):
            compiled(source)


def test_truncated_and_garbage_files():
    data = model(ADD, w=W).SerializeToString()
    cuts = [data[:length] for length in (*range(60), 10000, len(data) - 1)]
    for damaged in [*cuts, b"<html></html>", b"\xff" * 100, bytes(100), random.Random(0).randbytes(9000)]:
        Path("m.onnx").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"m\.onnx: error: this is not an ONNX model"):
            compiled("m.onnx")
    with pytest.raises(ValueError, match=r"absent\.onnx: error: cannot read the file"):
        compiled("absent.onnx")


def test_a_changed_byte_never_gives_a_traceback():
    data = model(
        """(float[n, 2, 4] x) => (float[n, 4] y) { a = Transpose<perm=[0, 2, 1]>(x) b = my.F<k=2>(a, w)
            y = ReduceSum<keepdims=0>(b, axes) }
        <domain: "my", opset_import: ["": 18]> F <k> (a, w) => (c) {
            m = MatMul(a, w) c = Softmax<axis: int = @k>(m) }""",
        w=floats(2, 2),
        axes=[2],
    ).SerializeToString()
    refused, rng = 0, random.Random(0)
    for position in range(len(data)):
        byte = rng.choice([0, 1, 0x7F, 0xFF, data[position] ^ 1 << rng.randrange(8)])
        Path("m.onnx").write_bytes(data[:position] + bytes([byte]) + data[position + 1 :])
        try:
            compiled("m.onnx")
        except cinn.CinnError:
            refused += 1
    assert 0 < refused < len(data)


def test_without_the_onnx_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(cinn.CinnError, match=r"need the package onnx.*\nrun pip install onnx"):
        cinn.compile("m.onnx")


NAMES = ['a"b\\', "one\n#error two\r", "*/ x /* ??/", "长度é%s{0}", "x" * 5000, "\0\x1b[2J"]


def oddly_named(names=NAMES):
    nodes = [helper.make_node("Gather", [a, "i"], [b], name=b) for a, b in pairwise(names)]
    nodes[0].name = ""
    inputs = [
        helper.make_tensor_value_info(names[0], 1, [names[1]]),
        helper.make_tensor_value_info("i", 7, [3]),
    ]
    outputs = [helper.make_tensor_value_info(name, 1, [3]) for name in names[1:]]
    return helper.make_model(helper.make_graph(nodes, names[2], inputs, outputs))


@pytest.mark.parametrize("target", ["cpu", "c", "cuda-sim"])
def test_names_stay_text_in_code(target):
    program, x = compiled(oddly_named(), target), floats(3)
    results = program.run({NAMES[0]: x, "i": np.arange(3)})
    assert list(results) == NAMES[1:]
    np.testing.assert_array_equal(results[NAMES[-1]], x)
    assert "\n#error two" not in program.source()
    assert "\x1b" not in str(program.explain())
    with pytest.raises(IndexError, match=r"model\[.*\]: error: an index is out of bounds"):
        program(x, np.array([0, 1, 9]))


def test_names_stay_text_in_ir():
    assert opt.main([saved(oddly_named()), "--print-debuginfo", "-o", "m.mlir"]) == 0
    program = compiled("m.mlir")
    assert [*program.inputs, *program.outputs] == [NAMES[0], "i", *NAMES[1:]]


def test_names_stay_text_in_dot(capsys):
    assert opt.main([saved(oddly_named()), "-t", "dot"]) == 0
    for line in capsys.readouterr().out.splitlines():
        assert line.isprintable()
        assert line.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 0


def test_explain_names_the_nodes():
    assert "model[first]" in str(
        compiled(model("(float[9] x) => (float[9] y) { [first] y = Exp(x) }"), "cpu").explain()
    )


LOOKUP = """(int64[batch, length] ids, int64[batch, length] types, int64[batch, length] attention_mask)
    => (float[batch, length, 8] y, int64[batch, length] ids, int64[batch, length] attention_mask) {
    n = Shape<start=1>(ids) p = Slice(places, zero, n) a = Gather(words, ids) b = Gather(kinds, types)
    y = Sum(a, b, p) }"""


def test_cinn_run_makes_sensible_inputs(capsys):
    saved(model(LOOKUP, words=floats(1000, 8), kinds=floats(2, 8), places=floats(40, 8), zero=[0]))
    assert run.main(["m.onnx", "--check", "--bench", "--profile", "-o", "out.npz"]) == 0
    printed, outputs = capsys.readouterr().out, np.load("out.npz")
    assert all(text in printed for text in ("y: f32[1, 40, 8]", "check passed", "us a call", "GB/s"))
    assert outputs["ids"].max() > 100
    assert outputs["attention_mask"].all()
    assert run.main(["m.onnx", "--target=reference", "--shape", "ids=n,5", "--extent", "n=3"]) == 0
    assert "y: f32[3, 5, 8]" in capsys.readouterr().out


def test_the_commands_on_a_model_that_is_specialised(capsys):
    saved(model("(float[n, 6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"))
    assert run.main(["m.onnx"]) == opt.main(["m.onnx"]) == 1
    assert "depends on the values of `shape`\ngive it with --input shape=x.npy" in capsys.readouterr().err
    np.save("s.npy", [-1, 3])
    assert run.main(["m.onnx", "--input", "shape=s.npy", "--check"]) == 0
    assert "y: f32[2, 3]" in capsys.readouterr().out


def test_cinn_opt_writes_the_weights_beside_the_text():
    proto = model(ADD, w=W)
    assert opt.main([saved(proto), "--shape", "x=2,5000", "-p", "cinn-cpu{until=fused}", "-o", "m.mlir"]) == 0
    os.remove("m.onnx")
    np.save("x.npy", x := floats(2, 5000))
    command = [sys.executable, "-m", "cinn_xdsl.tools.run", "m.mlir", "--input", "x=x.npy", "-o", "y.npz"]
    subprocess.run(command, check=True, capture_output=True)
    np.testing.assert_array_equal(np.load("y.npz")["y"], x + W)
    assert_agrees(compiled("m.mlir"), proto, x)


@pytest.mark.parametrize(("is_terminal", "patience"), [(True, 0), (True, 60), (False, 0)])
def test_a_slow_compile_shows_a_bar_on_a_terminal(is_terminal, patience, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: is_terminal
    for compile in lambda: compiled(model(ADD, w=W), "cpu"), lambda: cinn.jit(np.exp)(W):
        stream.truncate(0)
        compile()
        assert ("compiling: " in stream.getvalue()) == (is_terminal and not patience)
        assert sys.stderr is stream
