"""Identifiers that are free in C and in C++."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod

from cinn_xdsl.dialects.names import Names

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = "errno linux unix i386 stdin stdout stderr math_errhandling"
_TAKEN = frozenset([*_KEYWORDS.split(), *_MACROS.split(), "lane"])


class Identifiers(Names, ABC):
    @abstractmethod
    def is_reserved(self, name: str) -> bool:
        """Whether the back end may use this name itself."""

    def fresh(self, stem: str) -> str:
        """As near to `stem` as C allows. Capitals might be a macro or a builtin, so they get a suffix too."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        name = super().fresh(stem)
        if name in _TAKEN or self.is_reserved(name) or (len(name) > 1 and not name.islower()):
            return f"{name}_"
        return name
