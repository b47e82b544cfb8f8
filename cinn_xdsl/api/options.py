"""The options of `cinn.jit` and `cinn.compile`."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects.module import options_of, set_options

TARGETS = ("cpu", "cuda", "cuda-sim", "reference")

_CHOICES: dict[str, tuple[object, ...]] = {
    "target": TARGETS,
    "opt_level": (0, 1, 2, 3),
    "fast_math": (False, True),
    "grid_reduce": (False, True),
}


@dataclass(frozen=True)
class CompileOptions:
    """`None` leaves an option as the module has it."""

    target: str = "cpu"
    opt_level: int | None = None
    fast_math: bool | None = None
    grid_reduce: bool | None = None

    @property
    def is_for_gpu(self) -> bool:
        return self.target in ("cuda", "cuda-sim")

    @staticmethod
    def of(**options: Any) -> CompileOptions:
        checked: dict[str, Any] = {}
        for name, value in options.items():
            if name not in _CHOICES:
                known = ", ".join(field.name for field in fields(CompileOptions))
                raise CinnTypeError(f"there is no option `{name}`", hint=f"the options are {known}")
            choices = _CHOICES[name]
            if value not in choices:
                raise CinnValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
            # The listed choice is a plain Python value, where the given one may be NumPy's.
            checked[name] = choices[choices.index(value)]
        return CompileOptions(**checked)

    def record_in(self, module: ModuleOp) -> None:
        changes = {
            name: value for name, value in vars(self).items() if name != "target" and value is not None
        }
        set_options(module, replace(options_of(module), **changes))
