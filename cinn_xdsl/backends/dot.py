"""Draws a module at the `fused` stage in Graphviz's language."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.verification.stages import content_of
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.attributes import brief
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, stage_of

_REASON_WIDTH = 36

_STYLES = (
    'graph [fontname="Helvetica", fontsize=11, labeljust=l, style="rounded,filled", fillcolor="#eef3fb"]',
    'node [fontname="Helvetica", fontsize=11, shape=box, style=filled, fillcolor=white]',
    'edge [fontname="Helvetica", fontsize=9]',
)
_PORT = 'shape=ellipse, fillcolor="#fdf3d0"'
_REASON = 'shape=note, fontsize=9, fillcolor="#fde3dc"'
# A value that is in memory, and not just within a kernel.
_STORED = "penwidth=2"


def check_drawable(module: ModuleOp) -> None:
    function = entry_function(module)
    if lowered := {"sched", "loop"}.intersection([stage_of(module), content_of(function)]):
        raise CinnValueError(
            f"the module is at the {min(lowered)} stage, and has no fusions left to draw",
            place=place_of(function),
            hint="give it at the hlir or fused stage",
        )


def fusion_graph(module: ModuleOp) -> str:
    """Each fusion is a cluster of its ops, with its kernel's name and why it did not fuse further."""
    function, graph = entry_function(module), _Graph()
    inputs, outputs = names_of(function)
    for name, argument in zip(inputs, function.args):
        graph.sources[argument] = graph.node([name], _PORT)
    for op in function.body.block.ops:
        if isinstance(op, hlir.FusionOp):
            graph.cluster(op)
        elif isinstance(op, ReturnOp):
            for name, value in zip(outputs, op.operands):
                graph.edge(value, graph.node([name], _PORT), stored=True)
        elif op.results:
            graph.op(op, stored=op.operands)
    body = [*_STYLES, *graph.lines, *graph.edges]
    return "\n".join([f"digraph {_quoted([function.sym_name.data])} {{", *(f"  {x}" for x in body), "}\n"])


class _Graph:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []
        """They come last, since naming a node within a cluster would move it there."""
        self.sources: dict[SSAValue, str] = {}
        """The node that makes each value."""
        self._nodes = self._clusters = 0

    def node(self, label: Sequence[str], style: str = "") -> str:
        name, self._nodes = f"n{self._nodes}", self._nodes + 1
        self.lines.append(f"{name} [{', '.join(filter(None, [f'label={_quoted(label)}', style]))}]")
        return name

    def edge(self, value: SSAValue, user: str, stored: bool) -> None:
        label = _quoted([f" {brief(value.type)}"])
        self.edges.append(
            f"{self.sources[value]} -> {user} [label={label}{f', {_STORED}' if stored else ''}]"
        )

    def op(self, op: Operation, stored: Sequence[SSAValue]) -> None:
        title = op.name.removeprefix("hlir.")
        if isinstance(op, hlir.CustomCallOp):
            title += f" {op.kernel_name.data}"
        if isinstance(op, hlir.ConstantOp) and op.splat is not None:
            title += f" {op.splat!s}"
        elif isinstance(op, hlir.ReduceOp | hlir.VarianceOp):
            title += f" over {list(op.axes.data)}"
        place = place_of(op)
        node = self.node([title, f"{os.path.basename(place.file)}:{place.line}"] if place else [title])
        for operand in op.operands:
            self.edge(operand, node, operand in stored)
        self.sources.update(dict.fromkeys(op.results, node))

    def cluster(self, fusion: hlir.FusionOp) -> None:
        arguments, start = fusion.body.block.args, len(self.lines)
        self.lines.append(f'label="kernel{self._clusters}"')
        # Edges go round a node, and through a cluster's label.
        for reason in fusion.reasons:
            self.node(textwrap.wrap(reason, _REASON_WIDTH), _REASON)
        self.sources.update(zip(arguments, (self.sources[value] for value in fusion.inputs)))
        for member in fusion.members:
            self.op(member, stored=arguments)
        self.sources.update(zip(fusion.outputs, (self.sources[value] for value in fusion.yielded)))
        inner = [f"  {line}" for line in self.lines[start:]]
        self.lines[start:] = [f"subgraph cluster{self._clusters} {{", *inner, "}"]
        self._clusters += 1


_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _quoted(lines: Sequence[str]) -> str:
    """Names come from users' files, and must stay text."""
    safe = ("".join(c if c.isprintable() else " " for c in line).translate(_ESCAPES) for line in lines)
    return '"' + "\\n".join(safe) + '"'
