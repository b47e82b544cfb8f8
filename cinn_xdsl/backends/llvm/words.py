"""The words of a call: a copy of its frame, and then each address and size that the waves' tables name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from cinn_xdsl.backends.llvm.indices import I1, I64, POINTER, declare


class Words:
    """A value has one slot, however many launches take it. So equal layers add no code but their calls."""

    def __init__(self, builder: Any, frame: Any, given: Sequence[Hashable]) -> None:
        """`given` has a key for each slot of the frame."""
        self._builder, self._frame = builder, frame
        self._given = {key: slot for slot, key in enumerate(given)}
        self._slots, self._count = dict(self._given), len(given)
        entry = ir.IRBuilder(builder.function.entry_basic_block)
        entry.position_at_start(builder.function.entry_basic_block)
        self.array = entry.alloca(I64, I64(self._count), "words")
        self.array.type = POINTER
        copy = declare(builder.module, "llvm.memcpy.p0.p0.i64", ir.VoidType(), [POINTER, POINTER, I64, I1])
        builder.call(copy, [self.array, frame, I64(8 * len(given)), I1(0)])

    def is_given(self, key: Hashable) -> bool:
        return key in self._given

    def given(self, key: Hashable, type: Any) -> Any:
        return self._builder.load(word_at(self._builder, self._frame, self._given[key]), typ=type, align=8)

    def slot(self, key: Hashable, compute: Callable[[], Any]) -> int:
        """The value is computed and stored here, unless it already has a slot."""
        if key not in self._slots:
            self._builder.store(compute(), word_at(self._builder, self.array, self._count), align=8)
            self._slots[key], self._count = self._count, self._count + 1
            self.array.operands = (I64(self._count),)
        return self._slots[key]

    @contextmanager
    def nested(self) -> Iterator[None]:
        """For code that may never run."""
        saved = dict(self._slots)
        yield
        self._slots = saved


def word_at(builder: Any, words: Any, slot: Any) -> Any:
    return builder.gep(words, [I64(slot) if isinstance(slot, int) else slot], source_etype=I64)
