"""Files that are damaged, edited or beyond us each get one clear error."""

import json
import random
import shutil

import numpy as np
import pytest

import cinn_xdsl as cinn
from cinn_xdsl.frontends.importer import Stored, registry
from cinn_xdsl.frontends.paddle import read_graph
from cinn_xdsl.frontends.paddle.respelling import form_of

X = np.arange(12, dtype=np.float32).reshape(2, 6)


@pytest.fixture
def copy(exported, tmp_path):
    def copied(name, suffix="json"):
        for path in (exported / suffix).glob(f"{name}.*"):
            shutil.copy(path, tmp_path)
        return tmp_path / f"{name}.{suffix}"

    return copied


def load(path):
    return cinn.compile(path, target="reference")


def refusal(path, blamed=None):
    with pytest.raises(cinn.CinnError) as caught:
        load(path)
    assert (blamed or path).name in caught.value.place.file
    return str(caught.value)


def edit(path, change):
    """`change` gets the ops by their names."""
    document = json.loads(path.read_text())
    change({op["#"]: op for op in document["program"]["regions"][0]["blocks"][0]["ops"]})
    path.write_text(json.dumps(document))
    return path


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return path


def test_missing_model(tmp_path, suffix):
    assert "No such file" in refusal(tmp_path / f"model.{suffix}")


@pytest.mark.parametrize("data", [b"", b"\xff" * 99, b"[" * 99999, bytes(range(256)), b"hello"], ids=len)
def test_garbage(tmp_path, suffix, data):
    (path := tmp_path / f"model.{suffix}").write_bytes(data)
    assert "not a Paddle inference model" in refusal(path)


def test_truncated(copy, suffix):
    data = (path := copy("linear", suffix)).read_bytes()
    for length in range(1, len(data) * 3 // 4, 61):
        path.write_bytes(data[:length])
        assert "not a Paddle inference model" in refusal(path)


def test_a_changed_byte_never_gives_a_traceback(copy, suffix):
    data, rng = (path := copy("linear", suffix)).read_bytes(), random.Random(0)
    for _ in range(200):
        changed = bytearray(data)
        changed[rng.randrange(len(data))] = rng.choice(b"0123456789-p\x00\x01\x05\x12\x7f")
        path.write_bytes(changed)
        try:
            assert load(path).outputs
        except cinn.CinnError as error:
            assert "linear." in error.place.file


@pytest.mark.parametrize("text", ['{"model_type": "bert"}', "[1]", "null", '{"base_code": {"magic": "pir"}}'])
def test_other_json(tmp_path, text):
    (path := tmp_path / "config.json").write_text(text)
    assert "it is JSON, but holds no PIR program" in refusal(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(copy, encoding):
    expected = load(path := copy("linear"))(X)
    document = json.loads(path.read_text()) | {"comment": "Größe 行"}
    path.write_text(json.dumps(document, indent="\t", ensure_ascii=False), encoding, newline="\r\n")
    np.testing.assert_array_equal(load(path)(X), expected)


def test_missing_parameters(copy, suffix):
    (parameters := (path := copy("linear", suffix)).with_suffix(".pdiparams")).unlink()
    assert "cannot read the model's 2 parameters: No such file" in refusal(path, parameters)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "the file ends at byte 0"),
        (lambda data: data[:-1], "before the end of `linear_"),
        (lambda data: data + bytes(3), "3 bytes after the last parameter"),
        (lambda data: b"\x80\x04" + data, "byte 0 should start the tensor"),
        (lambda data: data.replace(b"\x08\x05", b"\x08\x02", 1), "is float32[3], but the file has int32[3]"),
    ],
)
def test_damaged_parameters(copy, suffix, change, cause):
    parameters = (path := copy("linear", suffix)).with_suffix(".pdiparams")
    parameters.write_bytes(change(parameters.read_bytes()))
    assert cause in refusal(path, parameters)


def test_parameters_of_another_model(copy, suffix):
    path, other = copy("linear", suffix), copy("conv1d", suffix)
    parameters = other.with_suffix(".pdiparams").replace(path.with_suffix(".pdiparams"))
    assert "is float32[6, 3], but the file has float32[3, 4, 3]" in refusal(path, parameters)


def test_large_parameters_stay_in_the_file(exported, suffix):
    constants = read_graph(exported / suffix / f"wide.{suffix}").constants
    assert [type(constants[name]) for name in sorted(constants)] == [np.ndarray, Stored]


def test_cycle_in_json(copy):
    path = edit(copy("linear"), lambda ops: ops["1.matmul"]["I"][0].update(ops["1.add"]["O"][0]))
    assert "the graph has a cycle" in refusal(path)


def test_cycle_in_pdmodel(copy):
    path = copy("linear", "pdmodel")
    product, total = (node.writes[0].encode() for node in read_graph(path).nodes[:2])
    # Only the slot X of the sum has this, after its name.
    slot = b"\x01X\x12" + bytes([len(product)])
    assert "the graph has a cycle" in refusal(replace(path, slot + product, slot + total))


@pytest.mark.parametrize("name", ["branch", "loop"])
def test_control_flow(copy, suffix, name):
    ops = {"branch": {"json": "if", "pdmodel": "conditional_block"}[suffix], "loop": "while"}
    assert f"control flow, which is not supported: `{ops[name]}`" in refusal(copy(name, suffix))


def test_unsupported_ops_are_listed_at_once(copy, suffix):
    message = refusal(copy("unsupported", suffix))
    ops = {"json": ["det", "lgamma", "nonzero"], "pdmodel": ["determinant", "lgamma", "where_index"]}[suffix]
    assert "3 unsupported ops" in message and all(f"  {op} (1 node" in message for op in ops)


def test_a_users_mapper_serves_both_formats(copy, suffix, monkeypatch):
    monkeypatch.setattr(registry, "_USERS", {})
    for op in ("det", "determinant", "lgamma", "nonzero", "where_index"):
        cinn.register_op_mapper("paddle", op)(lambda b, node: b.transpose(node.inputs[0]))
    square = np.arange(36, dtype=np.float32).reshape(6, 6)
    np.testing.assert_array_equal(load(copy("unsupported", suffix))(square), [square.T] * 3)


def test_dropout_in_training(copy):
    def train(ops):
        next(each for each in ops["1.dropout"]["A"] if each["N"] == "is_test")["AT"]["D"] = False

    assert "call eval() on the model" in refusal(edit(copy("dropout"), train))


def test_window_of_only_padding(copy, suffix):
    assert "the last window holds only padding" in refusal(copy("empty_window", suffix))


def test_unknown_attribute(copy):
    fused = {"N": "fuse_activation", "AT": {"#": "0.a_str", "D": "relu"}}
    path = edit(copy("linear"), lambda ops: ops["1.matmul"]["A"].append(fused))
    assert "it has fuse_activation = 'relu', which is not handled" in refusal(path)


def test_unknown_value_of_an_attribute(copy, suffix):
    path = replace(copy("conv2d_valid", suffix), b"VALID", b"WHOLE")
    assert "padding_algorithm is 'WHOLE'" in refusal(path)


def test_text_where_integers_belong(copy):
    def spell(ops):
        next(each for each in ops["1.full"]["A"] if each["N"] == "shape")["AT"] = {"#": "0.a_str", "D": "x"}

    assert "has the text `x` where it needs integers" in refusal(edit(copy("dropout"), spell))


def test_half_a_character_in_a_name(copy):
    def rename(ops):
        next(each for each in ops["1.fetch"]["A"] if each["N"] == "name")["AT"]["D"] = name

    name = "\U0001f600"
    assert list(load(edit(copy("dropout"), rename)).outputs)[-1] == name
    name = "y\ud800"
    assert "\\ud800, which is half a character" in refusal(edit(copy("dropout"), rename))


def test_a_stride_beyond_64_bits(copy):
    def widen(ops):
        next(a for a in ops["1.max_pool2d_with_index"]["A"] if a["N"] == "strides")["AT"]["D"][1]["D"] = 2**70

    assert "does not fit in the 64 bits of an index" in refusal(edit(copy("pool_indices"), widen))


@pytest.mark.parametrize("wrong", [{"ends": 0}, {"strides": 1}, {"strides": ["x"]}, {"ends": [-1, 2]}])
def test_the_reader_leaves_attributes_of_the_wrong_type_for_the_mapper_to_refuse(wrong):
    attributes = {"ends": [-1], "strides": [-1], **wrong}
    assert form_of("strided_slice", {}, {}).node({}, {}, attributes).attributes == attributes


def test_infinity_where_an_integer_belongs(copy):
    path = edit(copy("linear"), lambda ops: ops["1.add"]["O"][0].update({"%": float("inf")}))
    assert "is malformed" in refusal(path)


def test_unknown_input(copy):
    assert "the input Fitter" in refusal(replace(copy("conv2d", "pdmodel"), b"Filter", b"Fitter"))


def test_an_op_in_place_changes_what_later_ops_read(copy):
    def fetch_the_product(ops):
        ops["1.add"]["#"] = "1.add_"
        ops["1.fetch"]["I"] = ops["1.matmul"]["O"]

    expected = load(path := copy("linear"))(X)
    np.testing.assert_array_equal(load(edit(path, fetch_the_product))(X), expected)


def test_state_is_refused(copy):
    path = edit(
        copy("linear"), lambda ops: ops["1.add"].update({"#": "1.add_", "I": ops["1.add"]["I"][::-1]})
    )
    assert "changes the parameter" in refusal(path)
