"""Asks ONNX Runtime whether it can run a model of one node, and what the types of its outputs are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from onnx import ModelProto, TensorProto, TypeProto, helper

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.frameworks import import_framework
from cinn_xdsl.base.onnx_calls import all_nodes, complaint, graphs_of
from cinn_xdsl.frontends.importer import Unsupported

_CODES = {name.lower(): code for name, code in TensorProto.DataType.items()}
_ONLY_FATAL = 4


class Inferred(NamedTuple):
    type: TypeProto
    """It has no shape."""
    shape: Sequence[int | str | None] | None
    """`None` unless it is a tensor of a known rank."""


class MissingRuntime(CinnError):
    """No node is at fault, so it is not one of the model's obstacles."""


def infer(model: ModelProto, constants: Mapping[str, TensorProto]) -> list[Inferred]:
    """`constants` has the values of some inputs."""
    trial = ModelProto()
    trial.CopyFrom(model)
    trial.graph.name = "node"
    del trial.graph.input[:]
    trial.graph.input.extend(input for input in model.graph.input if input.name not in constants)
    trial.graph.initializer.extend(constants.values())
    _forget_declared_shapes(trial)
    outputs = _outputs(trial)
    return [
        Inferred(
            _type_named(output.type),
            output.shape
            if output.type.startswith("tensor") and (output.shape or _is_scalar(trial, output.name))
            else None,
        )
        for output in outputs
    ]


def _forget_declared_shapes(model: ModelProto) -> None:
    """They are often wrong. The body of a loop has no other way to know the ranks of its inputs."""
    for function in model.functions:
        function.ClearField("value_info")
    for graph in (graph for node in all_nodes(model) for graph in graphs_of(node)):
        graph.ClearField("value_info")
        for output in graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        for extent in (extent for input in graph.input for extent in input.type.tensor_type.shape.dim):
            extent.Clear()


def _is_scalar(model: ModelProto, name: str) -> bool:
    """ONNX Runtime gives the shape `[]` for an unknown rank too, but the shape of a shape tells."""
    probe = ModelProto()
    probe.CopyFrom(model)
    probe.graph.node.append(helper.make_node("Shape", [name], [f"{name}.shape"]))
    probe.graph.output.add(name=f"{name}.shape")
    try:
        return bool(_outputs(probe)[-1].shape == [0])
    except Unsupported:
        return False


class _Output(NamedTuple):
    name: str
    type: str
    shape: list[Any]


def _outputs(model: ModelProto) -> list[_Output]:
    try:
        onnxruntime = import_framework("onnxruntime")
    except ImportError as error:
        message = f"it would run in ONNX Runtime, which cannot be imported: {error}"
        raise MissingRuntime(message, hint="run pip install onnxruntime") from None
    with forks.undisturbed():
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _ONLY_FATAL
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            # Its exceptions have no common base.
            raise Unsupported(complaint(error)) from None
        return [_Output(output.name, output.type, output.shape) for output in session.get_outputs()]


def _type_named(name: str) -> TypeProto:
    """The type that is spelled as in `seq(map(string,tensor(float)))`."""
    kind, _, inner = name.removesuffix(")").partition("(")
    match kind:
        case "tensor":
            return helper.make_tensor_type_proto(_CODES[inner], None)
        case "seq":
            return helper.make_sequence_type_proto(_type_named(inner))
        case "optional":
            return helper.make_optional_type_proto(_type_named(inner))
        case "map":
            key, _, value = inner.partition(",")
            return helper.make_map_type_proto(_CODES[key], _type_named(value))
    raise Unsupported(f"its output of the type {name} cannot be passed on")
