"""Reads the JSON that Paddle 3 writes.

An op has its name in `#`, operands in `I`, attributes in `A` and results in `O`. Values are numbered in `%`.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.frontends.importer import Input, Node
from cinn_xdsl.frontends.importer.errors import printable
from cinn_xdsl.frontends.paddle.program import Malformed, Program, control_flow, declared

Json: TypeAlias = Any

_DTYPES = {
    **{"t_f16": "float16", "t_bf16": "bfloat16", "t_f32": "float32", "t_f64": "float64", "t_bool": "bool"},
    **{"t_i8": "int8", "t_ui8": "uint8", "t_i16": "int16", "t_i32": "int32", "t_i64": "int64"},
    **{"t_c64": "complex64", "t_c128": "complex128"},
}
# An op whose name ends in `_` overwrites its first operand with its first result, except these.
_OVERWRITTEN = {"assign_out_": 1} | dict.fromkeys(("batch_norm_", "sync_batch_norm_", "share_data_", "rnn_"))
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def read_program(document: Json) -> Program:
    try:
        if document["base_code"]["magic"] != "pir":
            raise KeyError
        ops = list(document["program"]["regions"][0]["blocks"][0]["ops"])
    except _MISSHAPEN:
        raise Malformed("it is JSON, but holds no PIR program") from None
    limits.NODES.check(len(ops))
    reader = _Reader()
    for position, op in enumerate(ops):
        try:
            reader.read(op, position)
        except CinnError:
            raise
        except _MISSHAPEN as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise Malformed(f"op {position} is malformed ({printable(cause)})") from None
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self._program = Program()
        # A value is called `%7`, unless it is here. A list of tensors is a list of names.
        self._names: dict[int, Any] = {0: None}
        self._fetched: list[tuple[int, str]] = []
        self._nesting: list[str] = []

    def finish(self) -> Program:
        if self._nesting:
            raise control_flow(self._nesting)
        self._program.outputs = [name for _, name in sorted(self._fetched)]
        return self._program

    def read(self, op: Json, position: int) -> None:
        if op["#"] == "p":
            return self._parameter(op["A"][3], op["O"], is_saved=op["OA"][0] != 0)
        dialect, _, kind = op["#"].partition(".")
        attributes = {str(each["N"]): _attribute(each["AT"]) for each in op.get("A", [])}
        ids = [int(operand["%"]) for operand in op.get("I", [])]
        inputs, results = [self._names.get(number, f"%{number}") for number in ids], op.get("O", [])
        match dialect, kind:
            case _ if op.get("regions"):
                self._nesting.append(kind)
            case "0", "parameter":
                self._parameter(attributes["parameter_name"], results[0])
            case "1", "data" | "feed":
                self._program.inputs.append(self._declare(attributes["name"], results[0]))
            case "1", "fetch":
                self._fetched.append((int(attributes["col"]), name := str(attributes["name"])))
                if inputs != [name]:
                    self._program.nodes.append(Node("assign", name, inputs, [name]))
            case "0", "combine":
                self._names[results[0]["%"]] = [_tensor(name) for name in inputs]
            case "0", "split":
                self._names.update(zip((result["%"] for result in results), _list(inputs[0]), strict=True))
            case "0", "slice":
                self._names[results[0]["%"]] = _list(inputs[0])[attributes["index"]]
            case _:
                if kind in ("rnn", "rnn_"):
                    # The state of its dropout is never saved.
                    del inputs[4:]
                outputs = [self._define(result) for result in results]
                label = f"{attributes.pop('struct_name', '')}{kind}.{position}".lstrip("/")
                self._program.nodes.append(Node(kind.removesuffix("_"), label, inputs, outputs, attributes))
                if kind.endswith("_") and (target := _OVERWRITTEN.get(kind, 0)) is not None:
                    self._program.expect_stateless(kind, [_tensor(inputs[target])])
                    self._names[ids[target]] = outputs[0]

    def _parameter(self, name: str, result: Json, *, is_saved: bool = True) -> None:
        parameter = self._declare(name, result)
        if is_saved:
            self._program.parameters[name] = parameter
        else:
            self._program.unsaved.add(name)

    def _declare(self, name: str, result: Json) -> Input:
        dtype, shape, *_ = result["TT"]["D"]
        self._names[result["%"]] = name
        return declared(name, _DTYPES.get(kind := dtype["#"].partition(".")[2], kind), list(shape))

    def _define(self, result: Json) -> str | list[str] | None:
        if not (number := int(result["%"])):
            return None
        if result["TT"]["#"] != "0.t_vec":
            return f"%{number}"
        names = self._names[number] = [f"%{number}.{item}" for item in range(len(result["TT"]["D"]))]
        return names


def _attribute(attribute: Json) -> Any:
    # JSON has no infinity or NaN, so those are text.
    if "VD" in attribute:
        return float(attribute["VD"])
    value = attribute.get("D")
    if attribute["#"] == "1.a_scalar":
        return value[-1]
    return [_attribute(item) for item in value] if attribute["#"] == "0.a_array" else value


def _tensor(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError("an operand must be a tensor")
    return name


def _list(names: Any) -> list[str]:
    if not isinstance(names, list):
        raise TypeError("its operand must be a list of tensors")
    return names
