"""The names under which NumPy and SciPy publish their functions. SciPy is never imported here."""

from __future__ import annotations

import sys
from itertools import takewhile
from typing import Any

import numpy as np

from cinn_xdsl.base.numpy_calls import UFUNC_MODULES, is_distribution


def public_name(function: Any) -> str | None:
    """Such as `numpy.linalg.inv`, `ndarray.sum`, `numpy.add.reduce` or `scipy.stats.norm.cdf`."""
    if not isinstance(name := getattr(function, "__name__", None), str):
        return None
    if getattr(function, "__objclass__", None) is np.ndarray:
        return f"ndarray.{name}"
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return (prefix := public_name(owner)) and f"{prefix}.{name}"
    if is_distribution(owner):
        return f"scipy.stats.{owner.name}.{name}"  # type: ignore[union-attr]
    if owner is not None and owner is getattr(sys.modules.get("scipy.stats"), "multivariate_normal", None):
        return f"scipy.stats.multivariate_normal.{name}"
    parts = (getattr(function, "__module__", None) or "").split(".")
    public = ".".join(takewhile(lambda part: not part.startswith("_"), parts))
    for module in UFUNC_MODULES if isinstance(function, np.ufunc) else [public]:
        is_published = getattr(sys.modules.get(module), name, None) is function and not name.startswith("_")
        if is_published and module.partition(".")[0] in ("numpy", "scipy"):
            return f"{module}.{name}"
    return None


def shown(name: str) -> str:
    """A public name, as people write it."""
    return f"np{name.removeprefix('numpy')}" if name.startswith("numpy.") else name


def name_of(function: Any) -> str:
    if (name := public_name(function)) is not None:
        return shown(name)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", repr(function))
    module = getattr(function, "__module__", None) or ""
    return shown(f"{module}.{name}") if module.startswith("numpy") else name
