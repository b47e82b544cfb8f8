"""The text of a kernel's values. One that is used once goes into the expression that uses it."""

from __future__ import annotations

import re

from xdsl.ir import SSAValue

from cinn_xdsl.backends.cuda.elements import Elements
from cinn_xdsl.backends.cuda.text import Identifiers, Lines, for_lanes
from cinn_xdsl.dialects import loop

# A longer expression gets a variable.
_MAX_INLINE_TEXT = 72


class Values:
    """A vector's text is that of the lane called `lane`."""

    def __init__(self, lines: Lines, names: Identifiers, elements: Elements) -> None:
        self._lines, self._names, self._elements = lines, names, elements
        self._texts: dict[SSAValue, str] = {}
        self._pending: dict[SSAValue, None] = {}

    def fix(self, value: SSAValue, text: str) -> None:
        """`text` costs nothing, and means the same wherever `value` can be seen."""
        self._texts[value] = text

    def define(self, value: SSAValue, text: str) -> None:
        """`text` has no effects, but may read a local buffer."""
        self._texts[value] = text
        if value.has_one_use() and len(text) <= _MAX_INLINE_TEXT + _MAX_INLINE_TEXT * _is_stored(value):
            self._pending[value] = None
        elif value.uses:
            self._settle(value)

    def take(self, value: SSAValue) -> str:
        """For an expression that is evaluated once, before any store."""
        self._pending.pop(value, None)
        return self._texts[value]

    def settled(self, value: SSAValue) -> str:
        """For an expression that may be repeated, or evaluated later."""
        if value in self._pending:
            self._settle(value)
        return self._texts[value]

    def settle_all(self) -> None:
        """Before a store, or a new scope."""
        for value in list(self._pending):
            self._settle(value)

    def variable(self, like: SSAValue, text: str, stem: str | None = None, constant: bool = False) -> str:
        """Declare a variable or an array with the type of `like`, and give its name."""
        name, lanes = self._names.fresh(stem or like.name_hint or "v"), loop.lanes_of(like)
        type = self._elements.register_type(loop.dtype_of(like))
        if lanes == 1:
            self._lines.add(f"{'const ' * constant}{type} {name} = {text};")
        else:
            self._lines.add(f"{type} {name}[{lanes}];")
            self._lines.add(for_lanes(lanes, f"{name}[lane] = {text};"))
        return name

    def lanes(self, value: SSAValue) -> list[str]:
        """Like `take`, for each lane of a vector."""
        is_element = re.fullmatch(r"\w+\[[^]]*]", self._texts[value])
        text = self.take(value) if is_element else self.settled(value)
        return [re.sub(r"\blane\b", str(lane), text) for lane in range(loop.lanes_of(value))]

    def _settle(self, value: SSAValue) -> None:
        self._pending.pop(value, None)
        self._texts[value] = lane_of(self.variable(value, self._texts[value], constant=True), value)


def lane_of(name: str, value: SSAValue) -> str:
    return name if loop.lanes_of(value) == 1 else f"{name}[lane]"


def _is_stored(value: SSAValue) -> bool:
    return isinstance(value.get_user_of_unique_use(), loop.StoreOp)
