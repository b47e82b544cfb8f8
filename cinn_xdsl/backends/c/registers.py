"""The vector types, each at most a register wide, and the operations on them that C has no operator for.

Each operation has a form that is right everywhere, and on x86 an instruction for GCC to use if its flags
allow. Those are spelled as builtins, because immintrin.h takes longer to compile than most kernels do.
"""

from __future__ import annotations

from dataclasses import dataclass
from string import Template

from cinn_xdsl.backends.c.library import TYPES, Library
from cinn_xdsl.backends.cfamily.body import INDENT
from cinn_xdsl.base.dtypes import DType

_Forms = tuple[tuple[str, int, str, str], ...]
"""Rows of the elements' sizes in bytes, the register's bits, the features, and the statements."""


@dataclass(frozen=True)
class Register:
    dtype: DType
    lanes: int

    def __str__(self) -> str:
        return f"{self.dtype}x{self.lanes}"

    @property
    def bits(self) -> int:
        return 8 * self.dtype.bytes * self.lanes


@dataclass(frozen=True)
class _Operation:
    """Templates, in which $V is the vector type, $T that of its $N elements, and $M that of its mask."""

    head: str
    portable: str
    x86: _Forms = ()
    first: str = ""
    """What comes before either form."""


def _floats(sse: str, feature: str, xmm: str, zmm: str) -> _Forms:
    """In `xmm`, @ stands for the width that names its AVX form."""
    return (
        ("48", 128, sse, f"return __builtin_ia32_{xmm.replace('@', '')};"),
        ("48", 256, feature, f"return __builtin_ia32_{xmm.replace('@', '256')};"),
        ("48", 512, "AVX512F", f"return __builtin_ia32_{zmm}, -1, 4);"),
    )


def _rounding(name: str, mode: int) -> _Operation:
    forms = _floats("SSE4_1", "AVX", f"round${{p}}@(x, {mode})", f"rndscale${{p}}_mask(x, {mode}, x")
    return _Operation(f"$V {name}_$V($V x)", f"FOR_LANES($N) x[lane] = {name}$f(x[lane]);\nreturn x;", forms)


def _extreme(name: str, comparison: str, instruction: str) -> _Operation:
    forms = _floats("SSE2", "AVX", f"{instruction}${{p}}@(x, y)", f"{instruction}${{p}}512_mask(x, y, x")
    return _Operation(f"$V {name}_$V($V x, $V y)", f"return select_$V(x {comparison} y, x, y);", forms)


def _masked(avx2: str, avx512: str) -> _Forms:
    words = "typedef $word words __attribute__((vector_size($B)));\n"
    lanes = "const words lanes = {$iota}, mask = (lanes >= ($word)start) & (lanes < ($word)stop);\n"
    bits = "const uint64_t mask = (~0ULL << start) & (~0ULL >> (64 - stop));\n"
    return (
        *(("1248", size, "AVX512BW AVX512VL", words + bits + avx512) for size in (128, 256, 512)),
        *(
            ("48", size, "AVX2", words + lanes + avx2.replace("@", end))
            for size, end in ((128, ""), (256, "256"))
        ),
    )


_AT = "address(buffer, offset, sizeof *buffer)"
_CLAMP = "start = most(start, 0), stop = least(stop, $N);\n"
_SPAN = "int64_t offset, int64_t start, int64_t stop"
_QUADS = "typedef long long quads __attribute__((vector_size($B)));\n"
_STREAM = _QUADS + "if ((uintptr_t)to % $B) store_$V(to, x);\nelse __builtin_ia32_{}((void *)to, (quads)x);"
_ANY = "typedef {} words __attribute__((vector_size($B)));\nreturn {};"

_OPERATIONS = {
    "splat": _Operation("$V splat_$V($T x)", "return ($V){$copies};"),
    "load": _Operation("$V load_$V(const $T *from)", "return *(const unaligned_$V *)from;"),
    "store": _Operation("void store_$V($T *to, $V x)", "*(unaligned_$V *)to = x;"),
    "stream": _Operation(
        "void stream_$V($T *to, $V x)",
        "store_$V(to, x);",
        (
            ("1248", 128, "SSE2", _STREAM.format("movntdq")),
            ("1248", 256, "AVX", _STREAM.format("movntdq256")),
            ("1248", 512, "AVX512F", _STREAM.format("movntdq512")),
        ),
    ),
    "load_span": _Operation(
        f"$V load_span_$V(const $T *buffer, {_SPAN})",
        "$T x[$N] = {0};\nmemcpy(x + start, buffer + (offset + start), (stop - start) * sizeof *x);\n"
        "return load_$V(x);",
        _masked(
            f"return ($V)__builtin_ia32_maskload${{d}}@({_AT}, mask);",
            f"return ($V)__builtin_ia32_loaddqu$mode${{bits}}_mask({_AT}, (words){{0}}, mask);",
        ),
        "if (start <= 0 && stop >= $N) return load_$V(buffer + offset);\n"
        f"{_CLAMP}if (start >= stop) return ($V){{0}};",
    ),
    "store_span": _Operation(
        f"void store_span_$V($T *buffer, {_SPAN}, $V x)",
        "$T lanes[$N];\nstore_$V(lanes, x);\n"
        "memcpy(buffer + (offset + start), lanes + start, (stop - start) * sizeof *lanes);",
        _masked(
            f"__builtin_ia32_maskstore${{d}}@({_AT}, mask, (words)x);",
            # GCC would merge the store with a vextract before it, which faults on the lanes left out.
            f'__asm__("" : "+v"(x));\n__builtin_ia32_storedqu$mode${{bits}}_mask({_AT}, (words)x, mask);',
        ),
        "if (start <= 0 && stop >= $N) { store_$V(buffer + offset, x); return; }\n"
        f"{_CLAMP}if (start >= stop) return;",
    ),
    "load_strided": _Operation("$V load_strided_$V(const $T *from, int64_t step)", "return ($V){$steps};"),
    "select": _Operation(
        "$V select_$V($M mask, $V x, $V y)", "return ($V)((mask & ($M)x) | (~mask & ($M)y));"
    ),
    "any": _Operation(
        "bool any_$V($V mask)",
        "$T found = 0;\nFOR_LANES($N) found |= mask[lane];\nreturn found;",
        (
            ("1248", 128, "SSE2", _ANY.format("char", "__builtin_ia32_pmovmskb128((words)mask)")),
            ("1248", 256, "AVX2", _ANY.format("char", "__builtin_ia32_pmovmskb256((words)mask)")),
            ("1248", 512, "AVX512BW", _ANY.format("char", "__builtin_ia32_cvtb2mask512((words)mask)")),
        ),
    ),
    "fma": _Operation(
        "$V fma_$V($V x, $V y, $V z)",
        "FOR_LANES($N) x[lane] = fma$f(x[lane], y[lane], z[lane]);\nreturn x;",
        _floats("FMA", "FMA", "vfmadd${p}@(x, y, z)", "vfmadd${p}512_mask(x, y, z"),
    ),
    "sqrt": _Operation(
        "$V sqrt_$V($V x)",
        "FOR_LANES($N) x[lane] = sqrt$f(x[lane]);\nreturn x;",
        _floats("SSE2", "AVX", "sqrt${p}@(x)", "sqrt${p}512_mask(x, x"),
    ),
    "lesser": _extreme("lesser", "<", "min"),
    "larger": _extreme("larger", ">", "max"),
    **{name: _rounding(name, 8 + mode) for mode, name in enumerate(("rint", "floor", "ceil", "trunc"))},
}

# What x86's builtins call an integer of each size: its type, and its name in AVX-512 and in AVX2.
_WORDS = {1: ("char", "qi", ""), 2: ("short", "hi", ""), 4: ("int", "si", "d"), 8: ("long long", "di", "q")}


def type_name(library: Library, register: Register) -> str:
    name, element = str(register), TYPES[register.dtype]
    if name not in library.definitions:
        size, alignment = register.bits // 8, register.dtype.bytes
        library.definitions[name] = f"typedef {element} {name} __attribute__((vector_size({size})));"
        library.definitions[f"unaligned_{name}"] = (
            f"typedef {element} unaligned_{name} "
            f"__attribute__((vector_size({size}), aligned({alignment}), may_alias));"
        )
    return name


def function(library: Library, stem: str, register: Register) -> str:
    """Define one of `_OPERATIONS` for a type, and give its name."""
    name, operation = f"{stem}_{type_name(library, register)}", _OPERATIONS[stem]
    if name in library.definitions:
        return name
    for other in _OPERATIONS:
        if f"{other}_$V(" in f" {operation.portable} {operation.first}":
            function(library, other, register)
    forms = [
        (feature, statements)
        for sizes, bits, feature, statements in operation.x86
        if bits == register.bits and str(register.dtype.bytes) in sizes
    ]
    text = definition(library, operation.head, operation.first, forms, operation.portable)
    library.definitions[name] = Template(text).substitute(_words(library, register))
    return name


def definition(library: Library, head: str, first: str, forms: list[tuple[str, str]], portable: str) -> str:
    """A function that runs the first of `forms` whose features the compiler has, or else `portable`."""

    def indented(statements: str) -> list[str]:
        return [INDENT + line for line in statements.splitlines()]

    forms = forms if library.target.is_x86 else []
    if not forms and not first and len(head + portable) < 70 and "\n" not in portable:
        return f"INLINE {head} {{ {portable} }}"
    lines = [f"INLINE {head} {{", *indented(first)]
    for position, (features, statements) in enumerate(forms):
        tests = [f"defined(__{feature}__)" for feature in features.split()]
        lines += [f"#{'el' * bool(position)}if {' && '.join(tests)} && !defined(__clang__)"]
        lines += indented(statements)
    lines += ["#else", *indented(portable), "#endif"] if forms else indented(portable)
    return "\n".join([*lines, "}"])


def _words(library: Library, register: Register) -> dict[str, object]:
    dtype, lanes = register.dtype, range(register.lanes)
    word, mode, letter = _WORDS[dtype.bytes]
    return {
        **{"V": register, "T": TYPES[dtype], "N": register.lanes, "B": register.bits // 8},
        **{"word": word, "mode": mode, "d": letter, "bits": register.bits},
        **{"f": "f" * (dtype is DType.f32), "p": "ps" if dtype is DType.f32 else "pd"},
        "M": type_name(library, Register(DType[f"i{8 * dtype.bytes}"], register.lanes)),
        "copies": ", ".join("x" for _ in lanes),
        "iota": ", ".join(map(str, lanes)),
        "steps": ", ".join(f"from[step * {lane}]" for lane in lanes),
    }
