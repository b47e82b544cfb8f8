"""The file beside a module's text that holds the weights which the text names.

That of `model.mlir` is `model.mlir.npz`, an uncompressed NumPy archive with a flat array `NAME.npy` for each
weight. Its member `index.json` is `{"version": 1, "weights": {NAME: {"dtype", "count", "content", "crc"}}}`.
`content` is the hash of the elements, and the optional `crc` is the archive's CRC-32 of their member. NumPy
has no bf16, so that is stored as uint16.
"""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError, Place, file_error
from cinn_xdsl.base.files import allocate, replacing
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.base.weights import Weight, content_key
from cinn_xdsl.dialects.attributes import ElementsAttr

VERSION = 1

_INDEX = "index.json"
_PIECE_BYTES = 1 << 20
_CHANGED = "the elements of the weight {} do not match their hash"
_WRITE_AGAIN = "write the text again with cinn-opt -o, and keep the two files together"


def weights_path(path_of_text: str | os.PathLike[str]) -> Path:
    return Path(f"{os.fspath(path_of_text)}.npz")


def weights_of(module: ModuleOp) -> list[Weight]:
    """Those that its text names, once each."""
    attributes = (each for op in module.walk() for each in (*op.properties.values(), *op.attributes.values()))
    weights = (each.weight for each in attributes if isinstance(each, ElementsAttr))
    return list({weight.name: weight for weight in weights if weight is not None}.values())


def write_weights(module: ModuleOp, path_of_text: str | os.PathLike[str]) -> Path | None:
    """Write the weights that `module` names beside its text, and give the file, unless it names none."""
    if not (weights := weights_of(module)):
        return None
    path = weights_path(path_of_text)
    # The old file stays whole until the end, since these weights may be read from it.
    try:
        with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
            index = {"version": VERSION, "weights": {each.name: _write(archive, each) for each in weights}}
            archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, indent=1))
    except OSError as error:
        raise file_error("write", error, Place(str(path))) from None
    return path


def _write(archive: zipfile.ZipFile, weight: Weight) -> dict[str, object]:
    array = weight.array
    stored = array.view(np.uint16) if weight.dtype is DType.bf16 else array
    # A bare ZipInfo has a fixed date, so the same weights make the same file.
    info = zipfile.ZipInfo(f"{weight.name}.npy")
    with archive.open(info, "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(stored))
        member.write(array.view(np.uint8).data)
    content = content_key(weight.dtype, array)
    return {"dtype": weight.dtype.name, "count": weight.count, "content": content, "crc": info.CRC}


class WeightFinder:
    """Finds the weights that one text names: in the file beside it, or else in the process."""

    def __init__(self, path_of_text: str) -> None:
        self.path = weights_path(os.path.abspath(path_of_text)) if os.path.isfile(path_of_text) else None

    def find(self, name: str) -> Weight:
        if (weight := self._saved.get(name)) is not None:
            return weight
        # Another text's file may not speak for this one, except of content that it can prove.
        if (weight := Weight.named(name)) is not None and (self.path is None or weight.key == name):
            return weight
        if self.path is None:
            raise CinnValueError(
                f"there is no weight {name} in this process",
                hint="weights are in a file beside the text, so use cinn-opt -o, and read it by its path",
            )
        cause = f"{self.path} is for another text" if self._saved else f"{self.path} is missing"
        raise CinnValueError(f"there is no weight {name}: {cause}", hint=_WRITE_AGAIN)

    @cached_property
    def _saved(self) -> dict[str, Weight]:
        if (path := self.path) is None or not path.exists():
            return {}
        with _opened(path) as archive:
            limits.TEXT_BYTES.check(archive.getinfo(_INDEX).file_size, Place(f"{path}[{_INDEX}]"))
            index = json.loads(archive.read(_INDEX))
            if index["version"] != VERSION:
                raise CinnValueError(
                    f"the weights file {path} is of version {index['version']}, not {VERSION}",
                    hint="upgrade cinn-xdsl",
                )
            return {name: _listed(path, archive, name, entry) for name, entry in index["weights"].items()}


def _listed(path: Path, archive: zipfile.ZipFile, name: str, entry: dict[str, Any]) -> Weight:
    dtype, count, key = DType[entry["dtype"]], int(entry["count"]), str(entry["content"])
    if not 0 <= count * dtype.bytes <= path.stat().st_size:
        raise ValueError(f"it cannot hold {count} elements of the weight {name}")
    # With a hit in the cache the elements are never read, so a replaced member must show here.
    if "crc" in entry and entry["crc"] != archive.getinfo(f"{name}.npy").CRC:
        raise ValueError(_CHANGED.format(name))
    return Weight.saved(name, key, dtype, count, partial(_read, path, name, key, dtype, count))


def _read(path: Path, name: str, key: str, dtype: DType, count: int) -> NDArray[Any]:
    size = count * dtype.bytes
    memory = allocate(size)
    with _opened(path) as archive, archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        np.lib.format.read_array_header_1_0(member)
        for start in range(0, size, _PIECE_BYTES):
            piece = member.read(min(_PIECE_BYTES, size - start))
            memory[start : start + len(piece)] = piece
        array = np.frombuffer(memory, dtype.numpy, count)
        if content_key(dtype, array) != key:
            raise ValueError(_CHANGED.format(name))
    return array


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        if path.is_fifo() or path.is_char_device():
            raise OSError(0, "it is not a regular file")
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (CinnValueError, MemoryError):
        raise
    except Exception as error:
        # zipfile, json and NumPy each have several errors for bytes that they do not expect.
        raise CinnValueError(
            f"cannot read the weights file {path}: {_cause(error)}", place=Place(str(path)), hint=_WRITE_AGAIN
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if type(error) is ValueError:
        return f"it is damaged or has changed: {error}"
    return "it is cut short, damaged, or not the file that was written with this text"
