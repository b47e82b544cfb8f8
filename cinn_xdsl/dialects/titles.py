"""What reports call a call or a launch whose kernel is shared with others, and has the name of the first."""

from __future__ import annotations

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

_TITLE = "title"


def title_of(op: Operation) -> str | None:
    return title.data if isinstance(title := op.attributes.get(_TITLE), StringAttr) else None


def set_title(op: Operation, title: str) -> None:
    op.attributes[_TITLE] = StringAttr(title)
