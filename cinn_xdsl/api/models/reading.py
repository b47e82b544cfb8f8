"""Reads model files, and imports them."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from cinn_xdsl.base.errors import CinnError, CinnValueError, Place
from cinn_xdsl.base.files import file_name
from cinn_xdsl.base.selection import Selection

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from cinn_xdsl.api.options import CompileOptions
    from cinn_xdsl.base.stretching import Shapes, Stretching
    from cinn_xdsl.frontends.importer import Graph

_FORMATS = {".onnx": "onnx", ".json": "paddle", ".pdmodel": "paddle"}
_READERS = {"onnx": "cinn_xdsl.frontends.onnx.reading", "paddle": "cinn_xdsl.frontends.paddle"}


def format_of(source: object) -> str | None:
    """The format of a model, or `None` for anything else. It imports nothing."""
    if isinstance(source, str | os.PathLike):
        return _FORMATS.get(PurePath(file_name(source)).suffix.lower())
    return "onnx" if isinstance(source, getattr(sys.modules.get("onnx"), "ModelProto", ())) else None


def read_model(source: Any) -> Graph:
    format = format_of(source)
    assert format is not None
    if format == "onnx":
        require_onnx()
    graph: Graph = import_module(_READERS[format]).read_graph(source)
    return graph


def _fallback_for(graph: Graph, options: CompileOptions) -> Selection | None:
    """The lists with which to import it, if its nodes may run in their framework, as any list asks."""
    lists = options.selection.of_framework()
    if graph.format == "onnx":
        if lists.names:
            import_module("cinn_xdsl.frontends.onnx.listing").check_names(graph, lists.names)
        return lists if options.fallback or lists else None
    if lists:
        raise CinnValueError(
            "no op of a Paddle model can run in Paddle, so the lists cannot keep one out",
            place=Place(graph.source, text=""),
            hint="list ops of hlir, such as hlir.exp, which then run in NumPy",
        )
    return None


def import_model(
    graph: Graph, shapes: Shapes, options: CompileOptions, values: Mapping[str, Any] | None = None
) -> tuple[ModuleOp, Stretching]:
    # Importing it would slow the start of every other program.
    from cinn_xdsl.frontends.importer import Unsupported, import_graph

    try:
        return import_graph(graph, shapes, values, _fallback_for(graph, options))
    except Unsupported as error:
        if options.fallback and graph.format != "onnx":
            note = "fallback=True is only for ONNX models: nothing can run in Paddle"
            error.hint = f"{error.hint}\n{note}" if error.hint else note
        raise


def require_onnx() -> None:
    try:
        import_module("onnx")
    except ImportError as error:
        message = f"ONNX models need the package onnx, which cannot be imported: {error}"
        raise CinnError(message, hint="run pip install onnx") from None
