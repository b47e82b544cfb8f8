"""Traces a loop's body again and again, until what it carries is all that it changes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from cinn_xdsl.base import limits
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer.context import beyond, current, refusal
from cinn_xdsl.frontends.tracer.loops.aliases import Aliases
from cinn_xdsl.frontends.tracer.loops.effects import Surroundings
from cinn_xdsl.frontends.tracer.loops.scope import Scope
from cinn_xdsl.frontends.tracer.loops.state import Slot, as_leaf, is_container, keys_of, matched, rebuilt
from cinn_xdsl.frontends.tracer.memory import SERIALS, Base


class Form(NamedTuple):
    """What one kind of loop adds to the state."""

    counts: dict[str, Expr]
    """As for `Scope`."""
    controls: Sequence[SSAValue]
    """The first values of what it carries for itself."""
    step: Callable[[Sequence[SSAValue], Any], tuple[Sequence[SSAValue], Any]]
    """From the controls and the state to the next ones."""
    functions: Sequence[Any]
    """Those of the user's that `step` calls."""


def trace_loop(form: Form, init: Any) -> Any:
    """The last state."""
    trace = current()
    if (depth := trace.loop_depth + 1) > limits.TRACED_LOOP_DEPTH.most:
        raise beyond(limits.TRACED_LOOP_DEPTH, depth)
    loop, trace.loop_depth = _Loop(form, init), depth
    try:
        while not loop.trace_body():
            loop.scope.discard()
    finally:
        trace.loop_depth -= 1
    return loop.finish()


class _Loop:
    def __init__(self, form: Form, init: Any) -> None:
        self.form, self.init = form, init
        self.slots = [Slot(name, leaf) for name, leaf, _ in matched(init, init) if not is_container(leaf)]
        others = [slot.first for slot in self.slots if not slot.is_numeric]
        self.surroundings = Surroundings(*form.functions, *others)
        self.bases: list[Base] = []
        self.serial = next(SERIALS)

    def trace_body(self) -> bool:
        """Returns whether the trace holds for every iteration."""
        self.scope = scope = Scope(self.form.counts, self.serial)
        with scope.entered():
            controls = [scope.argument(value.type) for value in self.form.controls]
            for base in self.bases:
                scope.carry(base)
            given = [s.first if s.stays else s.stand_in(scope.argument(s.type)) for s in self.slots]
            state = rebuilt(self.init, iter(given))
            before = [(a, b, _items(b)) for _, a, b in matched(self.init, state) if is_container(a)]
            controls_after, result = self.form.step(controls, state)
            current().locate()
            self.surroundings.expect_unchanged()
            self.returned, places = result, list(matched(self.init, result))
            self.results = [as_leaf(new) for _, old, new in places if not is_container(old)]
            self.in_place = self._changed_in_place(before, [each for each in places if is_container(each[1])])
            news = [slot.learn(old, new) for slot, old, new in zip(self.slots, given, self.results)]
            if any(news):
                self.bases = [base for base in self.bases if base.version is not None]
                return False
            bases = [base for base in scope.written if base.version is not None]
            is_new_doubt = any(base.version is None and old for base, old in scope.written.items())
            if is_new_doubt or bases != self.bases:
                self.bases = bases
                return False
            moving = [each for each in zip(self.slots, given, self.results) if not each[0].stays]
            values = [slot.next_value(old, new) for slot, old, new in moving]
            self.yielded = [*controls_after, *(base.read() for base in bases), *values]
            self.aliases = Aliases(scope, moving)
        return not self.aliases.spend_first_arrays()

    def finish(self) -> Any:
        form, scope, moving = self.form, self.scope, [slot for slot in self.slots if not slot.stays]
        invariants = scope.close(self.yielded)
        builder = current().locate()
        carried = [
            *form.controls,
            *(base.read() for base in self.bases),
            *(slot.initial() for slot in moving),
        ]
        op: hlir.LoopOp
        if form.counts:
            ((variable, count),) = form.counts.items()
            op = hlir.ForOp(variable, count, carried, invariants, scope.block)
        else:
            op = hlir.WhileOp(carried, invariants, scope.block)
        builder.insert(op)
        lasts = iter(op.results[len(form.controls) :])
        for base in self.bases:
            base.store(next(lasts))
        finals = {
            slot: slot.first if slot.stays else slot.stand_in(next(lasts), like)
            for slot, like in zip(self.slots, self.results)
        }
        self.aliases.entangle(finals, next((count.const for count in form.counts.values()), None))
        return self._filled(self.init, self.returned, iter(finals.values()))

    def _changed_in_place(self, before: Sequence[Any], after: Sequence[Any]) -> set[int]:
        """The lists and dicts of the first state that the body assigns to, and so hands on."""
        found = set()
        for (first, given, items), (name, _, result) in zip(before, after):
            if [*map(id, _items(given))] != [*map(id, items)]:
                if result is not given or first in self.surroundings:
                    message = f"the body assigns to an item of `{name}`, which is also read in another way"
                    raise refusal(message, f"return a new {type(first).__name__} instead")
                found.add(id(first))
        return found

    def _filled(self, first: Any, returned: Any, leaves: Iterator[Any]) -> Any:
        """Containers like those that the body returns. One that it assigns to is the first one itself."""
        if not is_container(first):
            return next(leaves)
        items = {key: self._filled(first[key], returned[key], leaves) for key in keys_of(first)}
        if isinstance(first, tuple):
            return getattr(type(first), "_make", type(first))(items.values())
        last = first if id(first) in self.in_place else copy.copy(returned)
        for key, item in items.items():
            last[key] = item
        return last


def _items(container: Any) -> list[Any]:
    return [container[key] for key in keys_of(container)]
