"""Damaged saved programs, and damaged entries of the disk cache.

A saved program's code is trusted, as a shared library is. So an edit whose checksums are made right again
leaves the code alone, and its program is looked at but never called.
"""

from __future__ import annotations

import gc
import json
import os
import tempfile
from collections import namedtuple
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import numpy as np
from onnx_texts import model
from storing import counting, softmax, with_contents

import cinn_xdsl as cinn
from cinn_xdsl.api.stored import loading
from cinn_xdsl.api.stored.encoding import Decoder
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.runtime import native
from cinn_xdsl.runtime.storage.container import Reader
from fuzzing import corpus
from fuzzing.cases import Kind
from fuzzing.data_mutations import damaged, mutated_json
from fuzzing.text_mutations import mutated

_Pair = namedtuple("_Pair", "low high")
_X = np.arange(400, dtype=np.float32).reshape(5, 80) % 7
_W = np.arange(5600, dtype=np.float32).reshape(80, 70) % 5 - 2
_ROWS = cinn.Spec(("rows", 80), np.float32)
_LAYER = model("(float[n, 80] x) => (float[n, 70] y) { p = MatMul(x, w) y = Relu(p) }", w=_W)


def _structured(x: Any, k: float, options: dict[str, Any]) -> object:
    return {"pair": _Pair(x.min(), x.max(axis=0) / k), "rest": [x[options["rows"]] + _X[0], "text", None]}


def _looping(x: Any, rows: Any) -> None:
    for _ in range(40):
        x[...] = x - x.mean(axis=0) + x[rows]


_PROGRAMS: list[Callable[[], cinn.Program]] = [
    *(partial(cinn.jit(softmax, target=name).compile, _ROWS) for name in ("cpu", "cuda-sim", "reference")),
    lambda: cinn.jit(_structured).compile(_X, 2.0, {"rows": slice(1, 3)}),
    lambda: cinn.jit(_looping).compile(_X.copy(), np.arange(5)),
    lambda: cinn.compile(_LAYER),
    *(
        partial(lambda stage: cinn.compile(parse_module(cinn.jit(softmax).compile(_ROWS).ir(stage))), stage)
        for stage in ("fused", "sched", "loop")
    ),
]


@cache
def _saved(make: Callable[[], cinn.Program]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        make().save(path := Path(folder, "program.cinn"))
        return path.read_bytes()


def _accepts(data: bytes, folder: Path, random: Random) -> bool:
    """Whether it loads and can be looked at. An error must name the file."""
    (path := folder / "input.cinn").write_bytes(data)
    try:
        # A large file is read in place, and a small one whole.
        with mock.patch.object(loading, "_KEPT_OPEN_BYTES", random.choice([0, 2**30])):
            program = cinn.load(path)
        repr((program, program.inputs, program.outputs, program.kernels, program.ir()))
    except cinn.CinnError as error:
        assert str(path) in str(error), f"the error names no file: {error.message}"
        return False
    try:
        program.ir("loop"), program.source(), str(program.explain())
    except cinn.CinnError as error:
        # A pass may refuse valid IR, at the place that the IR gives.
        assert "made this invalid IR" not in (error.hint or ""), f"a pass broke it: {error.message}"
    return True


def _bytes(seed: int, folder: Path) -> bool:
    random = Random(seed)
    assert not _accepts(damaged(_saved(random.choice(_PROGRAMS)), random), folder, random), "it loads"
    return False


def _index(seed: int, folder: Path) -> bool:
    random = Random(seed)
    reader = Reader(_saved(random.choice(_PROGRAMS)), "")
    while True:
        contents = json.loads(mutated_json(reader.contents, random))
        if _code_of(contents) in (None, _code_of(reader.contents)):
            return _accepts(with_contents(reader, contents), folder, random)


def _code_of(contents: Any) -> object:
    try:
        return contents["image"]["Image"]["code"]
    except (KeyError, TypeError):
        return None


def _ir(seed: int, folder: Path) -> bool:
    random = Random(seed)
    reader = Reader(_saved(random.choice(_PROGRAMS)), "")
    (text,) = Decoder(reader)(reader.contents["ir"])
    contents = reader.contents | {"ir": [mutated(text, random, corpus.written("hlir"))]}
    if random.random() < 0.3:
        # Code of another version is compiled again from the IR.
        contents["runtime"] = 0
    return _accepts(with_contents(reader, contents), folder, random)


def _run_function(folder: Path) -> None:
    np.testing.assert_array_equal(cinn.jit(lambda x: x * 2 + np.arange(80.0))(_X), _X * 2 + np.arange(80.0))


def _run_model(folder: Path) -> None:
    if not (path := folder / "layer.onnx").exists():
        path.write_bytes(_LAYER.SerializeToString())
    np.testing.assert_array_equal(cinn.compile(path)(_X), np.maximum(_X @ _W, 0))


def _cache_entry(seed: int, folder: Path) -> bool:
    """Damage costs a compile, after which the cache is whole again."""
    random = Random(seed)
    run = random.choice([_run_function, _run_model])
    with _cache_in(folder):
        run(folder)
        entries = sorted(folder.glob("code/*.cinn"))
        assert entries, "nothing was cached"
        chosen = random.sample(entries, random.randint(1, len(entries)))
        for entry in chosen:
            entry.write_bytes(damaged(entry.read_bytes(), random))
        with counting() as changes:
            run(folder)
        assert len(chosen) < len(entries) or "cache_hits" not in changes, "a damaged entry was used"
        with counting() as changes:
            run(folder)
        assert changes == {"cache_hits": 1}, "the entry was not written again"
    return False


@contextmanager
def _cache_in(folder: Path) -> Iterator[None]:
    # The runtime's own entry is read once in a process, and live programs stand in for theirs.
    native.address("cinn_now")
    gc.collect()
    with mock.patch.dict(os.environ, CINN_CACHE_DIR=str(folder)):
        yield


KINDS = {
    "saved-bytes": Kind(_bytes, 5),
    "saved-index": Kind(_index, 12),
    "saved-ir": Kind(_ir, 5),
    "cache-entry": Kind(_cache_entry, 0.5),
}
