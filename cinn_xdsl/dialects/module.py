"""What a module says about itself: its stage, target and options, and its entry function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    TensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import versions
from cinn_xdsl.dialects.attributes import ArrayType, brief
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.wording import counted

STAGES = ("hlir", "fused", "sched", "loop")

_STAGE, _TARGET, _OPTIONS = "cinn.stage", "cinn.target", "cinn.options"
PARTITIONED = "cinn.partitioned"
_INPUTS, _OUTPUTS = "cinn.inputs", "cinn.outputs"
_WRITE_BACK = "cinn.write_back"


@dataclass(frozen=True)
class Options:
    """The options that change the code."""

    opt_level: int = 2
    fast_math: bool = False
    grid_reduce: bool = True
    """Whether a schedule may split a reduction across blocks."""


_Record = TypeVar("_Record", Target, Gpu, Options)


def stage_of(module: ModuleOp) -> str:
    """The last stage that the module has completed."""
    stage = module.attributes.get(_STAGE, StringAttr(STAGES[0]))
    if not isinstance(stage, StringAttr) or stage.data not in STAGES:
        raise CinnValueError(f"{_STAGE} is {stage}, not one of {', '.join(STAGES)}", place=place_of(module))
    return stage.data


def set_stage(module: ModuleOp, stage: str) -> None:
    module.attributes[_STAGE] = StringAttr(stage)


def target_of(module: ModuleOp) -> Target | Gpu:
    """The machine that the module is compiled for: this one's CPU, unless it says otherwise."""
    if (entries := module.attributes.get(_TARGET)) is None:
        return Target.host()
    if isinstance(entries, DictionaryAttr) and "arch" in entries.data:
        return _read(module, _TARGET, Gpu())
    return _read(module, _TARGET, Target())


def cpu_of(module: ModuleOp) -> Target:
    target = target_of(module)
    assert isinstance(target, Target)
    return target


def gpu_of(module: ModuleOp) -> Gpu:
    target = target_of(module)
    assert isinstance(target, Gpu)
    return target


def set_target(module: ModuleOp, target: Target | Gpu) -> None:
    if isinstance(target, Gpu):
        _write(module, _TARGET, target, always=("arch", "multiprocessors"))
    else:
        _write(module, _TARGET, target, always=("triple", "cpu", "features", "vector_bytes"))


def choose_target(module: ModuleOp, machine: Target | Gpu) -> None:
    """Record `machine`, unless the module has one of that kind. Only unscheduled IR can change kinds."""
    if _TARGET in module.attributes:
        if type(target_of(module)) is type(machine):
            return
        if (stage := stage_of(module)) in ("sched", "loop"):
            kind, name, other = (
                ("a CPU", "cpu", "a GPU") if isinstance(machine, Gpu) else ("a GPU", "cuda", "a CPU")
            )
            raise CinnValueError(
                f"this module is at the {stage} stage for {kind}, and cannot be compiled for {other}",
                place=place_of(module),
                hint=f"compile it for {name}, or start from the hlir or fused stage",
            )
    set_target(module, machine)


def options_of(module: ModuleOp) -> Options:
    return _read(module, _OPTIONS, Options())


def set_options(module: ModuleOp, options: Options) -> None:
    _write(module, _OPTIONS, options)


def check_attribute_names(module: ModuleOp) -> None:
    """A misspelt `cinn.options` would otherwise be ignored."""
    functions = ((op, (_INPUTS, _OUTPUTS, _WRITE_BACK)) for op in module.ops if isinstance(op, FuncOp))
    for op, known in ((module, (_STAGE, _TARGET, _OPTIONS, PARTITIONED, versions.ATTRIBUTE)), *functions):
        for name in op.attributes:
            if name.startswith("cinn.") and name not in known:
                raise CinnValueError(
                    f"{op.name} has no attribute {name}",
                    place=place_of(op),
                    hint=f"it has {', '.join(known)}",
                )


def entry_function(module: ModuleOp) -> FuncOp:
    """The function to compile: `@main`, or the only one. It is a `func.func` at every stage."""
    functions = [op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks]
    chosen = [op for op in functions if op.sym_name.data == "main"] or functions
    if len(chosen) != 1:
        raise CinnValueError(
            f"the module has {len(functions)} functions, and none is called @main",
            place=place_of(functions[-1] if functions else module),
        )
    return chosen[0]


def set_names(function: FuncOp, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    function.attributes[_INPUTS] = ArrayAttr(map(StringAttr, inputs))
    function.attributes[_OUTPUTS] = ArrayAttr(map(StringAttr, outputs))


def names_of(function: FuncOp) -> tuple[list[str], list[str]]:
    """The names of the inputs and outputs. Inputs that were given none take those of their SSA values."""
    hints = [argument.name_hint for argument in function.args]
    inputs = [hint if hint and hints.count(hint) == 1 else f"input{n}" for n, hint in enumerate(hints)]
    outputs = [f"output{n}" for n in range(len(function.function_type.outputs))]
    return _names(function, _INPUTS, inputs), _names(function, _OUTPUTS, outputs)


def _names(function: Operation, key: str, default: list[str]) -> list[str]:
    if (given := function.attributes.get(key)) is None:
        return default
    items: Sequence[Attribute] = given.data if isinstance(given, ArrayAttr) else ()
    names = [item.data for item in items if isinstance(item, StringAttr)]
    if len(set(names)) != len(default) or len(items) != len(default):
        raise CinnValueError(
            f"{key} must be {counted(len(default), 'distinct string')}, not {given}", place=place_of(function)
        )
    return names


def set_write_backs(function: FuncOp, write_backs: Mapping[int, int]) -> None:
    """Say, by their positions, which results are stored into which of the caller's arrays."""
    function.attributes.pop(_WRITE_BACK, None)
    if write_backs:
        pairs = (ArrayAttr(IntegerAttr(at, 64) for at in pair) for pair in sorted(write_backs.items()))
        function.attributes[_WRITE_BACK] = ArrayAttr(pairs)


def write_backs_of(function: FuncOp) -> dict[int, int]:
    """The position of the input that each such result is stored into."""
    given = function.attributes.get(_WRITE_BACK, ArrayAttr(()))
    inputs, results = function.function_type.inputs.data, function.function_type.outputs.data
    found: dict[int, int] = {}

    def refusal(problem: str) -> CinnValueError:
        return CinnValueError(f"{_WRITE_BACK} {problem}", place=place_of(function))

    for pair in given.data if isinstance(given, ArrayAttr) else [None]:
        items: Sequence[Attribute] = pair.data if isinstance(pair, ArrayAttr) else ()
        numbers = [item.value.data for item in items if isinstance(item, IntegerAttr)]
        if len(items) != 2 or len(numbers) != 2:
            raise refusal(
                f"must list pairs of a result's position and an input's, as in [[0, 1]], not {given}"
            )
        result, input = numbers
        if result not in range(len(results)) or input not in range(len(inputs)):
            have = f"{counted(len(results), 'result')} and {counted(len(inputs), 'input')}"
            raise refusal(f"stores result {result} into input {input}, but the function has {have}")
        if result in found or input in found.values():
            raise refusal(f"lists result {result} or input {input} twice")
        if results[result] != inputs[input] or not isinstance(inputs[input], ArrayType | TensorType):
            types = f"{brief(results[result])}, into input {input}, which is {brief(inputs[input])}"
            raise refusal(f"cannot store result {result}, which is {types}")
        found[result] = input
    return found


def _write(module: ModuleOp, key: str, record: _Record, always: Sequence[str] = ()) -> None:
    """Store the fields that are in `always`, or differ from their defaults."""
    entries: dict[str, Attribute] = {}
    for field in fields(record):
        if (value := getattr(record, field.name)) != field.default or field.name in always:
            if isinstance(value, bool):
                entries[field.name] = BoolAttr.from_bool(value)
            else:
                entries[field.name] = StringAttr(value) if isinstance(value, str) else IntegerAttr(value, 64)
    module.attributes.pop(key, None)
    if entries:
        module.attributes[key] = DictionaryAttr(entries)


def _read(module: ModuleOp, key: str, defaults: _Record) -> _Record:
    entries = module.attributes.get(key, DictionaryAttr({}))
    if not isinstance(entries, DictionaryAttr):
        raise CinnValueError(f"{key} must be a dictionary, not {entries}", place=place_of(module))
    kinds = {field.name: type(getattr(defaults, field.name)) for field in fields(defaults)}
    values: dict[str, Any] = {}
    for name, value in entries.data.items():
        if kinds.get(name) is str and isinstance(value, StringAttr):
            values[name] = value.data
        elif kinds.get(name) in (int, bool) and isinstance(value, IntegerAttr):
            values[name] = kinds[name](value.value.data)
        else:
            known = ", ".join(f"{known} ({kind.__name__})" for known, kind in kinds.items())
            raise CinnValueError(
                f"{key} cannot hold {name} = {value}", place=place_of(module), hint=f"it has {known}"
            )
    return replace(defaults, **values)
