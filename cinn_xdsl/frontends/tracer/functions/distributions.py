"""The distributions of `scipy.stats`. SciPy runs those that have no formula here."""

from __future__ import annotations

from typing import Any

from cinn_xdsl.base.numpy_calls import DISTRIBUTION_METHODS
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import FOREIGN
from cinn_xdsl.frontends.tracer.functions.foreign import Data, run_in_numpy
from cinn_xdsl.frontends.tracer.operands import as_array


def _in_scipy(name: str, /, *args: Any, **kwargs: Any) -> Any:
    shapes = [as_array(value).type.shape for value in (*args, *kwargs.values())]
    named = {key: Data(value) for key, value in kwargs.items()}
    return run_in_numpy(name, list(map(Data, args)), named, lambda: [builder().broadcast_shapes(*shapes)])


FOREIGN.update((f"scipy.stats.*.{method}", _in_scipy) for method in DISTRIBUTION_METHODS)
