"""Text that shows traced values. Each is a placeholder, which every call fills in once it has the value."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Assembler: TypeAlias = Callable[[Sequence[Any]], Any]
"""Makes a value from the module's outputs."""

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

    def placeholder(self, value: Any, summary: str, show: Callable[[Any], str]) -> str:
        """`value` is a stand-in that nothing will write to."""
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

    def filler(self, text: str, collect: Callable[[Any], Assembler]) -> Assembler:
        """`collect` makes outputs of a value."""
        numbers = (int(number) for number in _PLACEHOLDER.findall(text) if int(number) < len(self._shown))
        parts = {str(number): (collect(self._shown[number][0]), self._shown[number][1]) for number in numbers}

        def fill(outputs: Sequence[Any]) -> str:
            shown = {number: show(value(outputs)) for number, (value, show) in parts.items()}
            return _PLACEHOLDER.sub(lambda match: shown.get(match[1], match[0]), text)

        return fill if parts else lambda _: text

    def printing_first(self, assemble: Assembler, collect: Callable[[Any], Assembler]) -> Assembler:
        lines = [(each.run, self.filler(each.text, collect)) for each in self.prints]

        def finish(outputs: Sequence[Any]) -> Any:
            for run, fill in lines:
                run(fill(outputs))
            return assemble(outputs)

        return finish if lines else assemble
