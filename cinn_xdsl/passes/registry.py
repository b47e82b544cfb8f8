"""Finds our passes by name, and imports each only when it is used.

The pass `hlir-fuse` is the class `HlirFuse` in `hlir_fuse.py`, so adding a file is all it takes to add one.
`lookup.py` finds those of users.
"""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from xdsl.passes import ModulePass

from cinn_xdsl import passes

_PREFIXES = ("hlir_", "sched_", "loop_", "convert_")

_OURS_ELSEWHERE = {
    "cinn-cpu": ("cinn_xdsl.passes.pipelines", "CinnCpu"),
    "cinn-cuda": ("cinn_xdsl.passes.pipelines", "CinnCuda"),
}
_UPSTREAM = {
    "cse": ("xdsl.transforms.common_subexpression_elimination", "CommonSubexpressionElimination"),
    "dce": ("xdsl.transforms.dead_code_elimination", "DeadCodeElimination"),
}


def own_pass_names() -> list[str]:
    files = (module.name for module in pkgutil.iter_modules(passes.__path__))
    return [*_OURS_ELSEWHERE, *(file.replace("_", "-") for file in files if file.startswith(_PREFIXES))]


def pass_names() -> list[str]:
    return [*own_pass_names(), *_UPSTREAM]


def checked_passes(passes: Any) -> tuple[Any, ...]:
    """The value of the option `passes`."""
    if isinstance(passes, list | tuple) and not passes:
        return ()
    from cinn_xdsl.passes.lookup import resolved

    return resolved(passes)


@cache
def load_pass(name: str) -> type[ModulePass]:
    by_convention = f"{passes.__name__}.{name.replace('-', '_')}", name.title().replace("-", "")
    module, attribute = (_OURS_ELSEWHERE | _UPSTREAM).get(name, by_convention)
    found: type[ModulePass] = getattr(import_module(module), attribute)
    return found
