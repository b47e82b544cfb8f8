"""The types, tables and functions that a file's kernels need before them, and the names that they take."""

from __future__ import annotations

import re
from collections.abc import Iterable

from cinn_xdsl.backends.c.prelude import HELPERS, INLINE
from cinn_xdsl.backends.cfamily import names
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target

TYPES = {
    DType.bool: "bool",
    **{dtype: f"{dtype.numpy_name}_t" for dtype in DType if dtype.kind in "iu"},
    DType.f32: "float",
    DType.f64: "double",
}
STORED_AS = {DType.bool: DType.u8, DType.f16: DType.u16, DType.bf16: DType.u16}
"""The dtypes that memory holds in another form than variables do."""

# What is generated ends in a dtype or is numbered. The rest belongs to the C library.
_RESERVED = re.compile(
    rf"(\w+_)?({'|'.join(map(str, DType))})(x\d+)?|[tv]\d+|\w+_t|cinn_\w+|I|complex|imaginary|noreturn"
    r"|free|malloc|mem(cpy|set)|(fma|fabs|sqrt|floor|ceil|trunc|rint)f?"
)
_COMMENT = re.compile(r"//.*")


def words_in(texts: Iterable[str]) -> set[str]:
    """The identifiers that some C uses."""
    return set(re.findall(r"\w+", _COMMENT.sub("", "\n".join(texts))))


def memory_type(dtype: DType) -> str:
    return TYPES[STORED_AS.get(dtype, dtype)]


class Identifiers(names.Identifiers):
    def is_reserved(self, name: str) -> bool:
        return name in HELPERS or _RESERVED.fullmatch(name) is not None


class Library:
    def __init__(self, target: Target, simd: bool) -> None:
        self.target, self.simd = target, simd
        # Portable code may meet a processor on which `fma` is a slow emulation.
        self.has_fma = simd and target.has_fma
        self.definitions = {**HELPERS, "INLINE": INLINE.format(vector_bytes=target.vector_bytes)}
        """By name. Each comes after those that it uses."""

    def needed_by(self, users: Iterable[str]) -> list[str]:
        """Only what is used, since compilers warn of the rest."""
        words, needed = words_in(users), list[str]()
        for name, text in reversed(self.definitions.items()):
            if name in words:
                words |= words_in([text])
                needed.append(text)
        return needed[::-1]
