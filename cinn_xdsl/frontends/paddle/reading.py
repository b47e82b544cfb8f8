"""Makes a graph of a program's file and the parameters' file beside it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnError, CinnValueError, file_error
from cinn_xdsl.base.files import OpenFile
from cinn_xdsl.frontends.importer import Graph, Unsupported
from cinn_xdsl.frontends.importer.errors import place_in, printable, quoted
from cinn_xdsl.frontends.paddle import legacy, pir
from cinn_xdsl.frontends.paddle.json_text import read_json
from cinn_xdsl.frontends.paddle.parameters import read_parameters
from cinn_xdsl.frontends.paddle.program import Malformed, Program

_WHAT = "a Paddle inference model"


def read_graph(source: str | os.PathLike[str]) -> Graph:
    path = os.fspath(source)
    stem, suffix = os.path.splitext(path)
    program = _read_program(path, is_json=suffix.lower() == ".json")
    constants = read_parameters(f"{stem}.pdiparams", program.parameters)
    constants |= {name: Unsupported(f"Paddle did not save {quoted(name)}") for name in program.unsaved}
    # Ops list the results that only training uses, and no mapper need compute those.
    used = {*program.outputs, *(name for node in program.nodes for name in node.reads)}

    def if_used(names: str | Sequence[str] | None) -> str | Sequence[str] | None:
        return None if used.isdisjoint([names] if isinstance(names, str) else names or ()) else names

    nodes = [replace(node, outputs=[*map(if_used, node.outputs)]) for node in program.nodes]
    return Graph("paddle", program.inputs, constants, nodes, program.outputs, source=path)


def _read_program(path: str, *, is_json: bool) -> Program:
    try:
        file = OpenFile(path)
        limits.TEXT_BYTES.check(file.size, place_in(path))
        data = file.read(0, file.size)
    except OSError as error:
        raise file_error("read", error, place_in(path)) from None
    hint = "the file is truncated, or is not one that paddle.jit.save wrote"
    if data.startswith(b"version https://git-lfs"):
        hint = "it is a Git LFS pointer: fetch the model itself"
    try:
        document = read_json(data, printable(path), _WHAT) if is_json else None
    except CinnError as error:
        error.hint = hint
        raise
    try:
        program = pir.read_program(document) if is_json else legacy.read_program(data)
        if not program.outputs:
            raise Malformed("it has no fetch ops")
    except Malformed as error:
        raise CinnValueError(f"this is not {_WHAT}: {error}", place=place_in(path), hint=hint) from None
    except CinnError as error:
        error.place = place_in(path)
        raise
    return program
