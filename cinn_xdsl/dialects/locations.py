"""Source locations on ops, and their conversion to the places that errors name."""

from __future__ import annotations

import os
from collections.abc import Iterable

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.ir import Operation

from cinn_xdsl.base.errors import CinnError, Place


def location_of(place: Place) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))


def place_of(op: Operation | None) -> Place | None:
    """Where `op` came from, or else the nearest op around it."""
    while op is not None:
        if isinstance(location := op.location, FileLineColLoc):
            return Place(location.filename.data, location.line.data, location.column.data)
        op = op.parent_op()
    return None


def short_name(place: Place) -> str:
    """Its file without the folders. A model's node follows in brackets, and its name may have slashes."""
    file, bracket, node = place.file.partition("[") if not place.line else (place.file, "", "")
    return os.path.basename(file) + bracket + node


class blaming:
    """An error that names no place gets that of `op`. A generator would be slow round every op."""

    def __init__(self, op: Operation) -> None:
        self._op = op

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, CinnError):
            error.place = error.place or place_of(self._op)


def inherit_location(ops: Iterable[Operation], source: Operation) -> None:
    """Give the location of `source` to those of `ops` that have none."""
    for op in ops:
        if not isinstance(op.location, FileLineColLoc):
            op.location = source.location
