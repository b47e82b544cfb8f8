"""The code that a jitted function has compiled, and how a call finds the version that serves it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from cinn_xdsl.api.calls import Entry, miss
from cinn_xdsl.api.instances import instantiate
from cinn_xdsl.api.jit.binding import Form, FunctionBinding
from cinn_xdsl.api.jit.layouts import memory_order, with_inputs_in
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Program
from cinn_xdsl.base.recipe import REQUIREMENTS
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.frontends.tracer import Traced
from cinn_xdsl.passes.hlir_require_shapes import insert_requirements
from cinn_xdsl.passes.hlir_roll_loops import roll_loops
from cinn_xdsl.runtime import dlpack

# Of the versions for one set of shapes. Without a limit, a global that keeps changing would fill the memory.
_MOST_VERSIONS = 64
# The same for a function that needs exact shapes, and keeps getting new ones. The oldest go first.
_MOST_SHAPES = 1024


class Version:
    """The function compiled for one kind of call."""

    def __init__(self, options: CompileOptions, binding: FunctionBinding, traced: Traced) -> None:
        if options.target != "reference" and not options.passes and not options.selection:
            # The pipeline would too, but only after the long trace was checked, copied and hashed.
            roll_loops(entry_function(traced.module))
        self.is_symbolic = bool(traced.symbols.values) and traced.symbols.choices.is_general
        """The count of a loop is a symbol even in the code for exact shapes."""
        if traced.symbols.values:
            traced.module.verify()
            insert_requirements(function := entry_function(traced.module))
            traced.symbols.guard_requirements(function.body.block.ops)
        self.program = program = Program(instantiate(traced.module, options), binding)
        for condition, failure in program._signature.requirements:
            traced.symbols.guard_condition(condition, failure)
        self._binding = binding
        self._for_orders = cache(
            lambda orders: Program(instantiate(with_inputs_in(program._module, orders), options))
        )
        recipe, sources = traced.recipe, [input.source for input in traced.inputs]
        self.find = recipe.script(sources).finder()
        """The inputs of a call, or why this version does not serve it."""
        script = recipe.script(sources, trusted={*sources, REQUIREMENTS})
        self.fast = binding.fast_entry(script, program._executable)

    def run(self, inputs: list[Any]) -> Any:
        """The slow way. Transposed inputs get a program of their own, and other awkward ones are copied."""
        if not any(orders := tuple(map(memory_order, inputs))):
            return self._binding.results(self.program._execute(inputs))
        stored = [value.transpose(order) if order else value for value, order in zip(inputs, orders)]
        results = self._for_orders(orders)._execute(stored)
        for result, input in self.program._write_backs.items():
            results[result] = inputs[input]
        return self._binding.results(results)


class Versions:
    """Each list is replaced and never changed, since other threads may be reading it."""

    def __init__(self) -> None:
        self._exact: dict[tuple[Any, ...], list[Version]] = {}
        self._symbolic: dict[tuple[str, ...], list[Version]] = {}
        self._only_exact: Entry | None = miss
        """`None` once there are several."""

    def candidates(self, form: Form | None, values: Sequence[Any], *, exact: bool) -> list[Version]:
        """Those that may serve a call. Their guards decide. Code for the very shapes is the fastest."""
        found = self._exact.get(_key(form, values), [])
        if exact or not self._symbolic:
            return found
        return found + self._symbolic.get(form.keywords if form else (), [])

    def add(self, version: Version, form: Form, values: Sequence[Any]) -> None:
        table = self._symbolic if version.is_symbolic else self._exact
        key = form.keywords if version.is_symbolic else _key(form, values)
        table[key] = [version, *table.get(key, ())][:_MOST_VERSIONS]
        if len(table) > _MOST_SHAPES:
            del table[next(iter(table))]
        if not version.is_symbolic and not form.keywords:
            self._only_exact = version.fast if self._only_exact is miss else None

    def entries(self, version: Version, before: Entry) -> tuple[Entry, Entry]:
        """The two entries to try first, after a call by position that `version` served.

        The second is symbolic, and was `before`. It must not get a call for which there is exact code.
        """
        if version.is_symbolic:
            return self._only_exact or partial(_call_exact, self._exact), version.fast
        return version.fast, before if self._only_exact else miss


def _call_exact(exact: dict[tuple[Any, ...], list[Version]], *values: Any) -> Any:
    for version in exact.get(_key(None, values), ()):
        if (result := version.fast(*values)) is not NotImplemented:
            return result
    return NotImplemented


def _key(form: Form | None, values: Sequence[Any]) -> tuple[Any, ...]:
    key: tuple[Any, ...] = form.keywords if form else ()
    for value in values:
        kind: type = type(value)
        if isinstance(value, np.ndarray):
            key += (value.shape,)
        elif dlpack.is_foreign(kind) and hasattr(value, "shape"):
            key += (tuple(value.shape),)
        else:
            key += (kind,)
    return key
