"""Loops seen by their positions, as a user and isl see them, where the IR counts each from 0.

The count of a skewed loop is its position less a `max`. Put that way, the indices are affine again.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Call, Expr, apply, choices_of, minimum
from cinn_xdsl.dialects import sched


class Positions:
    def __init__(self, nest: Iterable[sched.ForOp], names: Mapping[str, str] | None = None) -> None:
        """`nest` has each loop after those around it. `names` renames variables, and other symbols too."""
        self._counts = {name: Expr.of(other) for name, other in (names or {}).items()}
        self.bounds: dict[sched.ForOp, tuple[Expr, Expr]] = {}
        """The start and the stop of each loop."""
        self.domain: list[Expr] = []
        known = Ranges()
        for loop in nest:
            start, position = self.of(loop.origin), self._counts.get(loop.var, Expr.of(loop.var))
            self.bounds[loop] = start, (stop := _stop(start, self.of(loop.extent), known))
            known = known.within(str(position), start, stop - 1)
            self._counts[loop.var] = position - start
            self.domain += [position - start, stop - 1 - position]

    def of(self, value: Expr) -> Expr:
        return _refolded(value.substitute(self._counts))


def stop_of(loop: sched.ForOp) -> Expr:
    """The position after the last, over the counts of the loops around."""
    return _stop(loop.origin, loop.extent, loops.ranges_at(loop))


def _stop(origin: Expr, extent: Expr, known: Ranges) -> Expr:
    """An extent is kept as the least gap between some ends and some starts. This finds the ends again."""
    if len(starts := choices_of(origin, "max")) == 1:
        return minimum(origin + extent)
    gaps = choices_of(extent, "min")
    candidates = dict.fromkeys(gap + start for gap in gaps for start in starts)
    ends = [end for end in candidates if all(known.holds(end - start - extent) for start in starts)]
    is_exact = {end - start for end in ends for start in starts}.issuperset(gaps)
    return known.simplify(minimum(*ends)) if is_exact else origin + extent


def _refolded(value: Expr) -> Expr:
    """`max(0, p + a - max(a, b), p + b - max(a, b))` is `max(0, p)`. `Expr` flattens nested maxima."""

    def refold(atom: str) -> Expr | None:
        if not isinstance(atom, Call):
            return None
        args = list(map(_refolded, atom.args))
        for arg in list(args):
            for inner in (call for call in arg.calls() if call.kind == atom.kind in ("min", "max")):
                weight = -dict(arg.terms).get((inner,), 0)
                gaps = [(each - inner) * weight for each in choices_of(Expr.of(inner), inner.kind)]
                for whole in (arg - gap for gap in gaps if weight > 0):
                    if all(whole + gap in args for gap in gaps):
                        args = [whole, *(other for other in args if other - whole not in gaps)]
        return apply(atom.kind, args)

    return value.map_atoms(refold) if value.calls() else value
