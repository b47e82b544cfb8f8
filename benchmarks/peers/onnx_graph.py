"""Writes small ONNX graphs as Python functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"


class Graph:
    """Collects nodes: `g.Add(x, 1.0)` adds one, and gives the name of its result.

    A float becomes a constant of the first input's dtype, and a list one of int64. NumPy's values
    keep their dtype.
    """

    def __init__(self, inputs: Sequence[NDArray[Any]]) -> None:
        self.shape = inputs[0].shape
        self.dtype = inputs[0].dtype
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __getattr__(self, op: str) -> Callable[..., Any]:
        def add(*operands: Any, results: int = 1, domain: str = "", **attributes: Any) -> Any:
            names = [f"{op}{len(self.nodes)}_{i}" for i in range(results)]
            inputs = [self._name(operand) for operand in operands]
            self.nodes.append(helper.make_node(op, inputs, names, domain=domain, **attributes))
            return names[0] if results == 1 else names

        return add

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self.constants)}"
        dtype = np.int64 if isinstance(operand, list) else getattr(operand, "dtype", self.dtype)
        value = np.array(operand, dtype)
        self.constants.append(numpy_helper.from_array(value, name))
        return name


def model_of(form: Callable[..., list[str]], feed: dict[str, NDArray[Any]]) -> bytes:
    g = Graph(list(feed.values()))
    outputs = [helper.make_empty_tensor_value_info(result) for result in form(g, *feed)]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feed.items()
    ]
    graph = helper.make_graph(g.nodes, form.__name__, inputs, outputs, g.constants)
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid(CONTRIB, 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString())
