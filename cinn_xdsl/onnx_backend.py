"""ONNX's standard backend interface. Every op is compiled, and a model with one that cannot be is refused.

`prepare(model).run(inputs)` gives the outputs.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cinn_xdsl.api.compiling import compile
from cinn_xdsl.api.models import require_onnx
from cinn_xdsl.api.program import Program
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects.wording import counted

require_onnx()

from onnx import ModelProto, NodeProto, ValueInfoProto, helper  # noqa: E402
from onnx.backend.base import BackendRep, namedtupledict  # noqa: E402

from cinn_xdsl.frontends.onnx.schemas import NEWEST_OPSET  # noqa: E402

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_TARGETS = {"CPU": "cpu", "CUDA": "cuda", "CUDA:0": "cuda"}
# ONNX's test runner passes its tolerances on to the back end.
_NOT_OURS = ("rtol", "atol")


class Prepared(BackendRep):
    def __init__(self, program: Program) -> None:
        self._program = program

    def run(self, inputs: Any, **ignored: Any) -> tuple[Any, ...]:
        """The outputs, by position and by name. `inputs` is a list, a mapping of names, or the one array."""
        if not isinstance(inputs, Mapping):
            names, given = self._program.inputs, inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(given) != len(names):
                raise CinnTypeError(f"expected {_described(names)}, got {len(given)}")
            inputs = dict(zip(names, given))
        results = self._program.run(inputs)
        outputs: tuple[Any, ...] = namedtupledict("Outputs", list(results))(*results.values())
        return outputs


def prepare(model: ModelProto | str, device: str = "CPU", **options: Any) -> Prepared:
    """Compile the model. The options are those of `cinn.compile`."""
    if device not in _TARGETS:
        raise CinnValueError(f"there is no device {device!r}", hint=f"use one of {', '.join(_TARGETS)}")
    ours = {name: value for name, value in options.items() if name not in _NOT_OURS}
    return Prepared(compile(model, **{"target": _TARGETS[device], **ours}))


def run_model(model: ModelProto | str, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Sequence[Any] | Mapping[str, Any],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int = NEWEST_OPSET,
    **options: Any,
) -> tuple[Any, ...]:
    """Run one node, on an array for each of the inputs that it has."""
    names = [name for name in node.input if name]
    if isinstance(inputs, Mapping):
        inputs = [inputs[name] for name in names if name in inputs]
    if len(inputs) != len(names):
        raise CinnTypeError(f"expected {_described(names)}, got {len(inputs)}")
    feed = {name: np.asarray(value) for name, value in zip(names, inputs)}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feed.items()
    ]
    graph = helper.make_graph([node], "node", declared, [ValueInfoProto(name=n) for n in node.output if n])
    opsets = {node.domain: 1, "": opset_version}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()])
    return run_model(model, feed, device, **options)


def supports_device(device: str) -> bool:
    if _TARGETS.get(device) != "cuda":
        return device in _TARGETS
    from cinn_xdsl.runtime.cuda import driver

    return driver.is_available()


def is_compatible(model: ModelProto, device: str = "CPU", **options: Any) -> bool:
    """A model that cannot be compiled is not skipped: `prepare` says why."""
    return supports_device(device)


def _described(names: Collection[str]) -> str:
    return f"{counted(len(names), 'input')} ({', '.join(names)})"
