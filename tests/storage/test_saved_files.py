"""The file of a saved program: writing it safely, and refusing a bad one."""

import errno
import io
import os
import pickle
import signal
from contextlib import contextmanager
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from modules import SOFTMAX
from onnx_texts import assert_agrees, floats, model
from storing import counting, normal, softmax, with_contents

import cinn_xdsl as cinn
from cinn_xdsl.api.stored import loading
from cinn_xdsl.api.stored.encoding import Decoder
from cinn_xdsl.runtime.storage.container import Reader, Writer

X = normal(3, 1024)


@pytest.fixture(scope="module")
def program():
    return cinn.jit(lambda x, k: softmax(x + X[0]) * (1 / k)).compile(X, 2.0)


@pytest.fixture
def path(program, tmp_path):
    program.save(tmp_path / "p.cinn")
    return tmp_path / "p.cinn"


def test_any_changed_byte_and_any_other_length_is_refused(path):
    data = path.read_bytes()
    places = [*range(40), *range(40, len(data), len(data) // 200), len(data) - 1]
    changed = [data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in places]
    for damaged in (*changed, *(data[:at] for at in places), data + b" ", data.replace(b"\r\n", b"\n")):
        path.write_bytes(damaged)
        with pytest.raises(cinn.CinnError, match=r"p.cinn: error: .*(damaged|not a saved|has version)"):
            cinn.load(path)


def test_a_later_version_asks_for_an_upgrade(path):
    path.write_bytes((data := path.read_bytes())[:8] + b"\2" + data[9:])
    with pytest.raises(ValueError, match="version 2 of the format, and this release reads 1\nupgrade"):
        cinn.load(path)


@pytest.mark.parametrize("suffix", [".cinn", ".mlir", ".onnx", ".json", ".pdmodel"])
@pytest.mark.parametrize(("stem", "message"), [("a\0", "null character"), ("a\ud800", "encoding lacks")])
def test_a_path_that_no_file_can_have(path, stem, suffix, message):
    for use in (cinn.load, cinn.load(path).save, cinn.compile):
        with pytest.raises(cinn.CinnError, match=message):
            use(stem + suffix)


def test_what_is_no_saved_program(path, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (pickled := tmp_path / "pickle").write_bytes(pickle.dumps(3))
    for given, message in [
        (tmp_path / "absent", "cannot read the file: No such file"),
        (tmp_path, "not a regular file"),
        (pipe, "not a regular file"),
        (pickled, "not a saved program"),
        (SOFTMAX, "use cinn.compile"),
        ("a\0", "null character"),
        (io.BytesIO(), "must be a string or a Path, not BytesIO"),
    ]:
        with pytest.raises(cinn.CinnError, match=message):
            cinn.load(given)
    with pytest.raises(cinn.CinnError, match=r"this is a saved program.*\n.*cinn.load"):
        cinn.compile(path)


@contextmanager
def edited(path):
    """Its contents, which are written back with the right checksums."""
    reader = Reader(path.read_bytes(), "p")
    yield reader.contents
    path.write_bytes(with_contents(reader, reader.contents))


@pytest.mark.parametrize("code", ["open('file', 'w')", "a0.__class__", "[a0 for a0 in a1]", "1\nimport os"])
def test_a_script_may_hold_nothing_but_plain_expressions(code, path):
    with edited(path) as contents:
        contents["call"]["Convention"]["call"]["Script"]["steps"][0]["Step"]["code"] = code
    with pytest.raises(cinn.CinnError, match="its contents are not valid"):
        cinn.load(path)


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        ("image Image launches", 3, "`launches` has the wrong type"),
        ("image Image launches 0 Launch name", None, "`name` has the wrong type"),
        ("image Image launches 0 Launch blocks 0", 1.5, "`blocks` has the wrong type"),
        ("image Image launches 0 Launch loops", [["i"]], "`loops` has the wrong type"),
        ("image Image signature Signature inputs 0 Parameter dtype", 4, "`dtype` has the wrong type"),
        ("image Image signature Signature inputs 0 Parameter shape 0", {"Expr": [[-1]]}, "an extent must"),
        ("call Convention keywords", "x", "`keywords` has the wrong type"),
        ("write_backs", [[0, None]], "`write_backs` has the wrong type"),
        ("source", 7, "`source` has the wrong type"),
    ],
)
def test_a_wrong_record_is_refused_at_the_load(keys, value, cause, path):
    *outer, last = (int(key) if key.isdigit() else key for key in keys.split())
    with edited(path) as contents:
        reduce(getitem, outer, contents)[last] = value
    with pytest.raises(cinn.CinnError, match=f"p.cinn: error: .*{cause}"):
        cinn.load(path)


@pytest.mark.parametrize("runtime", [loading.RUNTIME_VERSION, 0])
def test_an_error_in_the_stored_ir_names_the_saved_file(runtime, path):
    reader = Reader(path.read_bytes(), "p")
    (text,) = Decoder(reader)(reader.contents["ir"])
    with edited(path) as contents:
        contents |= {"runtime": runtime, "ir": [text.replace("hlir.reduce_max", "hlir.reduce_all")]}
    with pytest.raises(cinn.CinnError, match=r"p.cinn: error: .*cannot reduce .*\(from .*storing.py:\d+"):
        cinn.load(path).ir()


def test_a_file_without_ir(path):
    with edited(path) as contents:
        contents["ir"] = []
    with pytest.raises(cinn.CinnError, match=r"p.cinn: error: .*damaged"):
        cinn.load(path).ir()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interrupted_save_leaves_the_old_file(error, program, path, monkeypatch):
    def fail(*_):
        raise error

    old = path.read_bytes()
    monkeypatch.setattr(Writer, "finish", fail)
    with pytest.raises((KeyboardInterrupt, cinn.CinnError), match=r"^$|cannot write the file: No space"):
        program.save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == old


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_save_leaves_the_old_file(program, path):
    old = path.read_bytes()
    if not (child := os.fork()):
        Writer.finish = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        try:
            program.save(path)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert path.read_bytes() == old


def test_saving_keeps_links_and_permissions_and_refuses_other_places(program, path, tmp_path):
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    cinn.compile(SOFTMAX).save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert list(cinn.load(path).inputs) == ["x"]
    os.mkfifo(tmp_path / "pipe")
    for place, cause in [
        (tmp_path, "regular"),
        (tmp_path / "pipe", "regular"),
        (tmp_path / "a/b", "No such"),
    ]:
        with pytest.raises(cinn.CinnError, match=f"cannot write the file: .*{cause}"):
            program.save(place)


def test_a_loaded_model_outlives_its_file_and_shares_its_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_KEPT_OPEN_BYTES", 0)
    proto = model("(float[n, 80] x) => (float[n, 70] y) { y = MatMul(x, w) }", w=floats(80, 70))
    cinn.compile(proto).save(path := tmp_path / "p")
    with counting():
        one, other = cinn.load(path), cinn.load(path)
    assert one._signature.constants[0] is other._signature.constants[0]
    one.save(path)
    other.save(path)
    monkeypatch.setattr(loading, "RUNTIME_VERSION", 2)
    assert_agrees(cinn.load(path), proto, floats(3, 80))
    path.write_bytes(b"")
    assert_agrees(one, proto, floats(3, 80))
    assert np.shape(other(floats(1, 80))) == (1, 70) and "matmul" in other.ir()
