"""The ONNX models of a formula: the graph of its name, and that named `other_...` if there is one."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from peers import onnx_awkward, onnx_workloads
from peers.onnx_graph import model_of

_GRAPHS = vars(onnx_workloads) | vars(onnx_awkward)


def models(name: str, feed: dict[str, NDArray[Any]]) -> list[bytes]:
    return [model_of(form, feed) for form in (_GRAPHS[name], _GRAPHS.get(f"other_{name}")) if form]
