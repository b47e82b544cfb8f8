"""A step's place in the execution plan. A step is a launch, its buckets, a native call or a host loop."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from cinn_xdsl.dialects.attributes import CountAttr, IntsAttr

STEP = "step"
"""The name of the attribute."""


class Step(NamedTuple):
    number: int
    wave: int
    """The steps of a wave are neighbours, and may run at once. On a CPU, each wave ends before the next."""
    after: tuple[int, ...] = ()
    """The steps that must have ended before it starts. On a GPU, it waits for no others."""


@irdl_attr_definition
class StepAttr(Data[Step]):
    """A step of the host function, as in `#loop.step<3 wave 1 after [0, 2]>`."""

    name = "loop.step"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Step:
        with parser.in_angle_brackets():
            number = CountAttr.parse_parameter(parser)
            parser.parse_keyword("wave")
            wave = CountAttr.parse_parameter(parser)
            after = IntsAttr.parse_parameter(parser) if parser.parse_optional_keyword("after") else ()
        return Step(number, wave, after)

    def print_parameter(self, printer: Printer) -> None:
        number, wave, after = self.data
        printer.print_string(f"<{number} wave {wave}{f' after {list(after)}' if after else ''}>")
