"""What a C program sees: three functions, declared in the header and again in the source."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from cinn_xdsl.backends.c.indices import INDEX
from cinn_xdsl.backends.c.library import Identifiers, memory_type
from cinn_xdsl.backends.cfamily.body import INDENT
from cinn_xdsl.base import natives
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.runtime.c import NATIVE_PARAMETERS
from cinn_xdsl.runtime.signature import Signature

_LINE_LENGTH = 110
_ENCODINGS = {DType.bool: ", a byte each", DType.f16: ", as bits", DType.bf16: ", as bits"}


def default_prefix(function: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9]+", "_", function).strip("_")
    return stem if stem[:1].isalpha() else f"cinn_{stem}".rstrip("_")


def listed(opening: str, items: Iterable[str], closing: str) -> str:
    """Items between commas, on as many lines as they need."""
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > _LINE_LENGTH - 2 * len(INDENT):
            lines.append("")
        lines[-1] += f"{item}, "
    body = f"\n{INDENT}".join(map(str.rstrip, lines)).removesuffix(",")
    fits = len(lines) == 1 and len(opening + body + closing) <= _LINE_LENGTH
    return opening + ("" if fits else f"\n{INDENT}") + body + closing


def string(text: str) -> str:
    """A literal of the text in UTF-8. A question mark is escaped, as two could start a trigraph."""
    characters = (chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in text.encode(errors="replace"))
    return '"' + "".join(f"\\{c}" if c in '"\\?' else c for c in characters) + '"'


class Interface:
    def __init__(self, prefix: str, signature: Signature, native_symbols: Sequence[str]) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
            raise CinnValueError(
                f"{prefix!r} cannot start the name of a C function",
                hint="use a letter, and then letters, digits and underscores",
            )
        self.prefix, self.signature, self.natives = prefix, signature, native_symbols
        self.run, self.scratch_bytes, self.error = (
            f"{prefix}_{n}" for n in ("run", "scratch_bytes", "error")
        )
        self.names = Identifiers(
            (self.run, self.scratch_bytes, self.error, "scratch", "status", "arena", *native_symbols)
        )
        self.inputs, self.outputs = (
            [self.names.fresh(parameter.name) for parameter in side]
            for side in (signature.inputs, signature.new_outputs)
        )
        self.sizes = {symbol: self.names.fresh(symbol) for symbol in signature.symbols}
        self.weights = self.names.fresh("weights") if signature.constants else None

    def heads(self, ending: str) -> Sequence[str]:
        """Of the functions `run`, `scratch_bytes` and `error`."""
        signature, sizes = self.signature, [f"{INDEX} {name}" for name in self.sizes.values()]
        arrays = [
            *(
                f"{'const ' * (at not in signature.written.values())}{memory_type(p.dtype)} *{name}"
                for at, (p, name) in enumerate(zip(signature.inputs, self.inputs))
            ),
            *[f"const void *const *{self.weights}"] * bool(self.weights),
            *(f"{memory_type(p.dtype)} *{name}" for p, name in zip(signature.new_outputs, self.outputs)),
        ]
        return (
            listed(f"int {self.run}(", [*arrays, *sizes, "void *scratch"], f"){ending}"),
            listed(f"size_t {self.scratch_bytes}(", sizes or ["void"], f"){ending}"),
            f"const char *{self.error}(int status){ending}",
        )

    def declarations(self) -> str:
        run, scratch_bytes, error = self.heads(";")
        sides = (
            ("input", self.signature.inputs, self.inputs),
            ("output", self.signature.new_outputs, self.outputs),
        )
        arrays = [
            f"//   {role:6} {name}: {p.dtype}{[extent.substitute(self.sizes) for extent in p.shape]}"
            + _ENCODINGS.get(p.dtype, "")
            for role, parameters, names in sides
            for p, name in zip(parameters, names)
        ]
        return "\n".join(
            [
                f"// Returns 0, or else a status for {self.error}. Several threads may call it at once.",
                "// Arrays are dense and row-major. Inputs may overlap, but an output overlaps nothing.",
                *arrays,
                *(
                    f"// It writes to `{self.inputs[at]}`, which overlaps nothing."
                    for at in self.signature.written.values()
                ),
                *[f"// `{self.weights}` has the address of each large constant."] * bool(self.weights),
                f"// `scratch` is NULL, or {self.scratch_bytes} bytes of its own, aligned to 8.",
                run,
                "",
                "// A call whose `scratch` is NULL takes this much from malloc, and frees it again.",
                scratch_bytes,
                "",
                "// Why a call failed. The text is static.",
                error,
            ]
        )

    def native_declarations(self, name: str) -> list[str]:
        """Of the user's own kernels. `name` has a `{}` for the symbol."""
        lines = [
            f"#ifndef CINN_ARRAY\n#define CINN_ARRAY\n{natives.ARRAY_TYPE}\n#endif",
            "// The program that links this file defines these. Each takes its inputs and their count,",
            "// and its outputs and their count, and returns 0 unless it fails.",
            *(f"extern int32_t {name.format(symbol)}({NATIVE_PARAMETERS});" for symbol in self.natives),
        ]
        return ["\n".join(lines)] if self.natives else []

    def header(self) -> str:
        guard = f"CINN_{self.prefix}_H"
        parts = [
            f"// Generated by cinn-xdsl.\n#ifndef {guard}\n#define {guard}",
            "#include <stddef.h>\n#include <stdint.h>",
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *self.native_declarations("{}"),
            self.declarations(),
            "#ifdef __cplusplus\n}\n#endif",
            "#endif\n",
        ]
        return "\n\n".join(parts)
