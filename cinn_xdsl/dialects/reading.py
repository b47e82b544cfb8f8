"""Reads a module from a file, or from text."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextvars import copy_context
from typing import BinaryIO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base import limits, quoting
from cinn_xdsl.base.errors import CinnValueError, Place, file_error
from cinn_xdsl.base.files import file_name
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects.context import new_context
from cinn_xdsl.dialects.parser import LocatingParser, TooDeep
from cinn_xdsl.dialects.retyping import adopt_tensor_types
from cinn_xdsl.dialects.versions import check_text_version

_PIECE_BYTES = 1 << 20


def read_module(path: str | os.PathLike[str]) -> ModuleOp:
    """The module in a file. It is not yet verified."""
    return parse_module(read_text(path), os.fspath(path))


def read_text(path: str | os.PathLike[str]) -> str:
    """It may be a pipe."""
    file = file_name(path)
    try:
        with open(file, "rb") as stream:
            limits.TEXT_BYTES.check(os.fstat(stream.fileno()).st_size, Place(file))
            return read_stream(stream, file)
    except OSError as error:
        raise file_error("read", error, Place(file)) from None


def read_stream(stream: BinaryIO, file: str) -> str:
    """It may never end."""
    data = bytearray()
    while piece := stream.read(_PIECE_BYTES):
        data += piece
        limits.TEXT_BYTES.check(len(data), Place(file))
    return decode(data, file)


def decode(data: bytes | bytearray, file: str, what: str = "textual IR") -> str:
    """The text of a file as editors save it: UTF-8, or UTF-16 with a BOM, and with any line endings."""
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        before = re.split(r"\r\n?|\n", error.object[: error.start].decode(error.encoding).lstrip("\ufeff"))
        raise CinnValueError(
            f"this is not {what}: byte {error.object[error.start]:#04x} is not valid {error.encoding}",
            place=Place(file, len(before), len(before[-1]) + 1, text=""),
        ) from None


def parse_module(
    text: str,
    file: str = "<string>",
    context: Context | None = None,
    implicit_module: bool = True,
    weights: Mapping[str, Weight] | None = None,
) -> ModuleOp:
    """The module in `text`, with our tensor types for builtin ones. It is not yet verified."""
    quoting.remember(file, text)
    check_text_version(text, file)

    def parse() -> ModuleOp:
        return LocatingParser(context or new_context(), text, file, weights).parse_whole(implicit_module)

    try:
        module = parse()
    except TooDeep:
        # xDSL takes nine frames for each region. A new thread has none of the caller's in use.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            module = thread.submit(copy_context().run, parse).result()
    adopt_tensor_types(module)
    return module
