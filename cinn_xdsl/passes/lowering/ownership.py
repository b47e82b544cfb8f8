"""Finds the temporaries of which each GPU thread only ever uses a part of its own."""

from __future__ import annotations

from dataclasses import dataclass

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr, flatten, product
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.passes.lowering.threads import Axis, Threads


@dataclass(frozen=True)
class View:
    """A shape for a temporary, and the index of each of its accesses."""

    shape: tuple[Expr, ...]
    indices: dict[sched.AccessOp, tuple[Expr, ...]]

    @staticmethod
    def of(alloc: sched.AllocOp) -> View:
        """Each extent is a constant if the kernel's bucket bounds it."""
        ranges = loops.assumptions(alloc)
        shape = tuple(
            extent if (most := ranges.upper(extent)) is None else Expr.of(max(most, 0))
            for extent in loop.buffer_of(alloc.result).shape
        )
        users = (use.operation for use in alloc.result.uses)
        return View(shape, {user: user.index.data for user in users if isinstance(user, sched.AccessOp)})

    @property
    def size(self) -> Expr:
        return product(self.shape)

    def offset(self, access: sched.AccessOp) -> Expr:
        return flatten(self.indices[access], self.shape)

    def flattened(self) -> View:
        offsets = {
            access: (loops.ranges_at(access).simplify(self.offset(access)),) for access in self.indices
        }
        return View((self.size,), dict(offsets))


def own_part(alloc: sched.AllocOp, threads: Threads) -> View | None:
    """What one thread needs of a temporary, unless it needs an element that another thread writes."""
    view: View | None = View.of(alloc)
    for axis in reversed(threads.unbound_at(alloc)):
        if view is not None and not _is_replicated(view, axis, threads):
            view = _distributed(view, axis, threads) or _distributed(view.flattened(), axis, threads)
    return view


def _is_replicated(view: View, axis: Axis, threads: Threads) -> bool:
    """Whether the threads along the axis all write the same, and so can each have a copy."""
    return not any(
        axis in threads.bound_at(block) and axis not in threads.reduced_by(block)
        for access in view.indices
        if isinstance(block := access.parent_op(), sched.BlockOp) and access is block.write
    )


def _distributed(view: View, axis: Axis, threads: Threads) -> View | None:
    """The view without the digit of one coordinate that, in every access, is the number of the thread."""
    variables = {access: threads.bound_at(access).get(axis) for access in view.indices}
    for number, extent in enumerate(view.shape):
        strides, indices = set[Expr](), dict[sched.AccessOp, tuple[Expr, ...]]()
        for access, index in view.indices.items():
            bound = variables[access]
            if (
                bound is None
                or (stride := index[number].stride(bound.var)) is None
                or (stride.const or 0) < 1
            ):
                break
            high, low = (index[number] - stride * bound.var).split_multiples(stride * axis.size)
            if not loops.ranges_at(access).contains(low, stride):
                break
            strides.add(stride)
            indices[access] = (*index[:number], high * stride + low, *index[number + 1 :])
        else:
            if len(strides) == 1:
                kept = extent.ceil_div((stride := strides.pop()) * axis.size) * stride
                return View((*view.shape[:number], kept, *view.shape[number + 1 :]), indices)
    return None
