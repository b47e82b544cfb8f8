"""The op mappers of each format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError

if TYPE_CHECKING:
    from cinn_xdsl.dialects.hlir import TensorType
    from cinn_xdsl.frontends.importer.building import ModelBuilder
    from cinn_xdsl.frontends.importer.graph import Graph

# The package that registers each format's own mappers when it is imported.
_FORMATS = {
    "onnx": "cinn_xdsl.frontends.onnx",
    "paddle": "cinn_xdsl.frontends.paddle",
    "torch": "cinn_xdsl.frontends.aten.mappers",
}


@dataclass(frozen=True)
class MappedNode:
    """A node as its mapper sees it."""

    op: str
    name: str
    inputs: list[Any]
    """SSA values. An absent one is `None`, and a list of tensors is a Python list."""
    attributes: dict[str, Any]
    version: int
    output_count: int
    inline: Callable[[Graph, Sequence[Any]], list[Any]]
    """Imports a graph from among the attributes, with these inputs, and gives its outputs."""
    types: Sequence[TensorType | None] = ()
    """Those of the outputs, where the framework gives them. An absent output has `None`."""

    def input(self, position: int) -> Any:
        """The input there, or `None` past the end."""
        return self.inputs[position] if position < len(self.inputs) else None


Mapper: TypeAlias = "Callable[[ModelBuilder, MappedNode], Any]"
_Mapper = TypeVar("_Mapper", bound=Mapper)

_OURS: dict[tuple[str, str], Mapper] = {}
_USERS: dict[tuple[str, str], Mapper] = {}
_only_ours = ContextVar("only_ours", default=False)


def register_op_mapper(format: str, op_name: str) -> Callable[[_Mapper], _Mapper]:
    """Teach the importer of `format` an op. It decorates `mapper(builder, node)`, which gives the outputs.

    An ONNX op outside the standard domain is named `domain.op`, and PyTorch's `aten.add` or
    `aten.add.Tensor`. A user's mapper takes the place of ours.
    """
    if not isinstance(format, str) or format not in _FORMATS:
        raise CinnValueError(f"there is no model format {format!r}", hint=f"use one of {', '.join(_FORMATS)}")
    if not isinstance(op_name, str):
        raise CinnTypeError(f"the name of an op must be a string, not {op_name!r}")

    def register(mapper: _Mapper) -> _Mapper:
        if not callable(mapper):
            raise CinnTypeError(f"an op mapper must be a function of a builder and a node, not {mapper!r}")
        is_ours = str(getattr(mapper, "func", mapper).__module__).startswith("cinn_xdsl.")
        (_OURS if is_ours else _USERS)[format, op_name] = mapper
        return mapper

    return register


def mappers_of(format: str) -> dict[str, Mapper]:
    import_module(_FORMATS[format])
    return {op: mapper for (owner, op), mapper in {**_OURS, **_users()}.items() if owner == format}


def has_users() -> bool:
    return bool(_USERS)


def is_users(format: str, op_name: str) -> bool:
    return (format, op_name) in _users()


@contextmanager
def without_users() -> Iterator[None]:
    """For importing a model again as it was before any mapper was registered."""
    token = _only_ours.set(True)
    try:
        yield
    finally:
        _only_ours.reset(token)


def _users() -> Mapping[tuple[str, str], Mapper]:
    return {} if _only_ours.get() else _USERS
