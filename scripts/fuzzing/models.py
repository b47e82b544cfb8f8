"""Damaged Paddle and ONNX models."""

from __future__ import annotations

import json
import tarfile
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import onnx
from frontends.onnx_op_cases import CASES
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import cinn_xdsl as cinn
from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.api.models.specialising import SpecialisingProgram
from cinn_xdsl.dialects.reading import parse_module
from fuzzing import TESTS, modules
from fuzzing.cases import never_refused, refusing
from fuzzing.data_mutations import damaged, mutated_json, mutated_message


@cache
def _paddle_files() -> dict[str, bytes]:
    with tarfile.open(TESTS / "paddle" / "models.tar.xz") as archive:
        return {each.name: file.read() for each in archive if (file := archive.extractfile(each))}


def _paddle(suffix: str, seed: int, folder: Path) -> None:
    random = Random(seed)
    files = _paddle_files()
    chosen = Path(random.choice([name for name in files if name.endswith(suffix)]))
    program = chosen.with_suffix(f".{chosen.parent}")
    for name in program, chosen.with_suffix(".pdiparams"):
        if (data := files.get(str(name))) is not None:
            (folder / name.name).write_bytes(_mutated(data, suffix, random) if name == chosen else data)
    _check_import(folder / program.name, random)


def _mutated(data: bytes, suffix: str, random: Random) -> bytes:
    if suffix == ".pdiparams" or random.random() < 0.15:
        return damaged(data, random)
    return mutated_json(json.loads(data), random) if suffix == ".json" else mutated_message(data, random)


def _check_import(path: Path, random: Random) -> None:
    program = cinn.compile(path, target="reference")
    if (feed := _feed_for(program, random)) is not None:
        modules.answer(program, feed)


def _feed_for(program: cinn.Program, random: Random) -> list[Any] | None:
    """The text of its module must be valid, unless it has none before a call."""
    if isinstance(program, SpecialisingProgram):
        return None
    with never_refused("the imported module is refused"):
        verify_program(module := parse_module(program.ir(), "imported.mlir"))
    return modules.feed_for(module, random)


def _onnx_node(seed: int, folder: Path) -> None:
    random = Random(seed)
    data = random.choice(CASES).model(symbolic=random.random() < 0.3).SerializeToString()
    (path := folder / "node.onnx").write_bytes(_mutated(data, ".onnx", random))
    _check_import(path, random)


@cache
def _model_with_weights() -> bytes:
    """It has a tensor that the reader skips in each place, and in each field, where one can be."""
    weights = np.random.default_rng(0).integers(-9, 9, (5, 1100)).astype(np.float32)
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18, "my": 1]>
        graph (float[1100] x, bool c) => (float[1100] y) {
            constant = Constant <value = float {0}> ()
            branch = If (c) <
                then_branch = yes () => (float[1100] z) { z = Identity(inner) },
                else_branch = no () => (float[1100] z) { z = Identity(x) }
            >
            called = my.Shift(x)
            narrow = Cast <to = 1> (doubles)
            y = Sum(constant, branch, called, narrow, raw)
        }
        <domain: "my", opset_import: ["": 18]>
        Shift (a) => (b) { shift = Constant <value = float {0}> ()  b = Add(a, shift) }"""
    )
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(weights[0], "raw"))
    graph.initializer.append(helper.make_tensor("doubles", onnx.TensorProto.DOUBLE, [1100], weights[1]))
    graph.node[0].attribute[0].t.CopyFrom(helper.make_tensor("", onnx.TensorProto.FLOAT, [1100], weights[2]))
    graph.node[1].attribute[0].g.initializer.append(numpy_helper.from_array(weights[3], "inner"))
    model.functions[0].node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(weights[4]))
    return bytes(model.SerializeToString())


def _onnx_wire(seed: int, folder: Path) -> None:
    """Our reader must make of a file what protobuf's makes of it."""
    random = Random(seed)
    (path := folder / "weights.onnx").write_bytes(data := _mutated(_model_with_weights(), ".onnx", random))
    try:
        theirs = cinn.compile(onnx.ModelProto.FromString(data), target="reference")
    except (DecodeError, cinn.CinnError) as error:
        cinn.compile(path, target="reference")
        raise AssertionError("only our reader takes the file") from error
    with never_refused("only protobuf takes the file"):
        ours = cinn.compile(path, target="reference")
    if (feed := _feed_for(ours, random)) is not None:
        np.testing.assert_equal(modules.answer(ours, feed), modules.answer(theirs, feed))


KINDS = {
    "paddle-json": refusing(partial(_paddle, ".json"), 12),
    "pdmodel": refusing(partial(_paddle, ".pdmodel"), 8),
    "pdiparams": refusing(partial(_paddle, ".pdiparams"), 3),
    "onnx-wire": refusing(_onnx_wire, 5),
    "onnx-node": refusing(_onnx_node, 8),
}
