"""Tells the user's code from a library's, and makes errors point at the former."""

from __future__ import annotations

import dis
import os
import sys
import sysconfig
from collections import Counter
from functools import lru_cache
from importlib.util import find_spec
from traceback import walk_tb
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    ModuleType,
    TracebackType,
)

import numpy as np

from cinn_xdsl.base.errors import (
    CinnError,
    CinnIndexError,
    CinnOverflowError,
    CinnRecursionError,
    CinnTypeError,
    CinnValueError,
    Place,
)
from cinn_xdsl.base.numpy_calls import CinnLinAlgError
from cinn_xdsl.frontends.builder.axes import CinnAxisError

_PACKAGES = tuple(
    os.path.dirname(spec.origin) + os.sep
    for spec in map(find_spec, ("numpy", "ml_dtypes", "xdsl", "cinn_xdsl"))
    if spec and spec.origin
)
# Its objects are traced as the user's own, but a mistake is on the user's line.
_SCIPY = tuple(os.path.dirname(spec.origin) + os.sep for spec in [find_spec("scipy")] if spec and spec.origin)
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")


_COUNTERPARTS: dict[type[Exception], type[CinnError]] = {
    np.linalg.LinAlgError: CinnLinAlgError,
    np.exceptions.AxisError: CinnAxisError,
    IndexError: CinnIndexError,
    TypeError: CinnTypeError,
    ValueError: CinnValueError,
    OverflowError: CinnOverflowError,
}


@lru_cache
def is_library(file: str) -> bool:
    """Whether a file is ours, NumPy's or Python's. Any other is traced as the user's own."""
    return file.startswith(_PACKAGES) or (file.startswith(_STANDARD) and "-packages" not in file)


@lru_cache
def _is_users(file: str) -> bool:
    return not (is_library(file) or file.startswith(_SCIPY))


def module_of(value: object) -> str:
    """The name of the module that defines a value, or the object that it is a method of."""
    if isinstance(value, MethodType | BuiltinFunctionType) and value.__self__ is not None:
        value = value.__self__
    if isinstance(value, ModuleType):
        return value.__name__
    return getattr(value, "__module__", None) or type(value).__module__


def is_from_library(value: object) -> bool:
    if isinstance(value, FunctionType):
        return is_library(value.__code__.co_filename)
    if isinstance(value, np.ufunc | BuiltinFunctionType):
        return True
    name = module_of(value)
    file = getattr(value if isinstance(value, ModuleType) else sys.modules.get(name), "__file__", None)
    return name in sys.builtin_module_names if file is None else is_library(file)


def user_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def user_place() -> Place | None:
    """The line of the user's that is running."""
    frame = user_frame(sys._getframe(1))
    return None if frame is None else Place(frame.f_code.co_filename, frame.f_lineno)


@lru_cache
def tests_bool_identity(code: CodeType) -> bool:
    """Whether it has `is True` or `is False`, which no stand-in can answer."""
    if dis.opmap["IS_OP"] in code.co_code[::2]:
        instructions = list(dis.get_instructions(code))
        for at in (at for at, each in enumerate(instructions) if each.opname == "IS_OP"):
            operands = instructions[at - 2 : at]
            if any(each.opname == "LOAD_CONST" and type(each.argval) is bool for each in operands):
                return True
    return any(tests_bool_identity(inner) for inner in code.co_consts if isinstance(inner, CodeType))


def reported(error: Exception, default: Place | None) -> Exception:
    """What we or NumPy raised, as a `CinnError` that names the user's line. Their own error is kept."""
    frames = list(walk_tb(error.__traceback__))
    users = _user_frames(error)
    if type(error) is RecursionError:
        message = f"tracing goes deeper than Python's limit of {sys.getrecursionlimit():,} frames"
        hint = "see that the recursion ends, and write it as a loop or call sys.setrecursionlimit"
        # The line that recurses, and not the one that happened to take the last frame.
        lines = [Place(frame.f_code.co_filename, line) for frame, line in users]
        place = Counter(lines).most_common(1)[0][0] if len(set(lines)) < len(lines) else default
        return CinnRecursionError(message, place=place, hint=hint).with_traceback(error.__traceback__)
    if not isinstance(error, CinnError) and users[-1:] != frames[-1:]:
        counterpart = next((ours for kind, ours in _COUNTERPARTS.items() if isinstance(error, kind)), None)
        error = error if counterpart is None else counterpart(str(error)).with_traceback(error.__traceback__)
    if isinstance(error, CinnError) and error.place is None:
        error.place = Place(users[-1][0].f_code.co_filename, users[-1][1]) if users else default
    return error


def hide_library_frames(error: CinnError) -> None:
    """Leave only the user's frames in the traceback. The rest say nothing about their mistake."""
    traceback = None
    for frame, line in reversed(_user_frames(error)):
        traceback = TracebackType(traceback, frame, -1, line)
    error.__traceback__ = traceback


def _user_frames(error: Exception) -> list[tuple[FrameType, int]]:
    return [entry for entry in walk_tb(error.__traceback__) if _is_users(entry[0].f_code.co_filename)]
