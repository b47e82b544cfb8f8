"""What passes share: typed rewrite patterns, and a rewriter that keeps source locations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeAlias

from xdsl.builder import InsertOpInvT
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.rewriter import InsertPoint
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from cinn_xdsl.base import memos
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.dialects.locations import inherit_location

if TYPE_CHECKING:
    from cinn_xdsl.base.dtypes import DType
    from cinn_xdsl.passes.promoting import Builder


class Rewriter(PatternRewriter):
    """xDSL's rewriter, except that a new op without a location takes that of the matched op."""

    def __init__(self, matched: Operation) -> None:
        super().__init__(matched)
        self.matched = matched

    def insert(self, op: InsertOpInvT, insertion_point: InsertPoint | None = None) -> InsertOpInvT:
        for new in (op,) if isinstance(op, Operation) else op:
            inherit_location(new.walk(), self.matched)
        return super().insert(op, insertion_point)

    def value(self, op: Operation) -> SSAValue:
        """Insert `op` before the matched op, and give its one result."""
        return self.insert(op).results[0]

    def replace(
        self,
        op: Operation,
        new_ops: Operation | Sequence[Operation],
        new_results: Sequence[SSAValue | None] | None = None,
        safe_erase: bool = True,
    ) -> None:
        if isinstance(new_ops, SSAValue) or any(isinstance(new, Operation) for new in new_results or ()):
            raise CinnTypeError(
                "replace takes the new ops, and then the values that stand for the results",
                hint="write rewriter.replace(op, new_op), or rewriter.replace_with(value)",
            )
        for new in new_results or ():
            if new is not None and not isinstance(new, SSAValue):
                hint = "make one with rewriter.builder.constant, or in a kernel with rewriter.scalar"
                raise CinnTypeError(f"a result must be replaced by a value, not by {new!r}", hint=hint)
        super().replace(op, new_ops, new_results, safe_erase)

    def replace_with(self, value: SSAValue) -> None:
        """Use `value` wherever the matched op's one result was used, and erase that op."""
        self.replace(self.matched, [], [value])

    @cached_property
    def builder(self) -> Builder:
        """Makes hlir ops before the matched op. They broadcast and promote as NumPy's do."""
        from cinn_xdsl.passes.promoting import builder_for

        return builder_for(self)

    def scalar(self, function: str, *operands: SSAValue | float, dtype: DType | None = None) -> SSAValue:
        """In a kernel, NumPy's `function` of scalars, vectors and numbers. Integers need their `dtype`."""
        from cinn_xdsl.passes.promoting import apply_scalar

        return apply_scalar(self, function, operands, dtype)


Pattern: TypeAlias = Callable[[Any, Rewriter], None]
"""A function `(op, rewriter)`. The annotation of `op`, a class or a union, says which ops it is tried on."""

Rule: TypeAlias = tuple[Any, Pattern]
"""What `isinstance` takes to pick the ops, and the pattern for them."""


def apply_patterns(
    root: Operation, patterns: Sequence[Pattern], *, recursively: bool = True, erase_dead: bool = True
) -> bool:
    """Rewrite the ops within `root`, and say whether anything changed.

    The first pattern that acts on an op wins. With `recursively`, this goes on until none acts.
    """
    rules = [(_matched_type(pattern), pattern) for pattern in patterns]
    return apply_rules(root, rules, recursively=recursively, erase_dead=erase_dead)


def apply_rules(root: Operation, rules: Sequence[Rule], *, recursively: bool, erase_dead: bool) -> bool:
    walker = _Walker(_FirstMatch(rules, erase_dead), apply_recursively=recursively)
    return any([walker.rewrite_region(region) for region in root.regions])  # noqa: C419


@memos.while_alive
def _matched_type(pattern: Pattern) -> Any:
    return next(iter(signature(pattern, eval_str=True).parameters.values())).annotation


class _FirstMatch(RewritePattern):
    def __init__(self, rules: Sequence[Rule], erase_dead: bool) -> None:
        self.rules = rules
        self.erase_dead = erase_dead
        self.by_class: dict[type[Operation], list[Pattern]] = {}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        assert isinstance(rewriter, Rewriter)
        if self.erase_dead and is_trivially_dead(op):
            rewriter.erase(op)
            return
        if type(op) not in self.by_class:
            self.by_class[type(op)] = [pattern for kind, pattern in self.rules if isinstance(op, kind)]
        for pattern in self.by_class[type(op)]:
            pattern(op, rewriter)
            if rewriter.has_done_action:
                return


class _Walker(PatternRewriteWalker):
    """xDSL's walker makes its own rewriter, and prints the whole module into any error from a pattern."""

    def _process_worklist(self, listener: PatternRewriterListener) -> bool:
        changed = False
        while self._worklist:
            rewriter = Rewriter(self._worklist.pop())
            rewriter.extend_from_listener(listener)
            self.pattern.match_and_rewrite(rewriter.matched, rewriter)
            changed |= rewriter.has_done_action
        return changed
