"""Traces one call of a function into a module."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from cinn_xdsl.base.errors import CinnError, place_of_definition
from cinn_xdsl.base.recipe import Recipe
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.dialects.contents import whole_extents
from cinn_xdsl.dialects.locations import location_of
from cinn_xdsl.dialects.module import set_names, set_write_backs
from cinn_xdsl.frontends.tracer.callers import CallersArrays, SharesMemory
from cinn_xdsl.frontends.tracer.capture import Capture
from cinn_xdsl.frontends.tracer.choices import Choices
from cinn_xdsl.frontends.tracer.context import ArraySpec, Input, Trace
from cinn_xdsl.frontends.tracer.copies import NeedsRealBools
from cinn_xdsl.frontends.tracer.paths import Path, Role
from cinn_xdsl.frontends.tracer.repeating import expect_same, shared_generators
from cinn_xdsl.frontends.tracer.results import Outputs
from cinn_xdsl.frontends.tracer.symbols import Symbols
from cinn_xdsl.frontends.tracer.texts import Print
from cinn_xdsl.frontends.tracer.user_code import reported


class Argument(NamedTuple):
    name: str
    value: Any
    keyword: bool = False
    static: bool = False


@dataclass(frozen=True)
class Traced:
    module: ModuleOp
    recipe: Recipe
    """Its parameters are the arguments, in the order given."""
    inputs: tuple[Input, ...]
    """Those of the module. The hidden ones come last."""
    scalar_outputs: tuple[int, ...]
    """The outputs that NumPy gives as scalars, and not as arrays of dimension 0."""
    result: Structure
    symbols: Symbols
    ran_uncopied: bool
    """Whether it may have run code of the user's as it is."""


def trace(
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    spec_of: Callable[[object], ArraySpec | None] = lambda _: None,
    choices: Choices | None = None,
) -> Traced:
    """`spec_of` recognises the values among the arguments that stand for an array of some type."""
    runtime_bools, sharing, choices = True, list[Any](), choices or Choices({})
    prints: list[Print] = []
    trial = partial(_trace, function, arguments, spec_of, choices, prints)
    while True:
        try:
            run, generators = (
                partial(trial, runtime_bools=runtime_bools, sharing=sharing),
                shared_generators(),
            )
            traced = choices.settle(run)
            if traced.ran_uncopied or shared_generators() != generators:
                expect_same(traced.module, choices.settle(run).module)
            return traced
        except NeedsRealBools:
            runtime_bools = False
        except SharesMemory as found:
            sharing = found.groups
            choices.give_up(CinnError("an array that is written shares memory with another"))
        except Exception:
            # What it printed on the way may be meant to explain this very error.
            for each in prints:
                each.run(each.text)
            raise


def _trace(
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    spec_of: Callable[[object], ArraySpec | None],
    choices: Choices,
    prints: list[Print],
    *,
    runtime_bools: bool,
    sharing: Sequence[Any],
) -> Traced:
    place = place_of_definition(inspect.unwrap(function))
    state = Trace(len(arguments), choices)
    prints.clear()
    state.texts.prints = prints
    state.builder.location = location = None if place is None else location_of(place)
    try:
        with state.active(), np.errstate(all="ignore"):
            callers = CallersArrays(state, sharing)
            capture = Capture(state, spec_of, runtime_bools, callers)
            args, kwargs = [], {}
            for argument, source in zip(arguments, state.recipe.parameters):
                role = Role.STATIC if argument.static else Role.ARGUMENT
                view = capture.view(argument.value, Path(source, argument.name, role))
                if argument.keyword:
                    kwargs[argument.name] = view
                else:
                    args.append(view)
            result = capture.constant(function, getattr(function, "__name__", "function"))(*args, **kwargs)
            capture.expect_unchanged()
            state.is_running = False
            outputs = Outputs(state.written)
            structure = state.texts.printing_first(outputs.collect(result), outputs.collect)
            outputs.add_written(callers.written(outputs.values))
        if state.refusal is None:
            state.builder.location = location
            module, inputs = _module(state, outputs.values, outputs.write_backs)
            return Traced(
                module,
                state.recipe,
                inputs,
                tuple(outputs.scalars),
                structure,
                state.symbols,
                capture.uncopied.may_have_run,
            )
        failure: Exception = state.refusal
    except Exception as error:
        failure = state.refusal or error
    raise reported(failure, place)


def _module(
    state: Trace, outputs: Sequence[SSAValue], write_backs: Mapping[SSAValue, int]
) -> tuple[ModuleOp, tuple[Input, ...]]:
    block = state.block
    state.builder.insert(ReturnOp(*outputs))
    for op in reversed(list(block.ops)):
        if op.results and all(r.first_use is None for r in op.results) and "ordered" not in op.properties:
            block.erase_op(op)
    kept = _order_inputs(state, block)
    inputs = tuple(state.inputs[value] for value in kept)
    names = _distinct([input.name for input in inputs])
    for argument, name in zip(block.args, names):
        argument.name_hint = "_".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", name)) or None
    function = FuncOp("main", (block.arg_types, [output.type for output in outputs]), Region(block))
    if state.builder.location is not None:
        function.location = state.builder.location
    set_names(function, names, [f"output{position}" for position in range(len(outputs))])
    set_write_backs(function, {result: kept.index(input) for input, result in write_backs.items()})
    return ModuleOp([function]), inputs


def _order_inputs(state: Trace, block: Block) -> list[SSAValue]:
    """Put the hidden inputs last. Drop those that nothing uses, and the numbers that became constants."""
    kept, bound = [], set[str]()
    for value, input in sorted(state.inputs.items(), key=lambda item: item[1].hidden):
        is_needed = value.first_use is not None or value in state.written
        binds = not bound.issuperset(symbols := whole_extents([value]))
        if is_needed or binds or not (input.hidden or value in state.pinned):
            bound.update(symbols)
            value.replace_all_uses_with(block.insert_arg(value.type, len(block.args)))
            kept.append(value)
    for argument in reversed(block.args[: len(state.inputs)]):
        block.erase_arg(argument)
    return kept


def _distinct(names: Sequence[str]) -> list[str]:
    return [f"{name}#{at}" if name in names[:at] else name for at, name in enumerate(names)]
