"""The `call` of a foreign op of ONNX's, which the importer writes and the runtime reads.

It is a model of one node, whose inputs are the op's operands and whose outputs are its results.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator

from google.protobuf import text_format  # type: ignore[import-untyped, unused-ignore]
from onnx import GraphProto, ModelProto, NodeProto

_BASE64 = "base64 "
# Protobuf reads its text format in Python, a hundred times as slowly as its bytes.
_MOST_BYTES_AS_TEXT = 2048
_RANDOM = "RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike", "Bernoulli", "Multinomial"


def call_of(model: ModelProto) -> str:
    """Protobuf's text format, with single quotes, which the IR need not escape. Or else base64."""
    if len(data := model.SerializeToString()) > _MOST_BYTES_AS_TEXT:
        return _BASE64 + base64.b64encode(data).decode()
    text = text_format.MessageToString(
        model, as_one_line=True, as_utf8=False, use_short_repeated_primitives=True
    )
    return re.sub(r'\\.|"', lambda match: "'" if match[0] == '"' else match[0], text)


def model_of(call: str) -> ModelProto:
    model = ModelProto()
    if call.startswith(_BASE64):
        model.ParseFromString(base64.b64decode(call.removeprefix(_BASE64), validate=True))
    else:
        text_format.Parse(call, model)
    return model


def graphs_of(node: NodeProto) -> list[GraphProto]:
    return [graph for a in node.attribute for graph in ([a.g] if a.HasField("g") else a.graphs)]


def nodes_within(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These, and those of their graphs."""
    for node in nodes:
        yield node
        for graph in graphs_of(node):
            yield from nodes_within(graph.node)


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    return nodes_within(
        [*model.graph.node, *(node for function in model.functions for node in function.node)]
    )


def random_nodes(model: ModelProto) -> list[NodeProto]:
    """`Dropout` is one if it has an input that can turn training on."""
    standard = (node for node in all_nodes(model) if node.domain in ("", "ai.onnx"))
    return [n for n in standard if n.op_type in _RANDOM or (n.op_type == "Dropout" and any(n.input[2:]))]


def has_seed(node: NodeProto) -> bool:
    return any(attribute.name == "seed" for attribute in node.attribute)


def complaint(error: Exception) -> str:
    """ONNX Runtime's message on one line, without its codes and the places in its own source."""
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    message = re.sub(r"Non-zero status code returned while running .*? Status Message: ", "", message)
    return re.sub(
        r"\S+\.(?:cc|h):\d+ (?:(?:[\w:<>&*,]+ ){0,4}?[\w:<>~, ]+\(.*?\)(?: const)?(?: \[with .*?\])? )?",
        "",
        message,
    )
