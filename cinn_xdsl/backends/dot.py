"""Draws a module in Graphviz's language: its fusions at the `fused` stage, and its plan at `loop`."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.host_loops import HostLoop, heading_of
from cinn_xdsl.analysis.planning.steps import Uses, plan_of, uses_of
from cinn_xdsl.analysis.verification.stages import content_of
from cinn_xdsl.base.errors import Place
from cinn_xdsl.dialects import hlir, loop
from cinn_xdsl.dialects.attributes import brief
from cinn_xdsl.dialects.locations import place_of, short_name
from cinn_xdsl.dialects.module import entry_function, names_of, stage_of
from cinn_xdsl.dialects.titles import title_of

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


def stage_to_draw(module: ModuleOp) -> str:
    """One that is past `fused` has no fusions left, and its plan is drawn instead."""
    return "loop" if {"sched", "loop"} & {stage_of(module), content_of(entry_function(module))} else "fused"


def graph_of(module: ModuleOp) -> str:
    return plan_graph(module) if stage_to_draw(module) == "loop" else fusion_graph(module)


def plan_graph(module: ModuleOp) -> str:
    """Each wave is a cluster of its steps. A dashed edge is for no shared buffer, but for reused memory."""
    function, graph = entry_function(module), _Graph()
    uses, nodes = uses_of(function), list[str]()
    plan = plan_of([step.op for step in uses])
    for wave, steps in groupby(plan, lambda step: step.wave):
        graph.lines += [f"subgraph cluster{wave} {{", f'label="wave {wave}"']
        nodes += [graph.node(_step_label(uses[step.number])) for step in steps]
        graph.lines.append("}")
    for step in plan:
        for earlier in step.after:
            hazards = _hazards(uses[earlier], uses[step.number])
            style = f"label={_quoted(hazards)}, {_STORED}" if hazards else "style=dashed"
            graph.edges.append(f"{nodes[earlier]} -> {nodes[step.number]} [{style}]")
    return graph.text(function)


def _step_label(step: Uses) -> list[str]:
    op, names = step.op, list[str]()
    for inner in op.walk():
        if isinstance(inner, loop.LaunchOp):
            title = title_of(inner)
            names.append(inner.callee if title is None else f"{title} = {inner.callee}")
        elif isinstance(inner, loop.NativeCallOp):
            names.append(inner.title.data)
        elif isinstance(inner, HostLoop):
            names.append(heading_of(inner))
    allocs = (buffer.owner for buffer in step.writes if isinstance(buffer.owner, loop.AllocOp))
    written = [
        f"{alloc.scope.data} {brief(alloc.result.type)}"
        + ("" if alloc.offset is None else f" at {alloc.offset.data}")
        for alloc in allocs
    ]
    return [*names, *_where(op), *written]


def _hazards(earlier: Uses, later: Uses) -> list[str]:
    pairs = {
        "RAW": (earlier.writes, later.reads),
        "WAR": (earlier.reads, later.writes),
        "WAW": (earlier.writes, later.writes),
    }
    return [f" {kind} {brief(b.type)}" for kind, (first, then) in pairs.items() for b in first if b in then]


def _where(op: Operation) -> list[str]:
    place = place_of(op)
    return [] if place is None else [str(Place(short_name(place), place.line))]


def fusion_graph(module: ModuleOp) -> str:
    """Each fusion is a cluster of its ops, with its kernel's name and why it did not fuse further."""
    function, graph = entry_function(module), _Graph()
    inputs, outputs = names_of(function)
    for name, argument in zip(inputs, function.args):
        graph.sources[argument] = graph.node([name], _PORT)
    graph.ops(function.body.block)
    for name, value in zip(outputs, list(function.body.ops)[-1].operands):
        graph.edge(value, graph.node([name], _PORT), stored=True)
    return graph.text(function)


class _Graph:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []
        """They come last, since naming a node within a cluster would move it there."""
        self.sources: dict[SSAValue, str] = {}
        """The node that makes each value."""
        self._nodes = self._clusters = 0

    def text(self, function: FuncOp) -> str:
        body = (f"  {line}" for line in (*_STYLES, *self.lines, *self.edges))
        name = getattr(function.parent_op(), "sym_name", None) or function.sym_name
        return "\n".join([f"digraph {_quoted([name.data])} {{", *body, "}\n"])

    def node(self, label: Sequence[str], style: str = "") -> str:
        name, self._nodes = f"n{self._nodes}", self._nodes + 1
        self.lines.append(f"{name} [{', '.join(filter(None, [f'label={_quoted(label)}', style]))}]")
        return name

    def edge(self, value: SSAValue, user: str, stored: bool) -> None:
        label = _quoted([f" {brief(value.type)}"])
        self.edges.append(
            f"{self.sources[value]} -> {user} [label={label}{f', {_STORED}' if stored else ''}]"
        )

    def ops(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, hlir.FusionOp):
                self.cluster(op)
            elif isinstance(op, hlir.LoopOp):
                self.loop(op)
            elif op.results:
                self.op(op, stored=op.operands)

    def loop(self, op: hlir.LoopOp) -> None:
        """Each carried value is a node, to which its first and its next value lead."""
        heading = f"for {op.variable.data} < {op.count.data}" if isinstance(op, hlir.ForOp) else "while"
        start, name = len(self.lines), f"cluster_loop{self._nodes}_{len(self.lines)}"
        self.lines += [f"label={_quoted([heading])}", 'fillcolor="#f4f4f0"']
        carried = [self.node(["carried"], _PORT) for _ in op.carried]
        self.sources.update(zip(op.body.block.args, [*carried, *(self.sources[v] for v in op.invariants)]))
        self.ops(op.body.block)
        for value, node in (*zip(op.carried, carried), *zip(op.yielded, carried)):
            self.edge(value, node, stored=True)
        self.sources.update(zip(op.results, carried))
        self._enclose(start, name)

    def _enclose(self, start: int, name: str) -> None:
        self.lines[start:] = [f"subgraph {name} {{", *(f"  {line}" for line in self.lines[start:]), "}"]

    def op(self, op: Operation, stored: Sequence[SSAValue]) -> None:
        title = op.name.removeprefix("hlir.")
        if isinstance(op, hlir.CustomCallOp):
            title += f" {op.kernel_name.data}"
        if isinstance(op, hlir.ForeignOp | hlir.SubgraphOp):
            title = op.label if isinstance(op, hlir.SubgraphOp) else f"foreign {op.op_name.data}"
        if isinstance(op, hlir.ConstantOp) and op.splat is not None:
            title += f" {op.splat!s}"
        elif isinstance(op, hlir.ReduceOp | hlir.VarianceOp):
            title += f" over {list(op.axes.data)}"
        node = self.node([title, *_where(op)])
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
        self._enclose(start, f"cluster{self._clusters}")
        self._clusters += 1


_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _quoted(lines: Sequence[str]) -> str:
    """Names come from users' files, and must stay text."""
    safe = ("".join(c if c.isprintable() else " " for c in line).translate(_ESCAPES) for line in lines)
    return '"' + "\\n".join(safe) + '"'
