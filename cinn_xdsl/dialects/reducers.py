"""Reducers: a tuple of state, its identity, and an associative and commutative way to combine two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType

REDUCERS = {"add": 1, "mul": 1, "min": 1, "max": 1, "argmin": 2, "argmax": 2, "variance": 3}
"""How many values each keeps. Argmin has (value, position), and variance (count, mean, squared distances)."""

IN_ORDER = {"argmin": "argmin_next", "argmax": "argmax_next"}
"""Cheaper ways to combine, for when the second state has the later position."""


def state_size(reducer: str) -> int:
    size = REDUCERS.get(reducer.removesuffix("_next") if reducer in IN_ORDER.values() else reducer)
    if size is None:
        raise VerifyException(f"unknown reducer `{reducer}`: use {', '.join(REDUCERS)}")
    return size


def verify_state(reducer: str, dtypes: Sequence[DType]) -> None:
    fits = len(dtypes) == state_size(reducer)
    if fits and reducer == "variance":
        fits = set(dtypes) in ({DType.f32}, {DType.f64})
    elif fits and len(dtypes) == 2:
        fits = dtypes[1] in (DType.i32, DType.i64)
    if not fits:
        raise VerifyException(f"({', '.join(map(str, dtypes))}) cannot be the state of `{reducer}`")


def identity(reducer: str, dtype: DType) -> tuple[Any, ...]:
    """The state that has seen no element of `dtype`."""
    lowest: Any
    highest: Any
    if dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    else:
        lowest, highest = (False, True) if dtype is DType.bool else (-np.inf, np.inf)
    # Position 0 is right for argmin even if no element beats the identity: they all tie, and the first wins.
    return {
        "add": (0,),
        "mul": (1,),
        "min": (highest,),
        "max": (lowest,),
        "argmin": (highest, 0),
        "argmax": (lowest, 0),
        "variance": (0, 0, 0),
    }[reducer]
