"""From a module to all that a `Program` is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.launches import launches
from cinn_xdsl.api import builds
from cinn_xdsl.api.building import build
from cinn_xdsl.api.builds import Build
from cinn_xdsl.api.images import image_of, machine_for
from cinn_xdsl.api.keys import adapted, module_key, sites_in
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Instance
from cinn_xdsl.api.stages import Stages
from cinn_xdsl.backends.reference.evaluator import Evaluator
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.dialects.module import (
    Options,
    choose_target,
    entry_function,
    options_of,
    set_options,
    target_of,
    write_backs_of,
)
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned
from cinn_xdsl.passes.pipelines import load_pipeline
from cinn_xdsl.runtime import native

# Importing is part of starting up, so the first compile takes no longer than the others.
load_pipeline()


def instantiate(module: ModuleOp, options: CompileOptions, later: Sequence[ModuleOp] = ()) -> Instance:
    """`later` are forms of the module that our own passes would not make."""
    with paused_collector():
        module = with_options(module, options)
        write_backs = write_backs_of(entry_function(module))
        if options.selection or is_partitioned(module) or first_for_host(module):
            # Importing it would slow the start of every other program.
            from cinn_xdsl.api.partitioned import Partitioned

            parts = Partitioned(module, options, instantiate)
            return Instance(options, parts.plan, lambda: parts, write_backs, parts.launches, parts.foreign)
        stages = Stages(module, options, later)
        if options.target == "reference":
            return Instance(options, Evaluator(stages.for_reference()), lambda: stages, write_backs)
        choose_target(module, machine_for(options))
        return replace(_native(stages, options), write_backs=write_backs)


def with_options(module: ModuleOp, options: CompileOptions) -> ModuleOp:
    """A copy that records those which were given."""
    given = {field.name: getattr(options, field.name) for field in fields(Options)}
    changes = {name: value for name, value in given.items() if value is not None}
    set_options(module := module.clone(), replace(options_of(module), **changes))
    return module


def _native(stages: Stages, options: CompileOptions) -> Instance:
    # A search may find other scripts each time, and a registered kernel is Python, which has no key.
    is_lowered = bool(options.tune) or stages.has_custom_calls()
    module = stages.at("loop") if is_lowered else stages.settled()
    own: list[Build] = []

    def compile() -> Build:
        if not options.is_for_gpu:
            native.prepare()
        lowered = module if is_lowered else stages.at("loop")
        source, executable, held = build(lowered, options)
        described = options.target, target_of(lowered), options_of(lowered).opt_level
        image = image_of(executable, *described, tuple(launches(lowered)))
        own.append(Build(image, executable, sites_in(module, image.signature), held, source, stages.tuned))
        return own[0]

    key: str | None
    found, slot = builds.find(key := builds.key_of(module_key(module), options), compile)
    if not own and (signature := adapted(found.image.signature, found.sites, module)) is None:
        found, key = compile(), None
    if own:
        image, executable, source = found.image, found.executable, found.source
    else:
        assert signature is not None
        image, executable = (
            replace(found.image, signature=signature),
            found.executable.with_signature(signature),
        )
        # LLVM IR names no value of the module.
        source = found.source if options.target == "cpu" else None
        if found.tuned is not None and not is_lowered:
            stages.tuned = found.tuned
    held = slot, found
    return Instance(options, executable, lambda: stages, {}, image.launches, (), image, source, key, held)
