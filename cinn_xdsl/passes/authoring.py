"""What a user's pass is made from: a base class, and a decorator that makes one of a pattern."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl import passes
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError, Place
from cinn_xdsl.dialects.module import STAGES
from cinn_xdsl.frontends.blame import blamed, calling_line
from cinn_xdsl.passes import lookup
from cinn_xdsl.passes.patterns import apply_guarded, rule_of
from cinn_xdsl.passes.registry import pass_names
from cinn_xdsl.passes.running import no_such_stage

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


@dataclass(frozen=True)
class ModulePass(passes.ModulePass):
    """A pass over a whole module. Give it a `name`, a `stage` and `apply`.

    For options, decorate it with `@dataclass(frozen=True)` and give it fields.
    """

    stage: ClassVar[str] = "hlir"
    _place: ClassVar[Place | None] = None
    _matches: ClassVar[tuple[type[Operation], ...]] = ()
    """The ops that it is tried on, if it is one pattern."""

    def __init_subclass__(cls) -> None:
        cls._place = calling_line()
        # One with no name is a base for others.
        if "name" in vars(cls):
            _check_name(cls.name, cls._place)
            lookup.note_definition(cls)
        if cls.stage not in STAGES:
            raise no_such_stage(cls, cls.stage)

    @abstractmethod
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """Change the module `op` in place."""


def _check_name(name: object, place: Place | None) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise CinnValueError(
            f"a pass cannot be called {name!r}",
            place=place,
            hint="a name has letters, digits, `-` and `_`, and starts with a letter",
        )
    if name in pass_names():
        raise CinnValueError(
            f"the compiler has a pass called {name} already", place=place, hint="give yours another name"
        )


def rewrite_pass(
    name: str, stage: str = "hlir", *, recursively: bool = True
) -> Callable[[Any], type[ModulePass]]:
    """A decorator that makes a pass of a pattern: a function `(op, rewriter)`, or a `RewritePattern`.

    The annotation of `op`, a class or a union, says which ops it is tried on. With `recursively`, it is
    tried on what it makes too, until it changes nothing. Ops that it leaves unused are erased.
    """
    if callable(name):
        raise CinnTypeError(
            "rewrite_pass needs the name of the pass",
            place=calling_line(),
            hint='write @rewrite_pass("my-pass", stage="hlir")',
        )

    def decorate(pattern: Any) -> type[ModulePass]:
        try:
            rule = rule_of(pattern)
        except CinnError as error:
            raise blamed(error, f"cannot make the pass {name}", calling_line()) from None

        def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
            apply_guarded(op, [rule], recursively)

        # It takes the pattern's place in its module, which is where pickle looks for it.
        title = getattr(pattern, "__name__", type(pattern).__name__)
        origin = {"__module__": pattern.__module__, "__qualname__": getattr(pattern, "__qualname__", title)}
        members = {"name": name, "stage": stage, "apply": apply, "__doc__": pattern.__doc__, **origin}
        return type(title, (ModulePass,), {**members, "_matches": rule[0]})

    return decorate
