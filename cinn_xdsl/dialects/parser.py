"""xDSL's parser, made to give each op its location, and each mistake a `CinnError` that names one."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import AttributeInvT, BlockArgument, Operation, SSAValue
from xdsl.parser import ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnValueError, Place
from cinn_xdsl.base.forks import cached_property
from cinn_xdsl.dialects import wording
from cinn_xdsl.dialects.attributes import brief
from cinn_xdsl.dialects.forms import form_of
from cinn_xdsl.dialects.limited_parser import LimitedParser, first_op_too_many
from cinn_xdsl.dialects.locations import location_of
from cinn_xdsl.dialects.loop.values import FUNCTIONS
from cinn_xdsl.dialects.module import names_of, set_names
from cinn_xdsl.dialects.sizes import check_sizes

if TYPE_CHECKING:
    from cinn_xdsl.base.weights import Weight
    from cinn_xdsl.dialects.weight_files import WeightFinder


class TooDeep(CinnValueError):
    """The parser has run out of Python's frames."""


@dataclass
class _OpenOp:
    """An op that the parser is within. Its type is known once its name has been read."""

    start: int
    type: type[Operation] | None = None


class _Lexer(MLIRLexer):
    # xDSL's own pattern backtracks, and takes exponential time to find that a string is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """xDSL prints text that is not ASCII with escapes, and would then read it as bytes."""
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT and isinstance(token.span, StringLiteral):
            with suppress(UnicodeDecodeError):
                token.span.bytes_contents.decode()
                return MLIRToken(MLIRTokenKind.STRING_LIT, token.span)
        return token

    def _lex_number(self, start_pos: int) -> MLIRToken:
        token = super()._lex_number(start_pos)
        if (length := token.span.end - start_pos) > limits.NUMBER_DIGITS.most:
            raise ParseError(token.span, limits.NUMBER_DIGITS.error(length).message)
        return token


class LocatingParser(LimitedParser):
    def __init__(
        self, context: Context, text: str, file: str, weights: Mapping[str, Weight] | None = None
    ) -> None:
        self.given_weights = weights or {}
        self.file, self.text = file, text
        self.line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n")[:-1])]
        self.argument_names: dict[SSAValue, str] = {}
        self.first_uses: dict[str, int] = {}
        self.open_ops: list[_OpenOp] = []
        super().__init__(context, "", file)
        try:
            self._parser_state = ParserState(_Lexer(Input(text, file)))
        except ParseError as error:
            raise self.error_at(
                error.span.start, error.msg, wording.slip_at(text, error.span.start)
            ) from None

    def place(self, position: int) -> Place:
        line = bisect_right(self.line_starts, position)
        return Place(self.file, line, position - self.line_starts[line - 1] + 1)

    def error_at(self, position: int, message: str, hint: str | None = None) -> CinnValueError:
        return CinnValueError(wording.reworded(message), place=self.place(position), hint=hint)

    def syntax_error(self, position: int, message: str) -> CinnValueError:
        """xDSL blames the token at which it stopped, but the mistake often comes before that."""
        message, hint = wording.reworded(message), wording.slip_at(self.text, position)
        within = self.open_ops[-1].type if self.open_ops else None
        if message.startswith("expected an operation"):
            if position >= len(self.text) and within is not None:
                return self.error_at(
                    self.open_ops[-1].start, f"the body of {within.name} has no closing `}}`"
                )
            if position >= len(self.text):
                return self.error_at(position, f"{message}, but the file has none")
            return self.error_at(position, message, hint)
        if named := re.search(r"^(\S+) is not defined$|^there is no type or attribute (\S+)$", message):
            return self.error_at(self.last_mention(named[1] or named[2]), message)
        if position == self.pos and "\n" in self.text[(end := self.token_before(position).end) : position]:
            position, hint = end, wording.slip_at(self.text, end)
        if hint is None and message.startswith("expected") and within and (form := form_of(within)):
            hint = f"its form is {form}"
        return self.error_at(position, message, hint)

    def token_before(self, position: int) -> Span[str]:
        """Only errors need this, so it lexes again, and the parser keeps no record."""
        lexer = _Lexer(Input(self.text, self.file))
        lexer.pos = self.open_ops[-1].start if self.open_ops else 0
        last = Span(position, position, lexer.input)
        with suppress(ParseError):
            while (span := lexer.lex().span).start < position:
                last = span
        return last

    def last_mention(self, name: str) -> int:
        found = self.text.rfind(name, 0, self.pos)
        return self.pos if found < 0 else found

    @cached_property
    def weights(self) -> WeightFinder:
        # Most text names no weight, and need not wait for zipfile and json.
        from cinn_xdsl.dialects.weight_files import WeightFinder

        return WeightFinder(self.file)

    def find_weight(self, name: str) -> Weight:
        try:
            return self.given_weights.get(name) or self.weights.find(name)
        except CinnValueError as error:
            raise CinnValueError(
                error.message, place=self.place(self.last_mention(name)), hint=error.hint
            ) from None

    def parse_whole(self, implicit_module: bool) -> ModuleOp:
        if (position := first_op_too_many(self.text)) is not None:
            raise limits.OPS.error(limits.OPS.most + 1, self.place(position))
        try:
            module = self.parse_module(implicit_module)
        except ParseError as error:
            if error.msg.startswith("values used but not defined"):
                name = next(iter(self.forward_ssa_references))
                raise self.error_at(self.first_uses[name], f"%{name} is not defined") from None
            raise self.syntax_error(error.span.start, error.msg) from None
        except RecursionError:
            raise TooDeep("the brackets here are nested too deeply", place=self.place(self.pos)) from None
        except CinnValueError as error:
            error.place = error.place or self.place(self.token_before(self.pos).start)
            raise
        except MemoryError:
            raise
        except Exception as error:
            # xDSL builds ops and attributes as it reads, and their constructors raise whatever they like.
            start = self.open_ops[-1].start if self.open_ops else self.token_before(self.pos).start
            message = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise self.error_at(start, message or "this is not valid IR") from None
        if isinstance(module.location, UnknownLoc):
            module.location = location_of(self.place(0))
        check_sizes(module)
        return module

    def parse_operation(self) -> Operation:
        self.open_ops.append(_OpenOp(self.pos))
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = location_of(self.place(self.open_ops[-1].start))
        if isinstance(op, FuncOp) and op.body.blocks:
            self.record_input_names(op)
        self.open_ops.pop()
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            op_type = self.open_ops[-1].type = super()._get_op_by_name(name)
        except ParseError:
            synonyms = {function: op.name for function, op in FUNCTIONS.items()}
            hint = wording.did_you_mean(name, [op.name for op in self.ctx.loaded_ops], synonyms)
            if self.text.startswith("=", self.pos):
                hint = f"the name of a value starts with %, as in %{name}"
            raise self.error_at(self.last_mention(name), f"there is no op {name}", hint) from None
        return op_type

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeInvT) -> SSAValue[AttributeInvT]:
        values = self.ssa_values.get(operand.operand_name, ())
        if operand.index < len(values) and (found := values[operand.index].type) != type:
            # A tensor and a buffer may be alike in brief.
            has, needs = (found, type) if brief(found) == brief(type) else (brief(found), brief(type))
            raise self.error_at(
                operand.span.start, f"%{operand.operand_name} is {has}, but is used as {needs}"
            )
        return super().resolve_operand(operand, type)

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
