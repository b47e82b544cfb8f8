"""Reads an ONNX model, from a file or from memory."""

from __future__ import annotations

import os
from copy import deepcopy

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto

from cinn_xdsl.base.errors import CinnValueError, file_error
from cinn_xdsl.base.files import OpenFile
from cinn_xdsl.base.limits import MESSAGE_DEPTH
from cinn_xdsl.frontends.importer import Graph, Unsupported
from cinn_xdsl.frontends.importer.errors import place_in
from cinn_xdsl.frontends.onnx.graphs import Context
from cinn_xdsl.frontends.onnx.schemas import check_opset
from cinn_xdsl.frontends.onnx.sizes import check_sizes
from cinn_xdsl.frontends.onnx.tensors import TensorReader, domain_of, text
from cinn_xdsl.frontends.onnx.wire import Malformed, Skimmer

_DAMAGED = "the file is truncated, or is something else"


def read_graph(source: str | os.PathLike[str] | ModelProto) -> Graph:
    if isinstance(source, ModelProto):
        return _graph_of(source, TensorReader("model"))
    path = os.fspath(source)
    try:
        file = OpenFile(path)
        skimmer = Skimmer(file)
        model = ModelProto.FromString(skimmer.skim())
    except OSError as error:
        raise file_error("read", error, place_in(path)) from None
    except CinnValueError as error:
        error.place = place_in(path)
        raise
    except (Malformed, DecodeError) as error:
        if "MaxDepth" in str(error):
            raise MESSAGE_DEPTH.error(MESSAGE_DEPTH.most + 1, place_in(path)) from None
        is_pointer = file.read(0, min(file.size, 23)) == b"version https://git-lfs"
        hint = "it is a Git LFS pointer: fetch the model itself" if is_pointer else _DAMAGED
        raise CinnValueError(f"this is not an ONNX model: {error}", place=place_in(path), hint=hint) from None
    return _graph_of(model, TensorReader(path, file, skimmer.skipped))


def _graph_of(model: ModelProto, tensors: TensorReader) -> Graph:
    place = place_in(tensors.source)
    if not model.HasField("graph") or not model.opset_import:
        lacking = "opset" if model.HasField("graph") else "graph"
        hint = _DAMAGED if tensors.file else None
        raise CinnValueError(f"this is not an ONNX model: it has no {lacking}", place=place, hint=hint)
    check_sizes(model, tensors.source)
    functions = {(domain_of(f.domain), text(f.name), text(f.overload)): deepcopy(f) for f in model.functions}
    context = Context(tensors, functions).importing(model.opset_import)
    try:
        for opset in (opset for owner in (model, *model.functions) for opset in owner.opset_import):
            if not domain_of(opset.domain):
                check_opset(opset.version)
    except Unsupported as refusal:
        context.outer.refusals.append(refusal.with_traceback(None))
    return context.model(model.graph)
