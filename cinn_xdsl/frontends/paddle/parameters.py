"""Reads a `.pdiparams` file: one record for each parameter, in the order of their names, which it lacks."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Mapping

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.files import OpenFile
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.importer import Input
from cinn_xdsl.frontends.importer.errors import place_in, printable, quoted
from cinn_xdsl.frontends.importer.files import constant_in
from cinn_xdsl.frontends.importer.graph import Constant
from cinn_xdsl.frontends.paddle.program import Malformed
from cinn_xdsl.frontends.paddle.protobuf import Message, tensor_description

# A version, the levels of nested sequences, another version, and the length of the description.
_HEADER = struct.Struct("<IQIi")
_LONGEST_DESCRIPTION = 1024


def read_parameters(path: str, parameters: Mapping[str, Input]) -> dict[str, Constant]:
    # Paddle writes no file for a model without parameters, so one that is there is left from another.
    if not parameters:
        return {}
    try:
        file = OpenFile(path)
        offsets = _offsets(file, [parameters[name] for name in sorted(parameters)])
        return {
            name: constant_in(file, at, parameters[name].dtype, shape)
            for name, (at, shape) in offsets.items()
        }
    except OSError as error:
        message = f"cannot read the model's {counted(len(parameters), 'parameter')}: {error.strerror}"
        hint = f"Paddle saves {printable(os.path.basename(path))} beside the model: keep them together"
    except Malformed as error:
        message = f"the parameters do not fit the model: {error}"
        hint = "the file is damaged, or belongs to another model"
    raise CinnValueError(message, place=place_in(path), hint=hint)


def _offsets(file: OpenFile, parameters: list[Input]) -> dict[str, tuple[int, list[int]]]:
    """Where the elements of each are, and its shape."""
    found, position = {}, 0

    def advance(length: int, name: str) -> int:
        nonlocal position
        if (position := position + length) > file.size:
            raise Malformed(f"the file ends at byte {file.size}, before the end of {quoted(name)}")
        return position - length

    for name, dtype, expected, _ in parameters:
        start = advance(_HEADER.size, name)
        *zeros, length = _HEADER.unpack(file.read(start, _HEADER.size))
        if any(zeros) or not 0 < length <= _LONGEST_DESCRIPTION:
            raise Malformed(f"byte {start} should start the tensor {quoted(name)}, but starts none")
        stored, shape = tensor_description(Message(file.read(advance(length, name), length)))
        if (stored, shape) != (dtype.numpy_name, expected):
            raise Malformed(
                f"{quoted(name)} is {dtype.numpy_name}{expected}, but the file has {stored}{shape}"
            )
        found[name] = advance(math.prod(shape) * dtype.bytes, name), shape
    if position != file.size:
        raise Malformed(f"the file has {counted(file.size - position, 'byte')} after the last parameter")
    return found
