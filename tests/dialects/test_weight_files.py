"""Weights are written beside a module's text, and found there by another process."""

import gc
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects.reading import parse_module, read_module
from cinn_xdsl.dialects.weight_files import weights_of, weights_path, write_weights

VALUES = np.arange(6, dtype=np.float32)


def text_of(weight):
    type = f"!hlir.tensor<{weight.dtype}[{weight.count}]>"
    return f"""func.func @main(%x: {type}) -> {type} {{
      %w = hlir.constant {weight.dtype} weight "{weight.name}" : {type}
      %y = hlir.add %x, %w : {type}
      func.return %y : {type}
    }}"""


def save(weight, path):
    module = parse_module(text_of(weight))
    path.write_text(str(module))
    return write_weights(module, path)


def recipe(values, name):
    return Weight.derived([name], DType.f32, values.size, values.copy)


def added(path):
    return cinn.compile(path, target="reference")(np.zeros(6, np.float32))


@pytest.fixture
def saved(tmp_path):
    """A text and its file, whose weight the process has forgotten."""
    save(recipe(VALUES, tmp_path.name), path := tmp_path / "model.mlir")
    gc.collect()
    return path


def test_keys_are_stable():
    assert Weight.of(VALUES).key == "0dcf4098da68ca0304dbe7854d9d9eeb"
    assert recipe(VALUES, "pack").key == "deeaba76b4ed07cddae96ce7e61f3162"


def test_a_new_process_prints_the_same_text_and_gives_the_same_results(saved):
    script = f"""
import numpy as np, cinn_xdsl as cinn
from cinn_xdsl.dialects.reading import read_module
assert str(read_module({str(saved)!r})) == open({str(saved)!r}).read()
print(cinn.compile({str(saved)!r})(np.ones(6, np.float32)).tolist())"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert json.loads(printed.stdout) == (VALUES + 1).tolist()


@pytest.mark.parametrize("dtype", [DType.bf16, DType.i8, DType.f64])
def test_numpy_reads_the_file_and_so_do_we(tmp_path, dtype):
    weight = Weight.of(values := VALUES.astype(dtype.numpy))
    with np.load(save(weight, path := tmp_path / "model.mlir")) as archive:
        assert archive[weight.key].tobytes() == values.tobytes()
    (found,) = weights_of(read_module(path))
    assert found == weight and found is not weight
    assert found.array.dtype == values.dtype and np.array_equal(found.array, values)


def test_a_file_can_be_written_over_itself_and_does_not_change(saved):
    before = weights_path(saved).read_bytes()
    assert write_weights(read_module(saved), saved).read_bytes() == before
    assert sorted(path.name for path in saved.parent.glob("*.*")) == ["model.mlir", "model.mlir.npz"]


def test_nothing_is_written_without_weights(tmp_path):
    assert write_weights(parse_module("func.func @main() { func.return }"), tmp_path / "a.mlir") is None
    assert not list(tmp_path.glob("*.npz"))


def test_an_unwritable_file_is_an_error(saved):
    with pytest.raises(cinn.CinnError, match="cannot write the file"):
        write_weights(read_module(saved), saved.parent / "absent" / "a.mlir")


def test_the_process_has_a_weight_while_any_copy_of_it_lives(tmp_path):
    weight = Weight.of(VALUES)
    Weight.of(VALUES)
    (path := tmp_path / "model.mlir").write_text(text_of(weight))
    assert np.array_equal(added(path), VALUES)


def flip_an_element(path):
    path.write_bytes(path.read_bytes().replace(VALUES.tobytes(), VALUES[::-1].tobytes()))


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def replacing(old, new):
    return lambda path: rewrite(path, lambda data: data.replace(old, new))


DAMAGE = {
    "is missing": lambda path: path.unlink(),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "damaged": flip_an_element,
    "not the file that was written": lambda path: np.savez(path, VALUES),
    "is for another text": lambda path: save(Weight.of(VALUES + 1), path.with_name("b.mlir")).replace(path),
    "do not match their hash": replacing(VALUES.tobytes(), bytes(24)),
    "of version 2": replacing(b'"version": 1', b'"version": 2'),
    "cannot hold": replacing(b'"count": 6', b'"count": 6000000000000'),
    "is i32, but is used as f32": replacing(b'"f32"', b'"i32"'),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_is_one_clear_error(saved, message):
    DAMAGE[message](weights_path(saved))
    with pytest.raises(cinn.CinnError, match=message) as caught:
        added(saved)
    assert caught.value.place.file in (str(saved), str(weights_path(saved)))


def test_a_replaced_member_is_noticed_though_the_cache_has_the_program(saved):
    assert np.array_equal(cinn.compile(saved)(np.zeros(6, np.float32)), VALUES)
    replacing(VALUES.tobytes(), (-VALUES).tobytes())(weights_path(saved))
    with pytest.raises(cinn.CinnError, match="do not match their hash"):
        cinn.compile(saved)


def test_a_file_cannot_stretch_a_weight_that_is_resident(tmp_path):
    short = Weight.of(VALUES[:2])
    file = save(short, path := tmp_path / "model.mlir")
    replacing(b'"count": 2', b'"count": 6')(file)
    path.write_text(path.read_text().replace("f32[2]", "f32[6]"))
    with pytest.raises(cinn.CinnError, match="do not match their hash"):
        cinn.compile(path)


def test_text_from_no_file_says_where_weights_are(saved):
    with pytest.raises(cinn.CinnError, match=r"(?s)<string>:3:.*in this process.*read it by its path"):
        parse_module(saved.read_text())


def test_a_foreign_file_reaches_no_other_program(tmp_path):
    save(recipe(-VALUES, "shared"), path := tmp_path / "foreign.mlir")
    gc.collect()
    foreign = cinn.compile(path)
    genuine = recipe(VALUES, "shared")
    zeros = np.zeros(6, np.float32)
    assert np.array_equal(foreign(zeros), -VALUES)
    assert np.array_equal(cinn.compile(parse_module(text_of(genuine)))(zeros), VALUES)
    assert np.array_equal(cinn.compile(path)(zeros), -VALUES)
