"""Guards on a function of the user's that a later call may replace by an equal one.

Each unpickled copy of a function has a code object and globals of its own, and unpickling a class replaces
its methods by such copies. One trace serves them all, since it reads the globals through the function.
"""

from __future__ import annotations

import sys
from typing import Any

from cinn_xdsl.base.recipe import Known, Recipe


def is_detached(names: dict[str, Any]) -> bool:
    """Whether they are globals, but not those of a module."""
    return getattr(sys.modules.get(names.get("__name__", "")), "__dict__", None) is not names


def guard_code(recipe: Recipe, function: Known, name: str) -> Known:
    """Guard the code and not the function, so that a new closure needs no new trace. Gives its globals."""
    code, names = recipe.constant(function.example.__code__), function.example.__globals__
    failure = f"`{name}` is another function"
    if is_detached(names):
        recipe.guard(failure, "{0}.__code__ is {1} or {0}.__code__ == {1}", function.source, code)
        return Known(recipe.derive("{}.__globals__", function.source), names)
    source = recipe.constant(names)
    recipe.guard(failure, "{0}.__code__ is {1} and {0}.__globals__ is {2}", function.source, code, source)
    return Known(source, names)
