"""Lets kernels write over the arrays that they replace.

    sched.kernel @k(%x, %v) -> (%y)             sched.kernel @k(%v, %old) -> (%y) updating [0]
      y[i] = x[i] + v[i]                ->        y[i] = y[i] + v[i]

Every call keeps its meaning. `convert-sched-to-loop` then gives an updated output the memory of its old
value, wherever nothing needs that any more.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.overwriting import failing_ops, homes_of, stores_to_delay
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.hlir.loops import blocks_within, ops_within
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.module import entry_function
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.dialects.titles import set_title, title_of


@dataclass(frozen=True)
class SchedReuseBuffers(ModulePass):
    """Read an old value before it is updated, and make a written-back or carried value update its old one."""

    name = "sched-reuse-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(isinstance(inner, FuncOp) for inner in op.ops):
            return
        kernels = _Kernels(op)
        for block in blocks_within(entry_function(op).body.block) if kernels.by_name else ():
            _reuse_in(block, kernels)
        kernels.erase_replaced()


def _reuse_in(block: Block, kernels: _Kernels) -> None:
    end, homes = block.last_op, homes_of(block)
    assert end is not None
    olds = {new: old for op in block.ops if isinstance(op, sched.CallOp) for new, old in kernels.olds(op)}
    if not olds and not homes:
        return
    # The value that a result is an update of, and so on back to one that a kernel makes whole.
    firsts: dict[SSAValue, SSAValue] = {}
    homeward: set[SSAValue] = set()
    for position, home in homes.items():
        chain = [end.operands[position]]
        while chain[-1] in olds:
            chain.append(olds[chain[-1]])
        homeward.update(chain if (first := chain[-1]) is home else ())
        if isinstance(first.owner, sched.CallOp) and first.type == home.type:
            firsts.setdefault(first, home)
    is_function = isinstance(block.parent_op(), FuncOp)
    failing = failing_ops(block, kernels.by_name) if homes and is_function else []
    _read_before_writing(block, olds | firsts, homeward, homes.values(), failing)

    positions: dict[Operation, int] = {op: position for position, op in enumerate(block.ops)}
    last_failure = max(map(positions.__getitem__, failing), default=-1)
    tenants = {home: home for home in homes.values()}
    """The value that has the memory of each home."""
    for call in (op for op in block.ops if isinstance(op, sched.CallOp)):
        for new in call.outputs:
            old = olds.get(new) or (tenants[firsts[new]] if new in firsts else None)
            if old is None or any(positions[use.operation] > positions[call] for use in old.uses):
                continue
            if (new in olds or positions[call] > last_failure) and kernels.update_in_place(call, new, old):
                tenants.update({home: new for home, tenant in tenants.items() if tenant is old})


def _read_before_writing(
    block: Block,
    olds: Mapping[SSAValue, SSAValue],
    homeward: Collection[SSAValue],
    homes: Collection[SSAValue],
    failing: list[Operation],
) -> None:
    """Delay each update until its old value has been read, as far as the readers do not need the update.

    Of two updates of one value, the one that is `homeward`, on the way from a home back to it, comes last.
    """
    *ops, end = block.ops
    positions: dict[object, int] = {op: position for position, op in enumerate(ops)}
    needs = {op: {v.owner for v in op.operands if v.owner in positions} for op in ops}
    prefers: dict[object, set[object]] = {op: set(needs[op]) for op in ops}
    keepers = {old: new for new, old in olds.items() if new in homeward}
    for new, old in olds.items():
        if keepers.get(old, new) is not new:
            continue
        earlier = {*(use.operation for use in old.uses), *(failing if old in homes else ())}
        prefers[new.owner] |= earlier - {new.owner, end}
    followers: dict[object, list[Operation]] = {op: [] for op in ops}
    for op in ops:
        for other in prefers[op]:
            followers[other].append(op)
    # An op that still has preferences comes only when no other can.
    ready = [(bool(prefers[op]), positions[op]) for op in ops if not needs[op]]
    heapq.heapify(ready)
    order: dict[Operation, None] = {}
    while ready:
        if (op := ops[heapq.heappop(ready)[1]]) not in order:
            order[op] = None
            for follower in followers[op]:
                prefers[follower].discard(op)
                needs[follower].discard(op)
                if not needs[follower]:
                    heapq.heappush(ready, (bool(prefers[follower]), positions[follower]))
    if list(order) != ops:
        block.add_ops(detached([*order, end]))


class _Kernels:
    """Changes the kernels of one call. Those that other calls share are copied first."""

    def __init__(self, module: ModuleOp) -> None:
        self.by_name = {op.label: op for op in module.ops if isinstance(op, sched.KernelOp)}
        self._names = Names(self.by_name)
        ops = ops_within(entry_function(module).body.block)
        self._calls = Counter(name for op in ops if isinstance(op, sched.CallOp) for name in op.callees)
        self._variants: dict[tuple[object, ...], list[str] | None] = {}

    def olds(self, call: sched.CallOp) -> list[tuple[SSAValue, SSAValue]]:
        """Each result that is an update, with its old value."""
        updates = self.by_name[call.callees[0]].updates
        return [(call.outputs[output], call.inputs[input]) for output, input in updates.items()]

    def update_in_place(self, call: sched.CallOp, new: OpResult, old: SSAValue) -> bool:
        """Make `new` start as `old`, and be read in its place, if that is safe."""
        updates = self.by_name[call.callees[0]].updates
        given = [at for at, value in enumerate(call.inputs) if value is old and at != updates.get(new.index)]
        if not given and new.index in updates:
            return True
        if old.type != new.type or any(at in updates.values() for at in given):
            return False
        key = *call.callees, new.index, *given
        if key not in self._variants:
            self._variants[key] = self._variant(call.callees, new.index, given)
        if (names := self._variants[key]) is None:
            return False
        if names != call.callees:
            set_title(call, title_of(call) or call.callees[0])
            self._calls.subtract(call.callees)
            self._calls.update(names)
            call.kernels = ArrayAttr(map(SymbolRefAttr, names))
        kept = [value for at, value in enumerate(call.inputs) if at not in given]
        call.operands = kept if new.index in updates else [*kept, old]
        return True

    def _variant(self, names: list[str], output: int, inputs: list[int]) -> list[str] | None:
        kernels = [self.by_name[name] for name in names]
        if any(stores_to_delay(k.args[at], k.outputs[output]) is None for k in kernels for at in inputs):
            return None
        # A variant may be found again by a later call, so it stays as it is too.
        if any(self._calls[name] > 1 or ".in_place" in name for name in names):
            kernels = [*map(self._copy, kernels)]
        for kernel in kernels:
            _overwrite(kernel, output, inputs)
        return [kernel.label for kernel in kernels]

    def _copy(self, kernel: sched.KernelOp) -> sched.KernelOp:
        copy = kernel.clone()
        copy.sym_name = StringAttr(self._names.fresh(f"{kernel.label.partition('.in_place')[0]}.in_place"))
        Rewriter.insert_op(copy, InsertPoint.after(kernel))
        self.by_name[copy.label] = copy
        return copy

    def erase_replaced(self) -> None:
        for name, count in self._calls.items():
            if not count:
                Rewriter.erase_op(self.by_name[name])


def _overwrite(kernel: sched.KernelOp, position: int, inputs: list[int]) -> None:
    output, read = kernel.outputs[position], [kernel.args[at] for at in inputs]
    for store in {store for input in read for store in stores_to_delay(input, output) or ()}:
        _delay(store)
    for store in (use.operation for use in output.uses if any(input.uses for input in read)):
        # Its cache line has just been loaded.
        if isinstance(store, sched.StoreOp):
            store.streaming = None
    for input in read:
        input.replace_all_uses_with(output)
        kernel.erase_input(input)
    if position not in kernel.updates:
        kernel.add_update(position, output.type)


def _delay(store: sched.StoreOp) -> None:
    """Keep the value in a register, and store it at the end of the loop's body."""
    block, kernel = store.block, loops.kernel_of(store)
    alloc = sched.AllocOp(loop.BufferType.of(loop.buffer_of(store.buffer).dtype, ()))
    alloc.result.name_hint = "new"
    load = sched.LoadOp(alloc.result, ())
    label = Names(each.label for each in loops.blocks_in(kernel)).fresh(block.label)
    late = sched.BlockOp(label, [load, sched.StoreOp(load.result, store.buffer, store.index.data)])
    early = sched.StoreOp(store.value, alloc.result, ())
    inherit_location([alloc, early, *late.walk()], store)
    Rewriter.insert_op(alloc, InsertPoint.before(block))
    loops.parent_of(block).body.block.add_op(late)
    Rewriter.replace_op(store, early)
