"""Reads textual IR. Every op gets its location, and every mistake becomes a `CinnError` that names one."""

from __future__ import annotations

import difflib
import linecache
import os
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, Region, SSAValue
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer

from cinn_xdsl.base.errors import CinnValueError, Place
from cinn_xdsl.dialects.context import new_context
from cinn_xdsl.dialects.locations import location_of
from cinn_xdsl.dialects.module import names_of, set_names
from cinn_xdsl.dialects.retyping import adopt_tensor_types

# Far above any real kernel, and far below the depth at which xDSL's recursive walks overflow the stack.
MAX_NESTING = 64

_REWORDED = {
    "Could not parse entire input!": "expected an operation",
    "End of file reached before closing string literal.": "this string is not closed, or has a bad escape",
}


def read_module(path: str | os.PathLike[str]) -> ModuleOp:
    """The module in a file. It is not yet verified."""
    return parse_module(read_text(path), os.fspath(path))


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return decode(Path(path).read_bytes(), os.fspath(path))
    except OSError as error:
        raise CinnValueError(
            f"cannot read the file: {error.strerror}", place=Place(os.fspath(path))
        ) from None


def decode(data: bytes, file: str) -> str:
    """The text of a file as editors save it: UTF-8, or UTF-16 with a BOM, and with any line endings."""
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].split(b"\n")
        raise CinnValueError(
            f"this is not textual IR: byte {error.object[error.start]:#04x} is not valid {error.encoding}",
            place=Place(file, len(before), len(before[-1]) + 1, text=""),
        ) from None


def parse_module(
    text: str, file: str = "<string>", context: Context | None = None, implicit_module: bool = True
) -> ModuleOp:
    """The module in `text`, with our tensor types for builtin ones. It is not yet verified."""
    _remember_lines(text, file)
    parser = _LocatingParser(context or new_context(), text, file)
    module = parser.parse_whole(implicit_module)
    adopt_tensor_types(module)
    return module


def _remember_lines(text: str, file: str) -> None:
    """Errors quote their line through `linecache`, which cannot read a pipe, and may hold an older file."""
    linecache.cache.pop(file, None)
    if not os.path.isfile(file) or linecache.getline(file, 1).rstrip("\n") != text.partition("\n")[0]:
        linecache.cache[file] = len(text), None, text.split("\n"), file


class _Lexer(MLIRLexer):
    # xDSL's own pattern backtracks, and takes exponential time to find that a string is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


class _LocatingParser(Parser):
    def __init__(self, context: Context, text: str, file: str) -> None:
        self.file = file
        self.line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n")[:-1])]
        self.depth = 0
        self.argument_names: dict[SSAValue, str] = {}
        self.first_uses: dict[str, int] = {}
        self.op_starts: list[int] = []
        super().__init__(context, "", file)
        try:
            self._parser_state = ParserState(_Lexer(Input(text, file)))
        except ParseError as error:
            raise self.error_at(error.span.start, error.msg) from None

    def place(self, position: int) -> Place:
        line = bisect_right(self.line_starts, position)
        return Place(self.file, line, position - self.line_starts[line - 1] + 1)

    def error_at(self, position: int, message: str) -> CinnValueError:
        return CinnValueError(_REWORDED.get(message, " ".join(message.split())), place=self.place(position))

    def parse_whole(self, implicit_module: bool) -> ModuleOp:
        try:
            module = self.parse_module(implicit_module)
        except ParseError as error:
            if error.msg.startswith("values used but not defined"):
                name = next(iter(self.forward_ssa_references))
                raise self.error_at(self.first_uses[name], f"%{name} is not defined") from None
            raise self.error_at(error.span.start, error.msg) from None
        except RecursionError:
            raise self.error_at(self.pos, "the brackets here are nested too deeply") from None
        except CinnValueError:
            raise
        except Exception as error:
            # xDSL builds ops and attributes as it reads, and their constructors raise whatever they like.
            start = self.op_starts[-1] if self.op_starts else self.pos
            message = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise self.error_at(start, message or "this is not valid IR") from None
        if isinstance(module.location, UnknownLoc):
            module.location = location_of(self.place(0))
        return module

    def parse_operation(self) -> Operation:
        self.op_starts.append(self.pos)
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = location_of(self.place(self.op_starts[-1]))
        if isinstance(op, FuncOp) and op.body.blocks:
            self.record_input_names(op)
        self.op_starts.pop()
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError:
            place = self.place(max(self.lexer.input.content.rfind(name, 0, self.pos), 0))
            close = difflib.get_close_matches(name, [op.name for op in self.ctx.loaded_ops], 1, cutoff=0.85)
            hint = f"did you mean {close[0]}?" if close else None
            raise CinnValueError(f"there is no op {name}", place=place, hint=hint) from None

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        if self.depth == MAX_NESTING:
            self.raise_error(f"regions are nested more than {MAX_NESTING} deep")
        self.depth += 1
        region = super().parse_optional_region(arguments)
        self.depth -= 1
        return region

    def parse_optional_unresolved_operand(self) -> UnresolvedOperand | None:
        operand = super().parse_optional_unresolved_operand()
        if operand is not None and operand.operand_name not in self.ssa_values:
            self.first_uses.setdefault(operand.operand_name, operand.span.start)
        return operand

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span[str]) -> None:
        super()._register_ssa_definition(name, values, span)
        if values and isinstance(values[0], BlockArgument) and not name.isdigit():
            self.argument_names[values[0]] = name

    def record_input_names(self, function: FuncOp) -> None:
        """xDSL's name hints drop the suffix of `%x_1`, but that is the name which callers will use."""
        inputs, outputs = names_of(function)
        written = [self.argument_names.get(value, name) for value, name in zip(function.args, inputs)]
        if written != inputs and "cinn.inputs" not in function.attributes:
            set_names(function, written, outputs)
