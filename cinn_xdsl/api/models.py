"""Reads model files, and imports them."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from cinn_xdsl.base.errors import CinnError

if TYPE_CHECKING:
    from cinn_xdsl.frontends.importer import Graph

_FORMATS = {".onnx": "onnx", ".json": "paddle", ".pdmodel": "paddle"}
_READERS = {"onnx": "cinn_xdsl.frontends.onnx.reading", "paddle": "cinn_xdsl.frontends.paddle"}


def format_of(source: object) -> str | None:
    """The format of a model, or `None` for anything else. It imports nothing."""
    if isinstance(source, str | os.PathLike):
        return _FORMATS.get(PurePath(os.fsdecode(source)).suffix.lower())
    return "onnx" if isinstance(source, getattr(sys.modules.get("onnx"), "ModelProto", ())) else None


def read_model(source: Any) -> Graph:
    format = format_of(source)
    assert format is not None
    if format == "onnx":
        require_onnx()
    graph: Graph = import_module(_READERS[format]).read_graph(source)
    return graph


def require_onnx() -> None:
    try:
        import_module("onnx")
    except ImportError as error:
        message = f"ONNX models need the package onnx, which cannot be imported: {error}"
        raise CinnError(message, hint="run pip install onnx") from None
