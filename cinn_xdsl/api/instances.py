"""Gives a program its code: that of a live program of the same structure, or else its own."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.launches import Launch, launches
from cinn_xdsl.api import counters
from cinn_xdsl.api.building import Code, Native, build, toolchain_of
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.sharing import Shelf, Slot, adapted, module_key
from cinn_xdsl.api.stages import Stages
from cinn_xdsl.api.tuning import TunedScripts


class Instance(NamedTuple):
    executable: Native
    launches: tuple[Launch, ...]
    source: str | None
    """`None` if it has another program's names in it."""
    held: object
    """What lets later programs find the code."""


class _Built(NamedTuple):
    module: ModuleOp
    tuned: TunedScripts
    code: Code
    launches: tuple[Launch, ...]


_BUILT: Shelf[_Built] = Shelf()


def instantiate(stages: Stages, options: CompileOptions) -> Instance:
    module = stages.settled()

    def build_own() -> _Built:
        lowered = stages.at("loop")
        return _Built(module, stages.tuned, build(lowered, options), tuple(launches(lowered)))

    # A search may find other scripts each time. If it does not, `build` still finds the code.
    slot: Slot[_Built] = Slot()
    if not options.tune:
        slot = _BUILT.slot((module_key(module), stages.surroundings(module), toolchain_of(options)))
    built, is_new = slot.get(build_own)
    if not is_new:
        executable = built.code.executable
        if (signature := adapted(executable.signature, built.module, module)) is not None:
            counters.count(plans_shared=1)
            stages.tuned = built.tuned
            # LLVM IR names no value of the module.
            source = built.code.source if options.target == "cpu" else None
            return Instance(executable.with_signature(signature), built.launches, source, slot)
        built = build_own()
    return Instance(built.code.executable, built.launches, built.code.source, (slot, built))
