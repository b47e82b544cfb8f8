"""Tells the user's code from a library's, and makes errors point at the former."""

from __future__ import annotations

import os
import sysconfig
from functools import cache
from pathlib import Path
from traceback import walk_tb
from types import FrameType, TracebackType

import ml_dtypes
import numpy as np
import xdsl

from cinn_xdsl.base.errors import CinnError, CinnIndexError, CinnTypeError, CinnValueError, Place
from cinn_xdsl.frontends.builder.axes import CinnAxisError

_PACKAGES = (
    *(os.path.dirname(package.__file__ or "") + os.sep for package in (np, ml_dtypes, xdsl)),
    str(Path(__file__).parents[2]) + os.sep,
)
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")


class CinnOverflowError(CinnError, OverflowError):
    """Raised where NumPy raises `OverflowError`."""


_COUNTERPARTS: dict[type[Exception], type[CinnError]] = {
    np.exceptions.AxisError: CinnAxisError,
    IndexError: CinnIndexError,
    TypeError: CinnTypeError,
    ValueError: CinnValueError,
    OverflowError: CinnOverflowError,
}


@cache
def is_library(file: str) -> bool:
    """Whether a file is ours, NumPy's or Python's. Any other is traced as the user's own."""
    return file.startswith(_PACKAGES) or (file.startswith(_STANDARD) and "-packages" not in file)


def user_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def reported(error: Exception, default: Place | None) -> Exception:
    """`error` with only the user's frames in its traceback. What we or NumPy raised names their line."""
    frames = list(walk_tb(error.__traceback__))
    users = [(frame, line) for frame, line in frames if not is_library(frame.f_code.co_filename)]
    if not isinstance(error, CinnError) and users[-1:] != frames[-1:]:
        counterpart = next((ours for kind, ours in _COUNTERPARTS.items() if isinstance(error, kind)), None)
        error = error if counterpart is None else counterpart(str(error))
    if isinstance(error, CinnError) and error.place is None:
        error.place = Place(users[-1][0].f_code.co_filename, users[-1][1]) if users else default
    traceback = None
    for frame, line in reversed(users):
        traceback = TracebackType(traceback, frame, -1, line)
    return error.with_traceback(traceback)
