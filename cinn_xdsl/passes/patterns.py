"""Applies a user's patterns, and catches the mistakes that ours are tested not to make."""

from __future__ import annotations

import inspect
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from types import FrameType, FunctionType, UnionType
from typing import Any, Union, get_args, get_origin

from xdsl.dialects import arith, math
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError, Place, place_of_definition
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.passes.base import Pattern, Rewriter, Rule, apply_rules

_FORM = "write it as in `def pattern(op: hlir.NegOp, rewriter: Rewriter)`, with a class of op or a union"

# An annotation may use these even where they are imported only for a type checker.
_USUAL_NAMES = {"hlir": hlir, "sched": sched, "loop": loop, "arith": arith, "math": math}

# Patterns that go beyond these never stop: the rewrites in all, and those of one op that stays in place.
_SPARE_REWRITES, _REWRITES_PER_OP, _SPARE_REPEATS = 4000, 50, 100


class RewritePattern(ABC):
    """A pattern with state or options. The annotation of `op` says which ops it is tried on."""

    @abstractmethod
    def match_and_rewrite(self, op: Any, rewriter: Rewriter, /) -> None: ...


def apply_patterns(
    root: Operation, patterns: Sequence[Pattern | RewritePattern], *, recursively: bool = True
) -> bool:
    """Rewrite the ops within `root`, erase those that are left unused, and say whether anything changed.

    The first pattern that acts on an op wins. With `recursively`, this goes on until none acts.
    """
    return apply_guarded(root, [rule_of(pattern) for pattern in patterns], recursively)


def apply_guarded(root: Operation, rules: Sequence[Rule], recursively: bool) -> bool:
    guard = _Guard(sum(1 for _ in root.walk()))
    guarded = [(kind, partial(guard.run, pattern)) for kind, pattern in rules]
    changed = apply_rules(root, guarded, recursively=recursively, erase_dead=True)
    if changed and not recursively:
        apply_rules(root, [], recursively=True, erase_dead=True)
    return changed


def rule_of(pattern: Any) -> Rule:
    """A function, or a pattern's `match_and_rewrite`, with the ops that its annotation names."""
    if isinstance(pattern, type) and hasattr(pattern, "match_and_rewrite"):
        pattern = pattern()
    function = getattr(pattern, "match_and_rewrite", pattern)
    if not callable(function) or isinstance(function, type):
        raise CinnTypeError(f"a pattern is a function or a RewritePattern, not {pattern!r}", hint=_FORM)
    signature = inspect.signature(function)
    try:
        first = next(iter(signature.bind(None, None).arguments))
    except TypeError:
        raise _malformed(function, "must take two arguments, the op and the rewriter") from None
    if (annotation := signature.parameters[first].annotation) is inspect.Parameter.empty:
        raise _malformed(function, f"has no annotation on `{first}`, to say which ops it matches")
    try:
        kinds = _classes(annotation, _underlying(function))
    except Exception as error:
        raise _malformed(function, f"has the annotation `{annotation}`, but {error}") from None
    return kinds, function


def _classes(annotation: Any, function: FunctionType | None) -> tuple[type[Operation], ...]:
    if isinstance(text := getattr(annotation, "__forward_arg__", annotation), str):
        return _classes(eval(text, _names_at(function)), function)
    if get_origin(annotation) in (Union, UnionType):
        return tuple(kind for member in get_args(annotation) for kind in _classes(member, function))
    if not isinstance(annotation, type) or not issubclass(annotation, Operation):
        raise TypeError(f"{getattr(annotation, '__name__', annotation)} is not a class of op")
    return (annotation,)


def _names_at(function: FunctionType | None) -> dict[str, Any]:
    """The names where `function` was defined. Python keeps no local that only an annotation uses."""
    if function is None:
        return dict(_USUAL_NAMES)
    names = _USUAL_NAMES | function.__globals__
    frame: FrameType | None = sys._getframe()
    enclosing = []
    while frame is not None:
        is_outside = function.__code__.co_qualname.startswith(f"{frame.f_code.co_qualname}.")
        if is_outside and frame.f_globals is function.__globals__:
            enclosing.append(frame)
        frame = frame.f_back
    for frame in reversed(enclosing):
        names.update(frame.f_locals)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):
            names[name] = cell.cell_contents
    return names


def _underlying(pattern: Any) -> FunctionType | None:
    """The function with the code of a method, a partial or a decorated function."""
    while isinstance(pattern, partial):
        pattern = pattern.func
    found = inspect.unwrap(getattr(pattern, "__func__", pattern))
    return found if isinstance(found, FunctionType) else None


def _about(pattern: Any) -> tuple[str, Place | None]:
    """What to call a pattern, and the line of its `def`."""
    if (function := _underlying(pattern)) is None:
        return f"the pattern {pattern!r}", None
    name = function.__qualname__.rpartition("<locals>.")[2]
    return f"the pattern `{name}`", place_of_definition(function)


def _malformed(pattern: Any, problem: str, hint: str = _FORM) -> CinnError:
    name, place = _about(pattern)
    return CinnTypeError(f"{name} {problem}", place=place, hint=hint)


class _Guard:
    """Runs patterns on a module of `size` ops, and stops them where they would go on for ever."""

    def __init__(self, size: int) -> None:
        self._left = _SPARE_REWRITES + _REWRITES_PER_OP * size
        self._most_repeats = _SPARE_REPEATS + size
        self._repeats: Counter[Operation] = Counter()

    def run(self, pattern: Any, op: Operation, rewriter: Rewriter) -> None:
        try:
            result = pattern(op, rewriter)
            if isinstance(result, SSAValue | Operation) and op.parent is not None:
                hint = "returning changes nothing: call rewriter.replace_with(value) or rewriter.replace"
                raise _malformed(pattern, "returns a replacement", hint)
            if rewriter.has_done_action:
                self._count(pattern, op)
        except Exception as error:
            place = place_of(op)
            error.add_note(f"it was matching {op.name}" + (f", from {place}" if place else ""))
            raise

    def _count(self, pattern: Any, op: Operation) -> None:
        self._left -= 1
        self._repeats[op] += 1
        if self._repeats[op] > self._most_repeats:
            hint = "it makes or changes ops, but the matched one stays: build nothing until the match is sure"
        elif self._left < 0:
            hint = "what it makes matches again: test for that, or give recursively=False to see each op once"
        else:
            return
        name, place = _about(pattern)
        raise CinnValueError(f"{name} never stops rewriting", place=place, hint=hint)
