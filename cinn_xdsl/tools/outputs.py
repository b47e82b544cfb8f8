"""The outputs of `cinn-run`: printed, saved, or compared. That of a foreign op may be no array of ours."""

from __future__ import annotations

import reprlib
import sys
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.tools.common import open_output
from cinn_xdsl.tools.comparing import difference


def show(outputs: Mapping[str, Any], with_values: bool) -> None:
    for name, value in outputs.items():
        print(f"{name}: {_type_of(value)}")
        if with_values and isinstance(value, np.ndarray):
            print(np.array2string(value, threshold=64, edgeitems=3, max_line_width=110))
        elif with_values:
            print(reprlib.repr(value))


def save(outputs: Mapping[str, Any], file: str) -> None:
    if others := [name for name, value in outputs.items() if not isinstance(value, np.ndarray)]:
        found = _type_of(outputs[others[0]])
        raise CinnValueError(f"-o saves only arrays, but the output `{others[0]}` is a {found}")
    # `np.savez` would add its own suffix to the path, and cannot take an output called `file`.
    with open_output(file, "wb") as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array.astype(str) if array.dtype == object else array)


def check(outputs: Mapping[str, Any], expected: Mapping[str, Any], tolerance: float) -> bool:
    problems = [
        each for name in outputs for each in _problems(name, outputs[name], expected[name], tolerance)
    ]
    for problem in problems:
        print(f"check failed: {problem}", file=sys.stderr)
    if not problems:
        print("check passed: every output matches the reference evaluator")
    return not problems


def _problems(name: str, actual: Any, expected: Any, tolerance: float) -> Iterator[str]:
    if isinstance(actual, float):
        actual, expected = np.array(actual), np.array(expected)
    if _type_of(actual) != _type_of(expected):
        yield f"{name} is {_type_of(actual)}, and the reference has {_type_of(expected)}"
    elif isinstance(actual, list) or (isinstance(actual, dict) and actual.keys() == expected.keys()):
        for key in actual if isinstance(actual, dict) else range(len(actual)):
            yield from _problems(f"{name}[{key!r}]", actual[key], expected[key], tolerance)
    elif _dtype_of(actual) is None:
        if not np.array_equal(actual, expected):
            yield f"{name} is {reprlib.repr(actual)}, and the reference has {reprlib.repr(expected)}"
    elif found := difference(actual, expected, tolerance):
        yield (
            f"{found.count} of {actual.size} elements of {name} differ; "
            f"at {found.index} it is {found.actual}, and the reference has {found.expected}"
        )


def _dtype_of(value: Any) -> DType | None:
    try:
        return DType.of(value.dtype) if isinstance(value, np.ndarray) else None
    except CinnTypeError:
        return None


def _type_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{_dtype_of(value) or value.dtype}{list(value.shape)}"
    return f"list of {len(value)}" if isinstance(value, list) else type(value).__name__
