"""The functions and types that a saved program may name. None may ever be taken out."""

from __future__ import annotations

import math
import operator
from functools import cache
from typing import Any

import numpy as np

from cinn_xdsl.base import guards
from cinn_xdsl.base.dtypes import DType

_OPERATORS = (
    "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor eq ne lt le gt ge neg pos abs invert"
)
_BUILTINS = bool, int, float, complex, str, bytes, tuple, list, dict, len, abs, round, min, max, pow, divmod
_GUARDS = (
    guards.same,
    guards.fits,
    guards.is_within,
    guards.is_among,
    guards.kind_of_layout,
    guards.class_name,
)
_NUMPY = np.ndarray, np.array, np.asarray, np.empty, np.from_dlpack, np.array_equal
# It is not in the table, since its library is slow to import.
_BFLOAT16 = "numpy.bfloat16"


@cache
def _table() -> dict[str, Any]:
    groups: dict[str, Any] = {
        "builtins": _BUILTINS,
        "operator": [getattr(operator, name) for name in _OPERATORS.split()],
        "math": [value for name, value in vars(math).items() if callable(value) and name[0] != "_"],
        "guards": _GUARDS,
        "numpy": [
            *_NUMPY,
            *(dtype.numpy.type for dtype in DType if dtype is not DType.bf16),
            *(np.dtype(code).type for code in np.typecodes["AllInteger"]),
            *(value for value in vars(np).values() if isinstance(value, np.ufunc)),
        ],
    }
    return {f"{group}.{each.__name__}": each for group, members in groups.items() for each in members}


def named(name: str) -> Any:
    return DType.bf16.numpy.type if name == _BFLOAT16 else _table()[name]


def name_of(value: object) -> str | None:
    if isinstance(value, type) and value.__name__ == "bfloat16" and value is named(_BFLOAT16):
        return _BFLOAT16
    return next((name for name, each in _table().items() if each is value), None)
