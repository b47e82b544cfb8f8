"""How a call reaches each value that the function reads, and the guards that notice when one changes."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from keyword import iskeyword
from typing import Any, NamedTuple
from unicodedata import is_normalized

from cinn_xdsl.base.recipe import Known, Recipe


class Role(Enum):
    ARGUMENT = auto()
    """Arrays and numbers are inputs."""
    CAPTURED = auto()
    """Arrays are hidden inputs, and numbers are constants."""
    STATIC = auto()
    """Arrays and numbers are constants."""


class Path(NamedTuple):
    """How a value is reached: in the recipe, and in the user's words."""

    source: str
    name: str
    role: Role = Role.CAPTURED
    guarded: bool = True
    """False where the value cannot be replaced by another."""


class Paths:
    """Each method adds a step to the recipe."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def step(self, path: Path, template: str, name: str, *keys: object) -> Path:
        source = self._recipe.derive(template, path.source, *map(self._recipe.constant, keys))
        return Path(source, name, path.role)

    def apply(self, function: Callable[[Any], Any], path: Path) -> Path:
        return self.step(path, "{1}({0})", path.name, function)

    def attribute(self, path: Path, attribute: str, name: str) -> Path:
        # Python's parser normalises names.
        if attribute.isidentifier() and not iskeyword(attribute) and is_normalized("NFKC", attribute):
            return self.step(path, "{}." + attribute, name)
        return self.step(path, "getattr({}, {})", name, attribute)

    def guard_type(self, value: object, path: Path) -> None:
        if path.guarded:
            self._recipe.guard_type(Known(path.source, value), f"`{path.name}`")

    def fixed(self, value: Any, path: Path) -> Any:
        """The value itself, which a guard keeps as it is."""
        if path.guarded:
            self._recipe.guard_value(Known(path.source, value), f"`{path.name}`")
        return value
