"""A model as a reader gives it: nodes that are joined by the names of their values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.base.selection import Selection
from cinn_xdsl.frontends.importer.errors import Unsupported

if TYPE_CHECKING:
    from cinn_xdsl.base.weights import Weight
    from cinn_xdsl.frontends.importer.building import ModelBuilder
    from cinn_xdsl.frontends.importer.registry import MappedNode


class Input(NamedTuple):
    """An extent is a number, any text that names it, or `None`. The shape is `None` if the rank is open."""

    name: str
    dtype: DType
    shape: Sequence[int | str | Expr | None] | None
    is_opaque: bool = False
    """Then only foreign ops can read it, and the dtype and shape mean nothing."""


class Stored(NamedTuple):
    """A large constant."""

    weight: Weight
    dtype: DType
    shape: Sequence[int]


Constant: TypeAlias = "NDArray[Any] | Stored | Unsupported"
"""One that we cannot hold is the refusal to raise if a node reads it."""


@dataclass(frozen=True, eq=False)
class Node:
    """One op. An absent input or output is `None`, and an input that lists tensors is a list of names."""

    op: str
    name: str
    inputs: Sequence[str | Sequence[str] | None]
    outputs: Sequence[str | Sequence[str] | None]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    version: int = 0
    place: Place | None = None
    """The line that made it, if the format knows."""
    has_effects: bool = False
    """Whether it must run even if nothing reads its outputs."""
    is_internal: bool = False
    """Whether the reader added it. Then no list can keep it out."""

    @cached_property
    def reads(self) -> list[str]:
        """The names of its inputs, and those that the graphs among its attributes take from around them."""
        graphs = (value for value in self.attributes.values() if isinstance(value, Graph))
        return [*_flat(self.inputs), *(name for graph in graphs for name in graph.captures)]

    @cached_property
    def writes(self) -> list[str]:
        return _flat(self.outputs)

    @property
    def label(self) -> str:
        """What errors call it. Many exporters name only the values."""
        return self.name or next(iter(self.writes), self.op)

    @property
    def mapper_names(self) -> Sequence[str]:
        """The names under which its mapper may be, the most exact first."""
        return (self.op,)

    def refusal(self, lists: Selection) -> str | None:
        """Why the allow and deny lists keep it out, if they do."""
        return lists.refusal(self.op)

    def prepared(self, call: MappedNode) -> MappedNode:
        """What its mapper is given, if the format has more to tell."""
        return call

    def finished(self, builder: ModelBuilder, outputs: Any) -> Any:
        """What its mapper gave, with the types that the format expects."""
        return outputs

    def foreign(self, builder: ModelBuilder, value_of: Callable[[str], Any], reason: str) -> Sequence[Any]:
        """Build the `hlir.foreign` that runs it, and give its outputs.

        `value_of` looks up any name. For one of the node's own outputs, it gives what the mapper would have
        made, if only the lists keep the node out, and otherwise `None`.
        """
        raise Unsupported(reason)

    def check(self, call: MappedNode) -> None:
        """A format with schemas raises here if the node breaks its op's."""

    @property
    def has_body(self) -> bool:
        return False

    def body(self, call: MappedNode) -> Graph | None:
        """Where a format defines the op by other ops, a graph that computes it for these inputs."""
        return None


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes may be in any order. An input that is also a constant is that constant."""

    format: str
    inputs: Sequence[Input]
    constants: Mapping[str, Constant]
    nodes: Sequence[Node]
    outputs: Sequence[str]
    source: str = "model"
    """The file's name, for errors."""
    declared: Mapping[str, Input] = field(default_factory=dict)
    """The types that the file gives to its outputs and other values, if any."""
    parameters: Sequence[str] = ()
    """A graph within a node has these in the place of `inputs`, since its arguments bring their types."""
    guarantees: Sequence[Expr] | None = None
    """If its framework has checked the nodes and their shapes: what it keeps from being negative."""
    refusal: Unsupported | None = None
    """Why it cannot be imported at all, unless its nodes may run in their framework."""

    @cached_property
    def fed(self) -> list[Input]:
        """The inputs that a caller gives."""
        return [input for input in self.inputs if input.name not in self.constants]

    @cached_property
    def arguments(self) -> list[str]:
        return [*(input.name for input in self.fed), *self.parameters]

    @cached_property
    def captures(self) -> list[str]:
        """The names that it uses and does not define."""
        defined = {*self.arguments, *self.constants}
        defined.update(name for node in self.nodes for name in node.writes)
        used = [*(name for node in self.nodes for name in node.reads), *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in defined]


def _flat(names: Sequence[str | Sequence[str] | None]) -> list[str]:
    return [n for name in names if name is not None for n in ([name] if isinstance(name, str) else name)]
