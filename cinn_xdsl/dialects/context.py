"""The dialects that our IR may hold, each imported only when a text uses it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.ir import Dialect


def _load(package: str, name: str) -> Dialect:
    dialect: Dialect = getattr(import_module(f"{package}.{name}"), name.title())
    return dialect


OWN_DIALECTS: dict[str, Callable[[], Dialect]] = {
    name: partial(_load, "cinn_xdsl.dialects", name) for name in ("hlir", "sched", "loop")
}
_UPSTREAM_DIALECTS: dict[str, Callable[[], Dialect]] = {
    name: partial(_load, "xdsl.dialects", name) for name in ("builtin", "func", "arith", "math")
}


def new_context() -> Context:
    context = Context()
    for name, load in {**OWN_DIALECTS, **_UPSTREAM_DIALECTS}.items():
        context.register_dialect(name, load)
    return context
