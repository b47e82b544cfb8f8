"""A program with foreign ops: a program for each subgraph, and one plan with the host's steps between."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from cinn_xdsl.api import explanations, reports
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Instance
from cinn_xdsl.api.tuning import DEFAULT_SECONDS
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import symbols_of, whole_extents
from cinn_xdsl.dialects.hlir.foreign import extents_of
from cinn_xdsl.dialects.hlir.loops import loops_around, ops_within
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import STAGES, entry_function, names_of, stage_of
from cinn_xdsl.dialects.partitions import REASON, is_partitioned, subgraphs_of
from cinn_xdsl.passes.hlir_partition import partition_module
from cinn_xdsl.passes.pipelines import stages_between
from cinn_xdsl.runtime import foreign, hosting
from cinn_xdsl.runtime.hosting import Action, HostedPlan, Step, Symbols
from cinn_xdsl.runtime.signature import Parameter, Signature

_HOST_SAMPLES = 5


class Partitioned:
    def __init__(
        self,
        given: ModuleOp,
        options: CompileOptions,
        compile: Callable[[ModuleOp, CompileOptions], Instance],
    ) -> None:
        self.given, self._module, self._options = given, given.clone(), options
        self._whole = None if options.selection or options.passes or is_partitioned(given) else given
        """The module before it was partitioned, if compiling that gives this program."""
        partition_module(self._module, options.selection)
        function = entry_function(self._module)
        *self._outer, end = function.body.block.ops
        self._ops = [op for op in ops_within(function.body.block) if not op.has_trait(IsTerminator)]
        self._programs: dict[str, Instance] = {}
        # Finding that a framework is missing takes far less time than compiling does.
        self._actions = {
            op: _host_action(op) for op in self._ops if not isinstance(op, hlir.SubgraphOp | hlir.LoopOp)
        }
        subgraphs = subgraphs_of(self._module)
        inner_options = replace(options, allow=None, deny=(), tune=_share(options.tune, len(subgraphs)))
        for name, module in subgraphs.items():
            (unnamed := module.clone()).sym_name = None
            self._programs[name] = compile(unnamed, inner_options)
        inputs, outputs = names_of(function)
        known = set(whole_extents(function.args))
        # The fast entry must miss a call that breaks one of these.
        first = (op for op in self._outer if isinstance(op, hlir.RequireOp) and symbols_of(op) <= known)
        signature = Signature(
            parameters_of(function.args, inputs),
            parameters_of(end.operands, outputs),
            requirements=tuple((condition, op.failure) for op in first for condition in op.conditions.data),
        )
        device = options.target if options.is_for_gpu else None
        self.plan = HostedPlan(signature, self._routine(function.body.block), device)

    def _routine(self, block: Block) -> hosting.Routine:
        *ops, end = block.ops
        slots: dict[SSAValue, int] = {value: at for at, value in enumerate(block.args)}
        steps = []
        for op in ops:
            if isinstance(op, hlir.SubgraphOp):
                executable = self._programs[op.label].executable
                self._actions[op] = hosting.subgraph_action(executable, extents_of(op), self._symbols(op))
            elif isinstance(op, hlir.ForOp):
                body = self._routine(op.body.block)
                self._actions[op] = hosting.counting(body, op.variable.data, op.count.data, len(op.carried))
            elif isinstance(op, hlir.WhileOp):
                self._actions[op] = hosting.repeating(self._routine(op.body.block), len(op.carried))
            writes = [slots.setdefault(value, len(slots)) for value in op.results]
            steps.append(Step(self._actions[op], [slots[value] for value in op.operands], writes))
        return hosting.Routine(steps, [slots[value] for value in end.operands])

    @property
    def foreign(self) -> tuple[str, ...]:
        return tuple(_name(op) for op in self._ops if _is_uncompiled(op))

    @property
    def launches(self) -> tuple[Launch, ...]:
        calls = (op for op in self._ops if isinstance(op, hlir.SubgraphOp))
        return tuple(replace(k, name=f"{op.label}/{k.name}") for op in calls for k in self._launches(op))

    def _launches(self, op: hlir.SubgraphOp) -> list[Launch]:
        values = self._symbols(op)
        found = (launch.substitute(values) for launch in self._programs[op.label].launches)
        around = tuple(
            (each.variable.data, ZERO, each.count.data) if isinstance(each, hlir.ForOp) else None
            for each in loops_around(op)
        )
        return [replace(launch, loops=around + launch.loops) for launch in found]

    def _symbols(self, op: hlir.SubgraphOp) -> dict[str, Expr]:
        """Each of the subgraph's, in the host's."""
        given = [*(hlir.type_of(value).shape for value in op.inputs), *((n,) for n in extents_of(op))]
        taken = (parameter.shape for parameter in self._programs[op.label].executable.signature.inputs)
        pairs = (pair for shapes in zip(taken, given) for pair in zip(*shapes))
        return {inner.symbol: outer for inner, outer in pairs if inner.symbol}

    def at(self, stage: str) -> ModuleOp:
        """The host's steps, with each subgraph at that stage."""
        if not stages_between("hlir", stage) and self._whole is not None:
            return self._whole
        module = self._module.clone()
        for name, old in subgraphs_of(module).items():
            new = self._programs[name].inside().at(stage).clone()
            new.sym_name = old.sym_name
            module.body.block.insert_op_before(new, old)
            module.body.block.erase_op(old)
        return module

    def to_store(self, *, has_code: bool) -> tuple[list[ModuleOp], None]:
        """Its subgraphs with the work of the user's passes and kernels, which another process lacks."""
        stored = (each.inside().to_store(has_code=has_code)[0] for each in self._programs.values())
        stages = (stage_of(modules[-1]) for modules in stored)
        return [self.at(max(stages, key=STAGES.index, default="hlir"))], None

    def source(self) -> str:
        comment = ";" if self._options.target == "cpu" else "//"
        return "\n".join(f"{comment} {name}\n{each.source_text()}" for name, each in self._programs.items())

    def explain(self, launches: Sequence[Launch]) -> reports.Table:
        rows: list[tuple[str, ...]] = []
        for op in self._ops:
            if isinstance(op, hlir.SubgraphOp):
                rows += _within(op, self._programs[op.label].inside().explain(self._launches(op)).rows)
            elif _is_uncompiled(op):
                rows.append(explanations.host_row(_name(op), _runner(op), op, _reason(op)))
        width = len(explanations.EXPLANATION)
        return reports.Table(
            explanations.EXPLANATION, tuple(row + ("-",) * (width - len(row)) for row in rows)
        )

    def timings(self, inputs: Sequence[Any]) -> list[reports.Timing]:
        values, symbols = self.plan.checked(inputs)
        timings: list[reports.Timing] = []

        def measure(number: int, operands: list[Any]) -> None:
            if isinstance(op := self._outer[number], hlir.SubgraphOp):
                arrays = [*operands, *hosting.carriers(extents_of(op), symbols)]
                inner = self._programs[op.label].timings(arrays)
                timings.extend(timing._replace(name=f"{op.label}/{timing.name}") for timing in inner)
            elif _is_uncompiled(op) or isinstance(op, hlir.LoopOp):
                timings.append(reports.Timing(_name(op), _seconds(self._actions[op], operands, symbols)))

        self.plan.run(values, symbols, measure)
        return timings


def _share(budget: bool | float, subgraphs: int) -> bool | float:
    """A budget for tuning is for the whole program."""
    return budget and (DEFAULT_SECONDS if budget is True else budget) / max(subgraphs, 1)


def _host_action(op: Operation) -> Action:
    if isinstance(op, hlir.RequireOp):
        return hosting.requiring(op.conditions.data, op.failure)
    if isinstance(op, hlir.ForeignOp):
        return foreign.action_of(_call_of(op))
    assert isinstance(op, hlir.PureOp)
    if (constant := _constant(op.results[0])) is not None:
        return lambda operands, symbols: (constant,)

    def evaluate(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        with np.errstate(all="ignore"):
            # The reference may give a view of an operand.
            return (np.array(op.reference([*map(hosting.on_host, operands)], symbols), order="C"),)

    return evaluate


def _constant(value: SSAValue) -> Any | None:
    if not isinstance(op := value.owner, hlir.ConstantOp) or op.type.size.symbols:
        return None
    return np.asarray(op.reference([], {}), order="C")


def _call_of(op: hlir.ForeignOp) -> foreign.ForeignCall:
    constants = {at: array for at, value in enumerate(op.inputs) if (array := _constant(value)) is not None}
    return foreign.ForeignCall(
        op.framework.data,
        op.op_name.data,
        op.call.data if op.call else "",
        extents_of(op),
        parameters_of(op.inputs, [f"input{n}" for n in range(len(op.inputs))]),
        parameters_of(op.outputs, [f"output{n}" for n in range(len(op.outputs))]),
        constants,
        place_of(op),
    )


def parameters_of(values: Sequence[SSAValue], names: Sequence[str]) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(name, DType.bool, (), is_opaque=True)
        if hlir.is_opaque(value)
        else Parameter(name, hlir.type_of(value).dtype, hlir.type_of(value).shape)
        for value, name in zip(values, names)
    )


def _is_uncompiled(op: Operation) -> bool:
    return not isinstance(op, hlir.SubgraphOp | hlir.RequireOp | hlir.ConstantOp | hlir.LoopOp)


def _name(op: Operation) -> str:
    return op.op_name.data if isinstance(op, hlir.ForeignOp) else op.name


def _runner(op: Operation) -> str:
    return foreign.FRAMEWORKS[op.framework.data].title if isinstance(op, hlir.ForeignOp) else "NumPy"


def _reason(op: Operation) -> str:
    reason = op.reason if isinstance(op, hlir.ForeignOp) else op.attributes.get(REASON)
    return reason.data if isinstance(reason, StringAttr) else "it is in no subgraph"


def _within(op: hlir.SubgraphOp, rows: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    return [(f"{op.label}/{name}", *rest) for name, *rest in rows]


def _seconds(action: Action, operands: list[Any], symbols: Symbols) -> float:
    samples = []
    for _ in range(_HOST_SAMPLES):
        start = time.perf_counter()
        action(operands, symbols)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)
