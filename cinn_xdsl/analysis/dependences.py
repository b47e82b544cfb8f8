"""A quick test of whether a loop's iterations may run in any order. `polyhedra` has the exact one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import product

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Call, Expr, total
from cinn_xdsl.dialects import sched


def conflict(
    loop: sched.ForOp, reductions_commute: bool, among: Collection[SSAValue] | None = None
) -> str | None:
    """A description of two iterations that may touch one element, of which at least one writes it."""
    accesses: dict[SSAValue, list[sched.AccessOp]] = defaultdict(list)
    for access in loops.accesses_in(loop):
        for buffer in access.buffers:
            if among is None or buffer in among:
                accesses[buffer].append(access)
    for buffer, found in accesses.items():
        write = next((access for access in found if not isinstance(access, sched.LoadOp)), None)
        if write is None or loops.lives_within(buffer, loop) or (loop.extent.const or 2) < 2:
            continue
        folds = all(isinstance(access, sched.ReduceOp) for access in found) and len(found) == 1
        uses_loop = any(loop.var in position.symbols for position in write.index.data) or loops.gathers(write)
        if (folds and reductions_commute and not uses_loop) or kept_apart(loop, found):
            continue
        element = loops.element_name(buffer, write.index.data)
        if not uses_loop:
            return f"iterations {loop.var}=0 and {loop.var}=1 both write {element}"
        return f"one iteration writes {element}, and another may use that element"
    return None


def conflict_beside(loop: sched.ForOp) -> str | None:
    """What would race if `loop` were parallel. Each task runs what is beside it, and the first stores."""
    parent, kernel = loop.parent_op(), loops.kernel_of(loop)
    assert parent is not None
    accesses = [access for access in loops.accesses_in(parent) if kernel.is_output(access.buffers[0])]
    inside = set(loops.accesses_in(loop))
    for write in (access for access in accesses if not isinstance(access, sched.LoadOp)):
        for other in accesses:
            reads, within = not isinstance(other, sched.StoreOp), (write in inside) + (other in inside)
            one_task = within == 2 or (within == 0 and not reads)
            if other.buffers[0] is write.buffers[0] and not one_task and not _never_meet(write, other):
                element = loops.element_name(write.buffers[0], write.index.data)
                return (
                    f"one task writes {element}, and another may use that element, "
                    "since every task runs the statements beside the loop"
                )
    return None


def _never_meet(first: sched.AccessOp, second: sched.AccessOp) -> bool:
    """Whether some coordinate of one access is always less than that of the other."""
    return any(
        (most := loops.ranges_at(low).upper(below)) is not None
        and loops.ranges_at(high).holds(above - most - 1)
        for low, high in ((first, second), (second, first))
        for below, above in zip(low.index.data, high.index.data)
    )


def kept_apart(loop: sched.ForOp, accesses: Sequence[sched.AccessOp]) -> bool:
    """Whether some coordinate tells, in the same way for every access, which iteration it is in."""
    for coordinates in zip(*((*access.index.data, loops.offset_of(access)) for access in accesses)):
        bases = {_base(loop, access, coordinate) for access, coordinate in zip(accesses, coordinates)}
        if len(bases) == 1 and None not in bases:
            return True
    if len(accesses) == 1 and _is_digit(loop, accesses[0]):
        return True
    index = accesses[0].index.data
    return all(access.index.data == index and _decides(loop, access) for access in accesses)


def _decides(loop: sched.ForOp, access: sched.AccessOp) -> bool:
    """Whether the element shows which iteration it is in, though the loop was fused and then split.

    A known number gives its digits, and a quotient and a remainder together give their dividend.
    """
    varying = {inner.var for inner in loops.loops_around(access, loop.parent_op())}
    if loops.gathers(access) or not any(position.calls() for position in access.index.data):
        return False
    ranges, known = loops.ranges_at(access), set[str]()

    def unknown_in(value: Expr) -> set[str]:
        return {a for atoms, _ in value.terms for a in atoms if Expr.of(a).symbols & varying} - known

    def leading_digit(value: Expr) -> str | None:
        atoms = unknown_in(value)
        number = Expr({monomial: size for monomial, size in value.terms if atoms.intersection(monomial)})
        for atom, signed in product(sorted(atoms), (number, -number)):
            parts = signed.linear_in(atom)
            if parts and not parts[0].symbols & varying and ranges.contains(parts[1], parts[0]):
                return atom
        return None

    while loop.var not in known:
        remainders = (atom.args for atom in sorted(known) if isinstance(atom, Call) and atom.kind == "mod")
        dividends = [a for a, b in remainders if not b.symbols & varying and not unknown_in(a // b)]
        if not (digits := set(filter(None, map(leading_digit, (*access.index.data, *dividends))))):
            return False
        known |= digits
    return True


def _is_digit(loop: sched.ForOp, access: sched.AccessOp) -> bool:
    """Whether the offset is a number whose digits are the variables of `loop` and the loops within it."""
    offset, ranges = loops.offset_of(access), loops.ranges_at(access)
    nest = [inner for inner in loops.loops_around(access, loop.parent_op()) if inner.var in offset.symbols]
    strides = {inner: stride for inner in nest if (stride := offset.stride(inner.var)) is not None}
    varying = {inner.var for inner in nest}
    if loop not in strides or len(strides) < len(nest) or loops.gathers(access):
        return False
    if any(stride.symbols & varying for stride in strides.values()):
        return False
    while loop in strides:
        number = total(stride * inner.var for inner, stride in strides.items())
        leading = (top for top, step in strides.items() if ranges.contains(number - step * top.var, step))
        if (top := next(leading, None)) is None:
            return False
        del strides[top]
    return True


def _base(loop: sched.ForOp, access: sched.AccessOp, coordinate: Expr) -> Expr | None:
    """The low end of a window, one step of `loop` wide, within which the inner loops keep `coordinate`."""
    inner = {around.var for around in loops.loops_around(access, loop)}
    stride = coordinate.stride(loop.var)
    if (
        stride is None
        or stride == 0
        or stride.symbols & inner
        or coordinate.symbols & loops.gathered_symbols(access.block)
    ):
        return None
    base = coordinate.substitute(dict.fromkeys(inner, 0))
    if base == coordinate and stride.const:
        return base
    ranges = loops.ranges_at(access)
    step = stride if ranges.holds(stride) else -stride
    if ranges.contains(coordinate - base, step):
        return base
    return base - step + 1 if ranges.contains(base - coordinate, step) else None
