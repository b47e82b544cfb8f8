"""Damaged copies of the files that the compiler writes: weights and tuning records."""

from __future__ import annotations

import gc
import json
import os
import warnings
import zipfile
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
from modules import build

import cinn_xdsl as cinn
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.weight_files import write_weights
from fuzzing import TESTS, corpus
from fuzzing.cases import Kind, refusing
from fuzzing.data_mutations import damaged, mutated_json
from fuzzing.text_mutations import mutated

_RECORDS = TESTS / "tuning" / "records"


def _weights(seed: int, folder: Path) -> None:
    """Whatever is accepted gives the elements that were written."""
    random = Random(seed)
    table = np.random.default_rng(random.getrandbits(32)).integers(-99, 99, 5000).astype(np.float32)
    archive = _write_with_weight(table, path := folder / "input.mlir")
    # While the weight is in the process, it stands in for the file's.
    gc.collect()
    if random.random() < 0.5:
        archive.write_bytes(damaged(archive.read_bytes(), random))
    else:
        with zipfile.ZipFile(archive) as old:
            members = {name: old.read(name) for name in old.namelist()}
        name = random.choice(["index.json", *members])
        is_index = name == "index.json"
        data = mutated_json(json.loads(members[name]), random) if is_index else damaged(members[name], random)
        with zipfile.ZipFile(archive, "w") as new:
            for each, content in (members | {name: data}).items():
                new.writestr(each, content)
    np.testing.assert_array_equal(cinn.compile(path, target="reference")(table), table * 2, strict=True)


def _write_with_weight(table: np.ndarray, path: Path) -> Path:
    type = hlir.TensorType.of(DType.f32, table.shape)
    constant = hlir.ConstantOp(Weight.of(table), type)
    module = build(lambda b, x: b.apply(hlir.AddOp, x, b.emit(constant)), table)
    path.write_text(str(module))
    archive = write_weights(module, path)
    assert archive is not None
    return archive


def _record(seed: int, folder: Path) -> bool:
    """A record is refused by a warning, and the answer is right either way."""
    random, (record,) = Random(seed), (_RECORDS / "tuning").iterdir()
    lines = record.read_text().splitlines(keepends=True)
    # Most of the damage goes to the script, which is all that runs.
    start = next(at for at, line in enumerate(lines) if "sched.script" in line) if seed % 3 else 0
    text = "".join(lines[:start]) + mutated("".join(lines[start:]), random, corpus.written("sched"))
    (folder / "tuning").mkdir()
    (folder / "tuning" / record.name).write_text(text, "utf-8")
    with (
        mock.patch.dict(os.environ, CINN_CACHE_DIR=str(folder)),
        warnings.catch_warnings(record=True) as said,
    ):
        warnings.simplefilter("always")
        program = cinn.compile(_RECORDS / "matmul.mlir", opt_level=0)
    numbers = np.random.default_rng(seed)
    a, b = (numbers.integers(-3, 4, spec.shape).astype(spec.dtype) for spec in program.inputs.values())
    np.testing.assert_array_equal(program(a, b), a @ b)
    assert all(record.name in str(warning.message) for warning in said), "the warning names no record"
    return not said


KINDS = {"weights": refusing(_weights, 3), "record": Kind(_record, 2)}
