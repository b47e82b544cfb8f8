"""What a traced function sees in the place of SciPy's functions and distributions.

They are dispatched as NumPy's are. SciPy's other objects are traced as the user's own.
"""

from __future__ import annotations

import inspect
import sys
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from cinn_xdsl.base.numpy_calls import DATA, is_distribution
from cinn_xdsl.frontends.tracer.changing import changing
from cinn_xdsl.frontends.tracer.dispatch import call
from cinn_xdsl.frontends.tracer.library_names import public_name

_SEEDS = {"rng", "seed", "random_state"}


def scipy_view(value: Any) -> Any | None:
    """`None` if it is neither."""
    if "scipy" not in sys.modules or not callable(value) or isinstance(value, type | np.ufunc):
        return None
    if is_distribution(value) or value is getattr(
        sys.modules.get("scipy.stats"), "multivariate_normal", None
    ):
        return _Distribution(value)
    if not str(getattr(value, "__module__", "")).startswith("scipy.") or (name := public_name(value)) is None:
        return None
    if name.endswith(".rvs") or (name not in DATA and _SEEDS & _parameters(value)):
        return changing(name)
    return update_wrapper(partial(call, value), value)


def _parameters(function: Any) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:
        return set()


class _Distribution:
    def __init__(self, real: Any) -> None:
        self._real = real

    def __call__(self, *args: Any, **kwargs: Any) -> _Frozen:
        return _Frozen(self, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)
        return scipy_view(value) or value


class _Frozen:
    """A distribution with its parameters, which follow a method's own arguments."""

    def __init__(self, distribution: _Distribution, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = distribution, args, kwargs

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.dist, name)
        return (
            (lambda *args, **kwargs: method(*args, *self.args, **kwargs, **self.kwds))
            if callable(method)
            else method
        )
