"""The options of `cinn.jit` and `cinn.compile`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.selection import Selection

TARGETS = ("cpu", "cuda", "cuda-sim", "c", "reference")

_CHOICES: dict[str, tuple[object, ...]] = {
    "target": TARGETS,
    "opt_level": (0, 1, 2, 3),
    "fast_math": (False, True),
    "grid_reduce": (False, True),
    "fallback": (False, True),
}


def _checked_budget(value: object) -> bool | float:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise CinnValueError(f"tune must be True, False or a positive number of seconds, not {value!r}")
    return float(value)


def _checked_names(option: str, value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None if option == "allow" else ()
    if not isinstance(value, list | tuple | set | frozenset) or not all(isinstance(n, str) for n in value):
        raise CinnTypeError(f"{option} must be a list of the names of ops, not {value!r}")
    return tuple(sorted(set(value)))


def _checked_passes(passes: object) -> tuple[Any, ...]:
    # It imports xDSL, which a program from the cache never needs.
    from cinn_xdsl.passes.registry import checked_passes

    return checked_passes(passes)


_CHECKS: dict[str, Callable[[Any], object]] = {
    "tune": _checked_budget,
    "passes": _checked_passes,
    "allow": partial(_checked_names, "allow"),
    "deny": partial(_checked_names, "deny"),
}


@dataclass(frozen=True)
class CompileOptions:
    """`None` leaves an option as the module has it."""

    target: str = "cpu"
    opt_level: int | None = None
    fast_math: bool | None = None
    grid_reduce: bool | None = None
    tune: bool | float = False
    """True for the usual time budget, or else the seconds that the search may take."""
    passes: tuple[Any, ...] = ()
    fallback: bool = False
    """Whether a model file's nodes that cannot be compiled run in its framework."""
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()

    @property
    def selection(self) -> Selection:
        return Selection(self.allow, self.deny)

    def after_import(self) -> CompileOptions:
        """Without the names of a framework's ops, which the importer has dealt with."""
        lists = self.selection.of_hlir()
        return replace(self, allow=lists.allow, deny=lists.deny)

    @property
    def is_for_gpu(self) -> bool:
        return self.target in ("cuda", "cuda-sim")

    @staticmethod
    def of(**options: Any) -> CompileOptions:
        checked: dict[str, Any] = {}
        for name, value in options.items():
            if name in _CHECKS:
                checked[name] = _CHECKS[name](value)
                continue
            if name not in _CHOICES:
                known = ", ".join(field.name for field in fields(CompileOptions))
                raise CinnTypeError(f"there is no option `{name}`", hint=f"the options are {known}")
            choices = _CHOICES[name]
            if value not in choices:
                raise CinnValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
            # The listed choice is a plain Python value, where the given one may be NumPy's.
            checked[name] = choices[choices.index(value)]
        return CompileOptions(**checked)
