"""The reference evaluator: runs hlir, fused or not, and sched, one op at a time in NumPy."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.base.capacity import expect_room
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import product
from cinn_xdsl.dialects import hlir, sched
from cinn_xdsl.dialects.hlir.base import Array, Symbols
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, stage_of
from cinn_xdsl.passes.hlir_require_shapes import insert_requirements
from cinn_xdsl.runtime.arguments import prepare
from cinn_xdsl.runtime.signature import Parameter, Signature

if TYPE_CHECKING:
    from cinn_xdsl.backends.reference.calls import Meaning

_UNSTORED = hlir.ViewOp, hlir.ConstantOp


class Evaluator:
    """Stands in for a `runtime.executable.Executable`. It keeps `module`, and adds what its ops require."""

    def __init__(self, module: ModuleOp) -> None:
        self._function = entry_function(module)
        for op in self._function.body.walk():
            if stage_of(module) == "loop" or op.dialect_name() == "loop" or isinstance(op, hlir.NativeCallOp):
                raise CinnValueError(
                    "the reference evaluator cannot run the loop stage, or a native kernel",
                    place=place_of(op),
                    hint="give it the module at an earlier stage",
                )
        insert_requirements(self._function)
        self.signature = _signature_of(self._function)
        self._calls = _meanings_of_calls(self._function) | _meanings_of_kernels(module)

    def __call__(self, *inputs: object) -> Any:
        arrays, symbols = prepare(self.signature, inputs)
        sizes = (product(each.shape).evaluate(symbols) * each.dtype.bytes for each in self.signature.outputs)
        expect_room(sum(sizes), "the results")
        with np.errstate(all="ignore"):
            results = _evaluate(self._function.body.block, arrays, symbols, self._calls)
        # A result may be a view of an input, of a constant or of another result.
        fresh = tuple(np.array(result, order="C") for result in results)
        return fresh[0] if len(fresh) == 1 else fresh

    def direct(self, *inputs: object) -> Any:
        """There is no fast entry, so every call misses it."""
        return NotImplemented

    def entry(self, *layout: object, **named_layout: object) -> Callable[..., Any]:
        return self.direct


def _meanings_of_calls(function: FuncOp) -> dict[Operation, Meaning]:
    if not (calls := [op for op in function.walk() if isinstance(op, hlir.CustomCallOp)]):
        return {}
    # Importing it would slow the start of every program.
    from cinn_xdsl.backends.reference.calls import meaning_of

    return {call: meaning_of(call) for call in calls}


def _meanings_of_kernels(module: ModuleOp) -> dict[Operation, Meaning]:
    kernels = {op.label: op for op in module.ops if isinstance(op, sched.KernelOp)}
    calls = (op for op in entry_function(module).walk() if isinstance(op, sched.CallOp))
    return {call: partial(_run_bucket, [kernels[name] for name in call.callees]) for call in calls}


def _run_bucket(buckets: Sequence[sched.KernelOp], inputs: Sequence[Array], symbols: Symbols) -> list[Array]:
    from cinn_xdsl.backends.reference.loops import run_kernel

    chosen = (bucket for bucket in buckets if all(c.evaluate(symbols) >= 0 for c in bucket.conditions.data))
    return run_kernel(next(chosen, buckets[-1]), inputs, symbols)


def _signature_of(function: FuncOp) -> Signature:
    def parameters(names: Sequence[str], values: Sequence[SSAValue]) -> tuple[Parameter, ...]:
        types = map(hlir.type_of, values)
        return tuple(Parameter(name, type.dtype, type.shape) for name, type in zip(names, types))

    block, (inputs, outputs) = function.body.block, names_of(function)
    assert block.last_op is not None
    requires = (op for op in block.ops if isinstance(op, hlir.RequireOp))
    return Signature(
        parameters(inputs, block.args),
        parameters(outputs, block.last_op.operands),
        requirements=tuple((condition, op.failure) for op in requires for condition in op.conditions.data),
    )


def _evaluate(
    block: Block, arguments: Sequence[Array], symbols: Symbols, calls: Mapping[Operation, Meaning]
) -> list[Array]:
    """The operands of the block's terminator. Each other value is freed after its last use."""
    *body, terminator = block.ops
    last_user = {operand: op for op in block.ops for operand in op.operands}
    values: dict[SSAValue, Array] = dict(zip(block.args, arguments))
    for op in body:
        operands = [values[operand] for operand in op.operands]
        _check_size(op, symbols)
        if isinstance(op, hlir.FusionOp):
            values.update(zip(op.results, _evaluate(op.body.block, operands, symbols, calls)))
        elif isinstance(op, hlir.LoopOp):
            values.update(zip(op.results, _repeat(op, operands, symbols, calls)))
        elif op in calls:
            values.update(zip(op.results, calls[op](operands, symbols)))
        elif isinstance(op, hlir.PureOp):
            values[op.results[0]] = np.asarray(op.reference(operands, symbols))
        for value in (*op.operands, *op.results):
            if last_user.get(value, op) is op:
                values.pop(value, None)
    return [values[operand] for operand in terminator.operands]


def _check_size(op: Operation, symbols: Symbols) -> None:
    for type in map(hlir.type_of, op.results):
        size = math.prod(extent.evaluate(symbols) for extent in type.shape) * type.dtype.bytes
        # NumPy repeats elements without storing them, as long as it can count them.
        if size > sys.maxsize or not isinstance(op, _UNSTORED):
            expect_room(size, op.name)


def _repeat(
    op: hlir.LoopOp, operands: Sequence[Array], symbols: Symbols, calls: Mapping[Operation, Meaning]
) -> Sequence[Array]:
    carried, invariants = operands[: len(op.results)], operands[len(op.results) :]
    if isinstance(op, hlir.ForOp):
        for step in range(op.count.data.evaluate(symbols)):
            inner = {**symbols, op.variable.data: step}
            carried = _evaluate(op.body.block, [*carried, *invariants], inner, calls)
    else:
        while carried[0]:
            carried = _evaluate(op.body.block, [*carried, *invariants], symbols, calls)
    return carried
