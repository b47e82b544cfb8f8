"""Checks `cinn.target` and `cinn.options`. LLVM aborts the process on a machine that it does not know."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.verification.wording import error
from cinn_xdsl.base.gpu import MAX_THREADS, WARP, Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import options_of, target_of

_TRIPLE = re.compile(r"(x86_64|aarch64|arm64)(-\w+)?-(linux(-gnu|-musl)?|(darwin|macosx)[\d.]*)")

_X86_CPUS = re.compile(
    r"x86-64(-v[234])?|znver[1-5]|core2|nehalem|westmere|(sandy|ivy)bridge|haswell|broadwell|skylake(-avx512)?"
    r"|(cascade|cooper|tiger|rocket|alder|raptor|meteor|arrow|lunar)lake|icelake-(client|server)"
    r"|(sapphire|emerald|granite)rapids"
)
_ARM_CPUS = re.compile(r"generic|apple-m[1-4]|neoverse-[nv][12]|cortex-a(5[357]|7[235678])")

# Each feature, and the one that it builds on.
_X86_FEATURES: dict[str, str | None] = {
    **dict.fromkeys(("sse4.1", "popcnt", "bmi", "bmi2")),
    **{"sse4.2": "sse4.1", "avx": "sse4.2", "avx512f": "avx2"},
    **dict.fromkeys(("avx2", "fma", "f16c"), "avx"),
    **dict.fromkeys(("avx512bw", "avx512dq", "avx512vl"), "avx512f"),
    "avx512vbmi": "avx512bw",
}
_ARM_FEATURES: dict[str, str | None] = {"neon": None, "lse": None, "sve": "neon"}

# The least and the most of a tuning constant. A kernel may take several times `stack_bytes`.
_LIMITS = {
    "stack_bytes": (1, 256 * 1024),
    "max_additions": (2, 2**24),
    "tasks": (1, 2**16),
    "threads": (WARP, MAX_THREADS),
    "max_row_threads": (WARP, MAX_THREADS),
    "max_grid_x": (1, Gpu.max_grid_x),
    "shared_bytes": (1, Gpu.shared_bytes),
    "register_bytes": (1, 1024),
}
_USUAL_LIMITS = 1, 2**40


def check_settings(module: ModuleOp) -> None:
    if (level := options_of(module).opt_level) not in range(4):
        raise error(module, f"cinn.options has opt_level = {level}, but the levels are 0 to 3")
    target = target_of(module)
    faults = _gpu_faults(target) if isinstance(target, Gpu) else _cpu_faults(target)
    for fault in (*faults, *_constant_faults(target)):
        raise error(module, f"cinn.target has {fault}")


def _gpu_faults(target: Gpu) -> Iterator[str]:
    if not re.fullmatch(r"sm_\d{2,3}[af]?", target.arch):
        yield f'arch = "{target.arch}", but an architecture is written as "sm_90" is'
    for name in ("threads", "max_row_threads"):
        if (count := getattr(target, name)) % WARP:
            yield f"{name} = {count}, but a block is whole warps of {WARP}"


def _cpu_faults(target: Target) -> Iterator[str]:
    if target.vector_bytes not in (16, 32, 64):
        yield f"vector_bytes = {target.vector_bytes}, but a vector has 16, 32 or 64"
    host = Target.detected()
    if (target.triple, target.cpu, target.features) == (host.triple, host.cpu, host.features):
        return
    if target.triple != host.triple and not _TRIPLE.fullmatch(target.triple):
        yield f'triple = "{target.triple}", but the targets are x86_64 and aarch64, on Linux and macOS'
    cpus, known = (_X86_CPUS, _X86_FEATURES) if target.is_x86 else (_ARM_CPUS, _ARM_FEATURES)
    if (target.is_x86, target.cpu) != (host.is_x86, host.cpu) and not cpus.fullmatch(target.cpu):
        usual = "x86-64-v3" if target.is_x86 else "generic"
        yield f'cpu = "{target.cpu}", which is no known processor of {target.triple}: try "{usual}"'
    features = target.features.split(",") if target.features else []
    for feature in features:
        name = feature[1:]
        if feature[:1] not in ("+", "-") or name not in known:
            yield f'the feature "{feature}", but each is + or -, and one of {", ".join(known)}'
        needed: str | None = name
        while feature.startswith("+") and needed:
            if f"-{needed}" in features:
                yield f"both {feature} and -{needed}"
            needed = known.get(needed)


def _constant_faults(target: Target | Gpu) -> Iterator[str]:
    for name, value in asdict(target).items():
        least, most = _LIMITS.get(name, _USUAL_LIMITS)
        if type(value) is int and not least <= value <= most:
            yield f"{name} = {value}, but it must be from {least} to {most}"
