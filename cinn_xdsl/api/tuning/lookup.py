"""Finds the records of a module's kernels, and has those searched that have not been for long enough."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis import loops
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.tuning import DEFAULT_SECONDS, keys
from cinn_xdsl.api.tuning.isolation import Surroundings
from cinn_xdsl.api.tuning.records import NewerRecord, Record
from cinn_xdsl.api.tuning.renaming import carried_over
from cinn_xdsl.api.tuning.store import Store
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.hlir.loops import ops_within, variables_within
from cinn_xdsl.dialects.module import Options, entry_function, options_of, target_of
from cinn_xdsl.passes.pipelines import run_pipeline
from cinn_xdsl.passes.running import unwatched
from cinn_xdsl.runtime.storage.folders import TUNING, cache_folder


@dataclass
class Entry:
    """The kernels of a module that share a key."""

    key: str
    kernels: list[sched.KernelOp]
    calls: int
    record: Record
    """For the first of them."""
    may_replace: bool = True


def scripts_for(
    module: ModuleOp, kernels: Sequence[sched.KernelOp], options: CompileOptions, files: Collection[str]
) -> dict[str, list[sched.ScriptOp]]:
    """By the name of each kernel. `files` are those in the folder of records."""
    entries = _entries(module, kernels, options)
    store, surroundings = Store(cache_folder(TUNING)), Surroundings(module)
    for entry in entries:
        if f"{entry.key}.mlir" in files:
            try:
                entry.record = _usable(store.read(entry.key), entry.kernels[0], surroundings)
            except CinnError as error:
                store.give_up_on(entry.key, error, bool(options.tune))
                entry.may_replace = not isinstance(error, NewerRecord)
    if options.tune:
        from cinn_xdsl.api.tuning.session import tune

        tune(module, entries, store, DEFAULT_SECONDS if options.tune is True else options.tune)
    return {
        kernel.label: carried_over(entry.record.scripts, entry.record.kernel, kernel)
        for entry in entries
        for kernel in (entry.kernels if entry.record.scripts else ())
    }


def _entries(module: ModuleOp, kernels: Sequence[sched.KernelOp], options: CompileOptions) -> list[Entry]:
    """With no records yet, for the kernels that are called and that nobody has scheduled."""
    ops, variables = ops_within(entry_function(module).body.block), variables_within(module)
    calls = Counter(name for op in ops if isinstance(op, sched.CallOp) for name in op.callees)
    # The simulator runs what the card would.
    target = "cuda" if options.is_for_gpu else options.target
    # The debugging JIT checks the schedule that would run without it.
    if (settings := options_of(module)).opt_level == 0:
        settings = replace(settings, opt_level=Options.opt_level)
    entries: dict[str, Entry] = {}
    for kernel in loops.unscheduled_kernels(module):
        # Alone, a kernel would have no value for the variable of a loop around its call.
        if (
            kernel.label in calls
            and kernel in kernels
            and not (variables and variables & loops.names_in(kernel))
        ):
            key = keys.key_of(kernel, target, target_of(module), settings)
            entry = entries.setdefault(key, Entry(key, [], 0, Record(kernel, target)))
            entry.kernels.append(kernel)
            entry.calls += calls[kernel.label]
    return list(entries.values())


def _usable(record: Record, kernel: sched.KernelOp, surroundings: Surroundings) -> Record:
    """The record in the names of `kernel`. Its scripts are tried while the default can still stand in."""
    scripts = carried_over(record.scripts, record.kernel, kernel)
    if scripts:
        with unwatched():
            run_pipeline(surroundings.program(kernel, scripts))
    return replace(record, kernel=kernel, scripts=scripts)
