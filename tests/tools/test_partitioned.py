"""The commands, on models and IR with foreign ops."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_texts import floats

from cinn_xdsl.passes.registry import pass_names
from cinn_xdsl.tools import opt, run

MODELS = {
    "net": """(float[n, 80] x, int64[n] ids) => (float[n, 80] y) {
        m = MatMul(x, w)  g = com.microsoft.FusedMatMul(m, v)  e = Gather(w, ids)  y = Add(g, e) }""",
    "picks": """(float[n] x, int64[2] at) => (float[2] y) {
        u = Unique(x)  top = ReduceMax(u)  picked = Gather(u, at)  y = Add(picked, top) }""",
    "labels": """(float[n, 2] x, string[n] word) => (seq(map(int64, float)) chances, string[n] same) {
        s = Softmax(x)  chances = ai.onnx.ml.ZipMap<classlabels_int64s=[1, 2]>(s)  same = Identity(word) }""",
    "noise": "(float[n] x) => (float[n] y) { y = RandomNormalLike(x) }",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = '<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1, "ai.onnx.ml": 3]> g '
    for name, text in MODELS.items():
        proto = onnx.parser.parse_model(header + text)
        weights = {"w": floats(80, 80) / 9, "v": floats(80, 80).T / 9} if name == "net" else {}
        proto.graph.initializer.extend(numpy_helper.from_array(array, n) for n, array in weights.items())
        onnx.save(proto, f"{name}.onnx")
    np.save("words.npy", np.array(["a", "b"]))


def test_partitioned_ir_and_its_weights_run_as_the_model_does():
    np.save("ids.npy", np.array([79, 3]))
    assert run.main(["net.onnx", "--fallback", "--input", "ids=ids.npy", "-o", "model.npz"]) == 0
    assert opt.main(["net.onnx", "--fallback", "-p", "cinn-cpu{until=sched}", "-o", "net.mlir"]) == 0
    assert Path("net.mlir.npz").exists() and "hlir.subgraph" in Path("net.mlir").read_text()
    assert run.main(["net.mlir", "--input", "ids=ids.npy", "-o", "text.npz"]) == 0
    np.testing.assert_array_equal(np.load("text.npz")["y"], np.load("model.npz")["y"])


@pytest.mark.parametrize(
    ("args", "shown"),
    [
        ("net.onnx --fallback --check --bench --profile", ["check passed", "us a call", "FusedMatMul"]),
        ("net.onnx --deny Gather,hlir.add --profile", [" Gather ", " hlir.add "]),
        ("net.onnx --allow Add --check --profile", [" MatMul ", "subgraph0/kernel0"]),
        ("picks.onnx --fallback --check", ["check passed"]),
        ("labels.onnx --fallback --input word=words.npy --extent n=2", ["chances: list of 2", "['a' 'b']"]),
        ("labels.onnx --fallback --input word=words.npy --extent n=2 --check --bench", ["check passed"]),
    ],
)
def test_running(args, shown, capsys):
    assert run.main(args.split()) == 0
    printed = capsys.readouterr().out
    assert [text for text in shown if text not in printed] == []


@pytest.mark.parametrize(
    ("format", "heading"),
    [("llvm", "; "), ("asm", "# "), ("cuda", "// "), ("ptx", "// "), ("dot", 'digraph "')],
)
def test_each_subgraph_has_its_code(format, heading, capsys):
    assert opt.main(["labels.onnx", "--fallback", "-t", format]) == 0
    assert f"{heading}subgraph0" in capsys.readouterr().out


@pytest.mark.parametrize("name", pass_names())
def test_no_pass_crashes(name, capsys):
    for before in "", "hlir-partition,":
        if opt.main(["picks.onnx", "--fallback", "-p", before + name]):
            assert "error: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tool", "args", "message"),
    [
        (opt, "net.onnx", "fallback=True runs the rest in ONNX Runtime"),
        (opt, "net.onnx --fallback -t c", "net.onnx[g]: error: a file of C cannot run foreign ops"),
        (opt, "net.onnx --fallback -p hlir-partition -t h", "a file of C cannot run foreign ops"),
        (opt, "net.onnx --fallback -p hlir-fuse", "run hlir-partition first"),
        (opt, "noise.onnx --fallback -t llvm", "no op of the module is compiled"),
        (opt, "noise.onnx --fallback -p cinn-cpu{until=done}", "there is no stage 'done'"),
        (run, "net.onnx --deny Matmul", "did you mean MatMul?"),
        (
            run,
            "noise.onnx --fallback --check",
            "--check cannot compare two runs of a program with a random op",
        ),
        (run, "labels.onnx --fallback", "cannot make up the input `word`"),
        (
            run,
            "labels.onnx --fallback --input word=words.npy -o out.npz",
            "the output `chances` is a list of",
        ),
    ],
)
def test_errors(tool, args, message, capsys):
    assert tool.main(args.split()) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"onnx"', '"caffe"', "there is no framework `caffe`"),
        ("op_type: 'Unique'", "op_type: 'Mystery'", "ONNX Runtime cannot make this call of Unique"),
        ("ir_version: 10", "nonsense", "ONNX Runtime cannot make this call of Unique"),
        ("ir_version: 10", "base64 !", "ONNX Runtime cannot make this call of Unique"),
        ("input { name: 'x0' }", "", "inputs and outputs are (0, 1), but the op's are (1, 1)"),
    ],
)
def test_an_edited_call(old, new, message, capsys):
    assert opt.main(["picks.onnx", "--fallback"]) == 0
    Path("edited.mlir").write_text(capsys.readouterr().out.replace(old, new))
    assert run.main(["edited.mlir"]) == 1
    assert message in capsys.readouterr().err
