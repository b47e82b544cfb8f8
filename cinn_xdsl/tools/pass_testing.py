"""Assertions for the tests of a pass: what the IR looks like after it, and that the results are the same."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from io import StringIO
from typing import Any, TypeAlias

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.verification import verify_program
from cinn_xdsl.api.compiling import compile
from cinn_xdsl.api.images import machine_for
from cinn_xdsl.api.instances import with_options
from cinn_xdsl.api.jit.jitted import jit
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.stages import Stages
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError
from cinn_xdsl.dialects.module import STAGES, choose_target, stage_of
from cinn_xdsl.dialects.reading import parse_module, read_text
from cinn_xdsl.dialects.sizes import adopted_copy
from cinn_xdsl.passes.joining import by_stage
from cinn_xdsl.tools.comparing import difference, tolerance_for
from cinn_xdsl.tools.inputs import make_inputs

Source: TypeAlias = str | os.PathLike[str] | ModuleOp
"""Textual IR, the path of a file of it, or a module."""


def assert_filecheck(passes: Any, source: Source, checks: str | None = None, **options: Any) -> None:
    """Take `source` to the stage of `passes`, run them, and match the IR with FileCheck's `CHECK` lines.

    Those are in `checks`, or else in the source's own comments. `options` are those of `cinn.compile`.
    """
    __tracebackhide__ = True
    module, text, file = _read(source)
    checked = CompileOptions.of(passes=passes, **options)
    choose_target(module := with_options(module, checked), machine_for(checked))
    stage = max(by_stage(checked.passes, module), key=STAGES.index, default=stage_of(module))
    result = f"{Stages(module, checked).at(stage)!s}\n"
    report = _filecheck(result, *((text, file) if checks is None else (checks, "<checks>")))
    if report is not None:
        raise AssertionError(f"{report}\nthe IR at the {stage} stage is:\n{result}")


def _filecheck(text: str, checks: str, file: str) -> str | None:
    """What FileCheck says, if it fails."""
    try:
        from filecheck.finput import FInput
        from filecheck.matcher import Matcher
        from filecheck.options import Options
        from filecheck.parser import Parser, pattern_for_opts
    except ImportError:
        raise CinnError(
            "assert_filecheck needs the package filecheck", hint="pip install filecheck"
        ) from None
    options = Options(file, "<IR>")
    parser = Parser(options, StringIO(checks), *pattern_for_opts(options))
    matcher = Matcher(options, FInput("<IR>", text), parser)
    matcher.stderr = report = StringIO()
    return report.getvalue() if matcher.run() else None


def assert_same_results(
    passes: Any,
    source: Source | Callable[..., Any],
    *inputs: Any,
    tolerance: float | None = None,
    extents: Mapping[str, int] | None = None,
    **options: Any,
) -> None:
    """Compile `source` with `passes` and without, run both, and compare every output.

    A NumPy function needs its `inputs`. For IR they are random unless given, with `extents` for the symbols.
    Floats are compared as by `cinn-run --check`, unless `tolerance` is given, and with 0 they must be equal.
    """
    __tracebackhide__ = True
    checked = CompileOptions.of(passes=passes, **options)
    if checked.target == "reference" and any(getattr(p, "stage", "") in STAGES[2:] for p in checked.passes):
        hint = 'use target="cpu"'
        raise CinnValueError("the reference target never runs a pass of the sched or loop stage", hint=hint)
    if callable(source):
        programs = [jit(source, passes=each, **options).compile(*inputs) for each in ((), checked.passes)]
        arrays = dict(zip(programs[0].inputs, _arguments(programs[0], inputs)))
    else:
        module = _read(source)[0]
        programs = [compile(module, passes=each, **options) for each in ((), checked.passes)]
        parameters = programs[0]._signature.inputs
        if inputs and len(inputs) != len(parameters):
            raise CinnTypeError(f"the module takes {len(parameters)} inputs, but got {len(inputs)}")
        arrays = dict(zip(programs[0].inputs, inputs)) or make_inputs(
            module, parameters, {}, extents or {}, 0
        )
    before, after = (program.run(arrays) for program in programs)
    label = ", ".join(each.name for each in checked.passes)
    if (old := _types(before)) != (new := _types(after)):
        raise AssertionError(f"the outputs were {old}, and after {label} they are {new}")
    if tolerance is None:
        tolerance = tolerance_for(programs[0]._module)
    for name, expected in before.items():
        if found := difference(after[name], expected, tolerance):
            raise AssertionError(
                f"{label} changed {found.count} of {expected.size} elements of {name}: "
                f"at {found.index} it was {found.expected}, and is now {found.actual}"
            )


def _arguments(program: Any, inputs: tuple[Any, ...]) -> list[Any]:
    """The arrays of a call, without its static arguments."""
    return list(program._binding.inputs(inputs, {}))


def _types(outputs: Mapping[str, NDArray[Any]]) -> str:
    return ", ".join(f"{name}: {DType.of(array.dtype)}{list(array.shape)}" for name, array in outputs.items())


def _read(source: Source) -> tuple[ModuleOp, str, str]:
    """A verified module of our own, its text, and the name of that."""
    if isinstance(source, ModuleOp):
        module = adopted_copy(source)
        text, file = "", "<module>"
    elif isinstance(source, str | os.PathLike):
        is_text = isinstance(source, str) and "func.func" in source
        text, file = (str(source), "<string>") if is_text else (read_text(source), os.fspath(source))
        module = parse_module(text, file)
    else:
        hint = "for a function, give cinn.jit(function).trace(...)" if callable(source) else None
        raise CinnTypeError(
            f"the source must be IR, a path or a module, not {type(source).__name__}", hint=hint
        )
    verify_program(module)
    return module, text, file
