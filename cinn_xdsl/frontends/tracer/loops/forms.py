"""The two loops. Outside a trace they are Python's, and that is what they mean."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import whole_extents
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, current, is_tracing
from cinn_xdsl.frontends.tracer.integers import as_count
from cinn_xdsl.frontends.tracer.loops.carrying import Form, trace_loop
from cinn_xdsl.frontends.tracer.loops.state import is_container, is_number, matched, rebuilt
from cinn_xdsl.frontends.tracer.number import Number, from_extent
from cinn_xdsl.frontends.tracer.operands import as_array, as_value

_State = TypeVar("_State")


def fori_loop(lower: Any, upper: Any, body: Callable[[Any, Any], _State], init: Any) -> _State:
    """`for i in range(lower, upper): state = body(i, state)`, from `init`. Returns the last state.

    Under `jit` the loop runs in native code, and a new count compiles nothing.
    """
    state: _State = init
    if not is_tracing():
        for i in range(lower, upper):
            state = body(i, state)
        return state
    current().locate()
    first, stop = _extent_of(lower), _extent_of(upper)
    if first is None or stop is None:
        state = trace_loop(_counting_at_run_time(lower, upper, body), init)
    elif not builder().ranges.holds(first - stop):
        state = trace_loop(_counting(first, stop, body), init)
    return state


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], _State], init: Any) -> _State:
    """`while cond(state): state = body(state)`, from `init`. Returns the last state.

    Under `jit` the loop runs in native code, so `cond` may depend on the elements of arrays.
    """
    state: _State = init
    if not is_tracing():
        while cond(state):
            state = body(state)
        return state

    def step(_: Sequence[SSAValue], state: Any) -> tuple[Sequence[SSAValue], Any]:
        state = body(state)
        return [_truth(cond, state)], state

    current().locate()
    state = trace_loop(Form({}, [_truth(cond, init)], step, [cond, body]), init)
    return state


def _extent_of(bound: Any) -> Expr | None:
    """`None` if only the running program knows it."""
    if type(bound) is Array:
        if bound.ndim or bound.dtype.kind not in "iu":
            raise CinnTypeError(f"the bound of a loop must be an integer, not {bound.type.brief}")
        return None
    if not isinstance(bound, int) and not hasattr(bound.__class__, "__index__"):
        raise CinnTypeError(f"the bound of a loop must be an integer, not {bound.__class__.__name__}")
    return as_count(bound) if type(bound) is Number else Expr.of(operator.index(bound))


def _counting(first: Expr, stop: Expr, body: Callable[[Any, Any], Any]) -> Form:
    trace = current()
    variable = Names([*whole_extents(trace.inputs), *(trace.loop_variables or ())]).fresh("i")

    def step(_: Sequence[SSAValue], state: Any) -> tuple[Sequence[SSAValue], Any]:
        return [], body(from_extent(first + variable), state)

    return Form({variable: trace.builder.ranges.simplify(stop - first)}, [], step, [body])


def _counting_at_run_time(lower: Any, upper: Any, body: Callable[[Any, Any], Any]) -> Form:
    b = builder()
    first, stop = (as_value(as_array(bound), DType.i64) for bound in (lower, upper))

    def step(controls: Sequence[SSAValue], state: Any) -> tuple[Sequence[SSAValue], Any]:
        state = body(Number.of_data(int, controls[1], "i"), state)
        following = b.apply(hlir.AddOp, controls[1], 1)
        return [b.apply(hlir.LessOp, following, stop), following], state

    return Form({}, [b.apply(hlir.LessOp, first, stop), first], step, [body])


def _truth(cond: Callable[[Any], Any], state: Any) -> SSAValue:
    """Python's numbers are hidden from `cond`, or comparing them would specialise on the answer."""
    leaves = (
        Number.of_data(leaf.__class__, as_array(leaf).value, name) if is_number(leaf) else leaf
        for name, leaf, _ in matched(state, state)
        if not is_container(leaf)
    )
    answer = cond(rebuilt(state, leaves))
    current().locate()
    if is_container(answer) or answer is None:
        raise CinnTypeError(f"the condition of a loop must give a truth value, not {type(answer).__name__}")
    array = as_array(answer)
    if array.type.size != 1:
        message = f"the truth value of an array of shape {describe(array.type.shape)} is ambiguous"
        raise CinnValueError(message, hint="use .any() or .all()")
    return builder().reshape(as_value(array, DType.bool), ())
