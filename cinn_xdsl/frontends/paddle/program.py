"""What the readers of the two formats share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.frontends.importer import Input, Node, Unsupported
from cinn_xdsl.frontends.importer.errors import listed, printable, quoted

DTYPE_CODES = {
    **{0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64"},
    **{20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128"},
}
"""How protobuf messages number the dtypes."""

_DTYPES = {dtype.numpy_name: dtype for dtype in DType}


class Malformed(Exception):
    """A file does not follow its format."""


@dataclass
class Program:
    """A model without the values of its parameters."""

    inputs: list[Input] = field(default_factory=list)
    parameters: dict[str, Input] = field(default_factory=dict)
    unsaved: set[str] = field(default_factory=set)
    """The parameters that are not persistable, and so are in no file."""
    nodes: list[Node] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def expect_stateless(self, op: str, written: Iterable[str]) -> None:
        if changed := [name for name in written if name in self.parameters]:
            raise Unsupported(
                f"{quoted(op)} changes the parameter {quoted(changed[0])}, but a program keeps no state",
                hint="make the state an input and an output of the model",
            )


def dtype_named(name: str) -> DType:
    if name not in _DTYPES:
        raise Unsupported(f"the dtype {printable(str(name))} is not supported")
    return _DTYPES[name]


def declared(name: str, dtype: str, shape: Sequence[int]) -> Input:
    """An input or a parameter. Paddle writes a dynamic extent as -1."""
    if not isinstance(name, str) or not all(type(n) is int and -1 <= n < 2**63 for n in shape):
        raise Malformed(f"{quoted(str(name))} has the shape {printable(str(shape))}")
    if dtype not in _DTYPES:
        raise Unsupported(f"{quoted(name)} has the dtype {printable(dtype)}, which is not supported")
    return Input(name, _DTYPES[dtype], [None if extent < 0 else extent for extent in shape])


def control_flow(ops: Iterable[str]) -> Unsupported:
    return Unsupported(
        f"the model has control flow, which is not supported: {listed(sorted(set(ops)))}",
        hint="choose with paddle.where, or export with static shapes if those decide the condition",
    )
