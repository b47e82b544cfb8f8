"""Text that shows traced values. Each is a placeholder, which every call fills in once it has the value."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from cinn_xdsl.base.errors import CinnError, Place
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.frontends.tracer.user_code import user_place

_PLACEHOLDER = re.compile(r"<traced [^<>]* #(\d+)>")


class Print(NamedTuple):
    text: str
    file: Any
    flush: bool

    def run(self, text: str) -> None:
        print(text, end="", file=self.file, flush=self.flush)


@dataclass
class Texts:
    prints: list[Print] = field(default_factory=list)
    is_printing: bool = False
    """Then the function never sees the text, so no guard need keep a number in it fixed."""
    _shown: list[tuple[Any, Callable[[Any], str]]] = field(default_factory=list)
    _unfilled: dict[int, Place | None] = field(default_factory=dict)
    """The placeholders that the function has made, and has neither printed nor returned."""

    def placeholder(self, value: Any, summary: str, show: Callable[[Any], str]) -> str:
        """`value` is a stand-in that nothing will write to."""
        if self.is_printing or not _is_for_a_message(sys._getframe(1)):
            self._unfilled[len(self._shown)] = user_place()
        self._shown.append((value, show))
        return f"<traced {summary} #{len(self._shown) - 1}>"

    def print(
        self,
        *values: Any,
        sep: str | None = " ",
        end: str | None = "\n",
        file: Any = None,
        flush: Any = False,
    ) -> None:
        was_printing, self.is_printing = self.is_printing, True
        try:
            text = (" " if sep is None else sep).join(map(str, values)) + ("\n" if end is None else end)
        finally:
            self.is_printing = was_printing
        if file is None or file is sys.stdout or file is sys.stderr:
            self.prints.append(Print(text, None if file is sys.stdout else file, bool(flush)))
        else:
            file.write(text)

    def filler(self, text: str, collect: Callable[[Any], Structure]) -> Structure:
        """`collect` makes outputs of a value."""
        numbers = (int(number) for number in _PLACEHOLDER.findall(text) if int(number) < len(self._shown))
        parts = {str(n): (collect(self._shown[n][0]).assembler(), self._shown[n][1]) for n in numbers}
        for number in parts:
            self._unfilled.pop(int(number), None)

        def fill(outputs: Sequence[Any]) -> str:
            shown = {number: show(value(outputs)) for number, (value, show) in parts.items()}
            return _PLACEHOLDER.sub(lambda match: shown.get(match[1], match[0]), text)

        return Structure("text", fill) if parts else Structure("value", text)

    def printing_first(self, result: Structure, collect: Callable[[Any], Structure]) -> Structure:
        lines = [(each.run, self.filler(each.text, collect).assembler()) for each in self.prints]
        assemble = result.assembler()

        def finish(outputs: Sequence[Any]) -> Any:
            for run, fill in lines:
                run(fill(outputs))
            return assemble(outputs)

        if self._unfilled:
            raise CinnError(
                "the text of a traced value can only be printed or returned: a trace does not know it",
                place=next(iter(self._unfilled.values())),
                hint="return the value, and compare, log or store its text outside the function",
            )
        return Structure("text", finish) if lines else result


def _is_for_a_message(frame: FrameType) -> bool:
    """Whether it is our own code that asks for the text, in case it must raise."""
    while frame.f_code.co_name in ("_shown", "__repr__", "__str__", "__format__") and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("cinn_xdsl.")
