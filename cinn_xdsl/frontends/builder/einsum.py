"""Einstein summation, as matrix products of two operands at a time."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from xdsl.ir import SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ONE, Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import describe, replaced
from cinn_xdsl.frontends.builder.contractions import ContractionBuilder
from cinn_xdsl.frontends.builder.core import dtype_of, shape_of
from cinn_xdsl.frontends.builder.subscripts import Labels, parse_subscripts


class _Term(NamedTuple):
    value: SSAValue
    labels: Labels


class EinsumBuilder(ContractionBuilder):
    def einsum(self, subscripts: str, *values: SSAValue) -> SSAValue:
        """NumPy's `einsum` of values of one dtype."""
        labels, output = parse_subscripts(subscripts, [len(shape_of(value)) for value in values])
        if len(dtypes := dict.fromkeys(map(dtype_of, values))) > 1:
            raise CinnTypeError(
                f"the operands of an einsum have one dtype, not {', '.join(map(str, dtypes))}"
            )
        terms = [self._diagonals(_Term(*term), subscripts) for term in zip(values, labels)]
        extents = self._label_extents(terms, subscripts)
        terms = [self._without_stretching(term, extents) for term in terms]
        (dtype,), shared = dtypes, set(extents).intersection(*(term.labels for term in terms))
        early = [extents[label] for label in extents if label not in output and label not in shared]
        if dtype.kind != "f" or (len(terms) < 3 and product(early) == ONE):
            return self._in_pairs(terms, output, extents)
        # One step feeds another, and what passes between them may not fit a narrow float.
        wide = [_Term(self.cast(term.value, dtype.accumulator), term.labels) for term in terms]
        result = self._in_pairs(wide, output, extents)
        if not self.ranges.holds(product(early) - 1):
            # A sum of nothing is 0, even if a later step multiplies it by NaN or an infinity.
            result = self.select(self.apply(hlir.GreaterOp, self.extent(product(early)), 0), result, 0)
        return self.cast(result, dtype)

    def _in_pairs(self, terms: Sequence[_Term], output: Labels, extents: Mapping[str, Expr]) -> SSAValue:
        terms = [self._summed(term, _needed(output, terms, [at])) for at, term in enumerate(terms)]
        while len(terms) > 1:
            pair = min(combinations(range(len(terms)), 2), key=lambda p: _cost(p, terms, output, extents))
            joined = self._contract(terms[pair[0]], terms[pair[1]], _needed(output, terms, pair), extents)
            terms = [term for at, term in enumerate(terms) if at not in pair] + [joined]
        return self._arranged(terms[0], [[label] for label in output], extents)

    def _diagonals(self, term: _Term, subscripts: str) -> _Term:
        """The elements at which the axes of each label have one position."""
        value, labels = term
        for second in reversed(range(len(labels))):
            if (first := labels.index(labels[second])) < second:
                shape = shape_of(value)
                message = (
                    f"in the einsum {subscripts!r}, the axes {labels[first]} of an operand of shape "
                    f"{describe(shape_of(term.value))} must have one extent"
                )
                self.agree(shape[first], shape[second], message)
                picks = self.reshape(
                    self.iota(shape[first]), replaced((ONE,) * len(shape), first, shape[first])
                )
                value = self.squeeze(self.take_along_axis(value, picks, second), second)
        return _Term(value, tuple(dict.fromkeys(labels)))

    def _label_extents(self, terms: Sequence[_Term], subscripts: str) -> dict[str, Expr]:
        extents: dict[str, Expr] = {}
        for value, labels in terms:
            for label, extent in zip(labels, shape_of(value)):
                try:
                    (extents[label],) = self.broadcast_shapes((extents.get(label, ONE),), (extent,))
                except CinnValueError as error:
                    raise CinnValueError(
                        f"in the einsum {subscripts!r}, an axis {label.rstrip('0123456789')} "
                        f"has the extent {extents[label]} in one operand and {extent} in another",
                        hint=error.hint,
                    ) from None
        return extents

    def _without_stretching(self, term: _Term, extents: Mapping[str, Expr]) -> _Term:
        """An operand does not depend on a label whose axis has an extent of 1, so it drops it."""
        units = [axis for axis, extent in enumerate(shape_of(term.value)) if extent == ONE]
        labels = tuple(label for axis, label in enumerate(term.labels) if axis not in units)
        shape = [extents[label] for label in labels]
        return _Term(self.broadcast(self.squeeze(term.value, units), shape), labels)

    def _summed(self, term: _Term, needed: Collection[str]) -> _Term:
        axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
        total = self.reduce(
            hlir.AnyOp if dtype_of(term.value) is DType.bool else hlir.SumOp, term.value, axes
        )
        return _Term(total, tuple(label for label in term.labels if label in needed))

    def _arranged(
        self, term: _Term, groups: Sequence[Sequence[str]], extents: Mapping[str, Expr]
    ) -> SSAValue:
        """A view with one axis for each group of labels. One that the term lacks has an extent of 1."""
        present = [[label for label in group if label in term.labels] for group in groups]
        value = self.transpose(term.value, [term.labels.index(label) for group in present for label in group])
        return self.reshape(value, [product(extents[label] for label in group) for group in present])

    def _contract(self, a: _Term, b: _Term, needed: Sequence[str], extents: Mapping[str, Expr]) -> _Term:
        """The product of two terms, summed over the labels that are not `needed`."""
        kept = [label for label in needed if label in a.labels + b.labels]
        inner = [label for label in a.labels if label not in needed]
        batch = [label for label in kept if label in a.labels and label in b.labels]
        if not inner or batch == kept:
            return self._multiply(a, b, (*kept, *inner), kept, extents)
        # With the operands in the order of the result's labels, the result seldom needs a transpose.
        if next(label for label in kept if label not in batch) in b.labels:
            a, b = b, a
        rows, columns = ([label for label in t.labels if label not in batch + inner] for t in (a, b))
        stacked = [[label] for label in batch]
        result = self.matmul(
            self._arranged(a, [*stacked, rows, inner], extents),
            self._arranged(b, [*stacked, inner, columns], extents),
        )
        labels = (*batch, *rows, *columns)
        return _Term(self.reshape(result, [extents[label] for label in labels]), labels)

    def _multiply(
        self, a: _Term, b: _Term, labels: Labels, kept: Collection[str], extents: Mapping[str, Expr]
    ) -> _Term:
        """A product that uses no element twice, or sums nothing, is elementwise ops, which fuse."""
        dtype, groups = dtype_of(a.value), [[label] for label in labels]
        factors = (self.cast(self._arranged(term, groups, extents), dtype.accumulator) for term in (a, b))
        products = self.apply(hlir.AndOp if dtype is DType.bool else hlir.MulOp, *factors)
        total = self._summed(_Term(products, labels), kept)
        return _Term(self.cast(total.value, dtype), total.labels)


def _needed(output: Labels, terms: Sequence[_Term], joined: Collection[int]) -> Labels:
    """The labels that must outlast the terms at `joined`, in the order of the result."""
    others = (label for at, term in enumerate(terms) if at not in joined for label in term.labels)
    return tuple(dict.fromkeys((*output, *others)))


def _cost(
    pair: tuple[int, int], terms: Sequence[_Term], output: Labels, extents: Mapping[str, Expr]
) -> tuple[bool, int, int]:
    """Outer products go last. Of the others, first the one that frees most memory, then the least work."""

    def size(labels: Collection[str]) -> int:
        return estimate(product(extents[label] for label in labels))

    a, b = (set(terms[at].labels) for at in pair)
    result = (a | b).intersection(_needed(output, terms, pair))
    return a.isdisjoint(b), size(result) - size(a) - size(b), size(a | b)
