"""Whether a kernel may write an output over one of its inputs, and when a call may do so."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import kept_apart
from cinn_xdsl.analysis.overlaps import always_differ
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.module import target_of, write_backs_of


def homes_of(block: Block) -> dict[int, SSAValue]:
    """By position, the argument whose memory a result of the block ends up in. Only those may be written.

    A loop's are its carried values. A GPU's function has none, as its inputs may be copies on the device.
    """
    around = block.parent_op()
    if isinstance(around, hlir.LoopOp):
        return dict(enumerate(block.args[: len(around.carried)]))
    assert isinstance(around, FuncOp)
    if isinstance(module := around.parent_op(), ModuleOp) and isinstance(target_of(module), Gpu):
        return {}
    return {result: block.args[input] for result, input in write_backs_of(around).items()}


def failing_ops(block: Block, kernels: Mapping[str, Operation]) -> list[Operation]:
    """The ops of a function that can make the call raise. No input is written until they have all run."""

    def fails(op: Operation) -> bool:
        names = op.callees if isinstance(op, sched.CallOp) else []
        names = [op.callee] if isinstance(op, loop.LaunchOp) else names
        checks = (isinstance(inner, loop.CheckOp) for name in names for inner in kernels[name].walk())
        return isinstance(op, hlir.NativeCallOp | loop.NativeCallOp) or any(checks)

    return [op for op in block.ops if any(map(fails, op.walk()))]


def stores_to_delay(input: SSAValue, output: SSAValue) -> set[sched.StoreOp] | None:
    """`None` unless each element of `input` can be read for the last time before that of `output` is written.

    That may need some stores to wait for the end of their loop's body.
    """
    loads = [use.operation for use in input.uses if isinstance(use.operation, sched.LoadOp)]
    users = [use.operation for use in output.uses]
    stores = [user for user in users if isinstance(user, sched.StoreOp)]
    if loads and len(stores) < len(users):
        return None
    delayed = set()
    for load, store in ((load, store) for load in loads for store in stores if not _never_meet(load, store)):
        shared = [each for each in loops.loops_around(load) if each.is_ancestor(store)]
        if not all(each.extent.const in (0, 1) or kept_apart(each, [load, store]) for each in shared):
            return None
        parent = shared[-1] if shared else loops.kernel_of(load)
        body = loops.children(parent)
        if body.index(loops.statement_of(load, parent)) > body.index(loops.statement_of(store, parent)):
            if store.block not in body or len(stores) > 1 or loops.gathers(store):
                return None
            delayed.add(store)
    return delayed


def _never_meet(load: sched.LoadOp, store: sched.StoreOp) -> bool:
    """In any two iterations. The load's variables take other names."""
    if loops.gathers(load) or loops.gathers(store):
        return False
    nest = loops.loops_around(load)
    others = {each.var: Expr.of(f"{each.var}.load") for each in nest}
    ranges = loops.ranges_at(store).loops((str(others[n.var]), n.extent.substitute(others)) for n in nest)
    read = (position.substitute(others) for position in (*load.index.data, loops.offset_of(load)))
    return always_differ(read, (*store.index.data, loops.offset_of(store)), ranges)
