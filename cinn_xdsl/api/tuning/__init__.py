"""Gives kernels the scripts that tuning has found. Without records or `tune`, it imports nothing more."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import sched
from cinn_xdsl.runtime.storage.folders import TUNING, cached_names

DEFAULT_SECONDS = 15.0

_UNTUNABLE = {
    "cuda-sim": (
        "the simulator's times say nothing of a card's",
        'tune with target="cuda" on the card; the simulator then uses those records',
    ),
    "reference": ("it compiles no kernels", 'use target="cpu"'),
}


class TunedScripts:
    """Runs just before `sched-auto`. Each later run adds the same scripts as the first."""

    def __init__(self, options: CompileOptions) -> None:
        if options.tune and options.target in _UNTUNABLE:
            reason, hint = _UNTUNABLE[options.target]
            raise CinnValueError(f'cannot tune for the target "{options.target}": {reason}', hint=hint)
        if options.tune and options.opt_level == 0:
            raise CinnValueError(
                "cannot tune at opt_level 0: that code is for debugging, and is not meant to be fast",
                hint="leave out opt_level, or tune",
            )
        self._options = options
        self._scripts: dict[str, list[sched.ScriptOp]] | None = None

    @property
    def may_add(self) -> bool:
        """After the first run, whether it does."""
        return bool(self._options.tune or cached_names(TUNING) if self._scripts is None else self._scripts)

    def add_none(self) -> None:
        self._scripts = {}

    def __call__(self, module: ModuleOp) -> None:
        if self._scripts is None:
            self._scripts = self._find(module)
        for kernel in list(module.ops) if self._scripts else ():
            if isinstance(kernel, sched.KernelOp) and (scripts := self._scripts.get(kernel.label)):
                Rewriter.insert_op([script.clone() for script in scripts], InsertPoint.after(kernel))

    def _find(self, module: ModuleOp) -> dict[str, list[sched.ScriptOp]]:
        names = cached_names(TUNING)
        kernels = [op for op in module.ops if isinstance(op, sched.KernelOp)]
        if names and not self._options.tune:
            from cinn_xdsl.api.tuning.keys import outline_key

            outlines = {name.partition("-")[0] for name in names}
            kernels = [kernel for kernel in kernels if outline_key(kernel) in outlines]
        if not (self._options.tune or (names and kernels)):
            return {}
        from cinn_xdsl.api.tuning.lookup import scripts_for

        return scripts_for(module, kernels, self._options, set(names))
