"""Finds any pass by name: ours, those of loaded files, and those that installed packages add."""

from __future__ import annotations

import dataclasses
import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeAlias

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ArgSpecConvertible, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from cinn_xdsl.base.errors import CinnError, CinnTypeError, CinnValueError, place_of_definition
from cinn_xdsl.frontends.blame import blamed
from cinn_xdsl.passes.registry import load_pass, pass_names
from cinn_xdsl.passes.running import defined_at, stage_for

GROUP = "cinn_xdsl.passes"
"""Each entry point in this group has the name of a pass, and leads to it."""

Others: TypeAlias = Mapping[str, Callable[[], type[ModulePass]]]

LOADED: dict[str, type[ModulePass]] = {}
"""The passes of the files that the running command has loaded."""

_DEFINED: ContextVar[list[type[ModulePass]] | None] = ContextVar("defined", default=None)


def note_definition(defined: type[ModulePass]) -> None:
    if (found := _DEFINED.get()) is not None:
        found.append(defined)


@contextmanager
def loading(names: Mapping[str, object]) -> Iterator[None]:
    """Add to `LOADED` the passes that are defined meanwhile, and those that `names` holds afterwards."""
    token = _DEFINED.set(defined := list[type[ModulePass]]())
    try:
        yield
    finally:
        _DEFINED.reset(token)
    for found in (*defined, *filter(_is_pass, names.values())):
        assert isinstance(found, type)
        if found.name not in pass_names() or load_pass(found.name) is not found:  # type: ignore[attr-defined]
            _add(found)


def _is_pass(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, ModulePass) and hasattr(value, "name")


def _add(found: type[ModulePass]) -> None:
    other = load_pass(found.name) if found.name in pass_names() else LOADED.setdefault(found.name, found)
    if other is not found:
        raise _clash(found.name, [f"at {defined_at(other)}" if defined_at(other) else "ours"], found)


def _clash(name: str, others: Iterable[str], found: type[ModulePass] | None = None) -> CinnError:
    return CinnValueError(
        f"there is more than one pass called {name}",
        place=None if found is None else defined_at(found),
        hint="\n".join([*(f"one is {other}" for other in others), "each needs a name of its own"]),
    )


def plug_ins() -> dict[str, list[EntryPoint]]:
    """What installed packages offer under each name. None of them is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name, []).append(entry)
    return found


def load_plug_in(name: str, entries: list[EntryPoint]) -> type[ModulePass]:
    origins = [f"{entry.value} in the package {entry.dist.name if entry.dist else '?'}" for entry in entries]
    if len({entry.value for entry in entries}) > 1 or name in pass_names():
        raise _clash(name, ["ours", *origins] if name in pass_names() else origins)
    lead = f"cannot load the pass {name}, which is {origins[0]}"
    try:
        found: type[ModulePass] = entries[0].load()
    except (Exception, SystemExit) as error:
        raise blamed(error, lead) from error
    if not _is_pass(found):
        hint = "the entry point must lead to what @rewrite_pass makes, or to a subclass of ModulePass"
        raise CinnTypeError(f"{lead}: that is not a pass", hint=hint)
    if found.name != name:
        hint = "give the entry point the name of its pass"
        raise CinnValueError(f"{lead}: that pass is called {found.name}", place=defined_at(found), hint=hint)
    return found


def find_pass(name: str, others: Others | None = None) -> type[ModulePass]:
    """`others` come last, so that a pass which xDSL adds never takes the place of a user's."""
    if name in pass_names():
        return load_pass(name)
    installed = plug_ins()
    if name in installed:
        found = load_plug_in(name, installed[name])
        if LOADED.get(name, found) is not found:
            raise _clash(name, [f"the plug-in {installed[name][0].value}"], LOADED[name])
        return found
    if name in LOADED:
        return LOADED[name]
    if others is not None and name in others:
        return others[name]()
    close = difflib.get_close_matches(name, [*pass_names(), *LOADED, *installed], n=1)
    usual = "see cinn-opt --list-passes; for your own, use --load, or in Python give the pass itself"
    hint = f"did you mean {close[0]}?" if close else usual
    raise CinnValueError(f"there is no pass `{name}`", hint=hint)


def parse_passes(text: str, others: Others | None = None) -> list[ModulePass]:
    """The passes of a pipeline such as `cse,scale{by=2}`."""
    try:
        specs = list(parse_pipeline(re.sub(r",\s+", ",", text.strip())))
    except ArgSpecParseError as error:
        raise CinnValueError(
            str(error).rstrip(), hint="a pass is written `name` or `name{option=1}`"
        ) from None
    return [_made(find_pass(spec.name, others), spec) for spec in specs]


def _made(kind: type[ModulePass], spec: ArgSpec) -> ModulePass:
    if inspect.isabstract(kind):
        hint = "give it `def apply(self, ctx, module)`, which changes the module in place"
        raise CinnTypeError(f"the pass {kind.name} has no method `apply`", place=defined_at(kind), hint=hint)
    _check_options(kind)
    # xDSL would refuse `by=2` for a float.
    floats = {field.name for field in dataclasses.fields(kind) if field.type in (float, "float")}
    given = {
        name: tuple(float(value) if name in floats and type(value) is int else value for value in values)
        for name, values in spec.normalize_parameter_names().parameters.items()
    }
    try:
        return kind.from_spec(ArgSpec(spec.name, given))
    except ValueError as error:
        message = f"bad options for {spec.name}: {error}"
        raise CinnValueError(message, hint=f"{usage_of(kind)}  {help_of(kind)}".rstrip()) from None
    except Exception as error:
        raise blamed(error, f"cannot make the pass {kind.name}", defined_at(kind)) from error


def _check_options(kind: type[ModulePass]) -> None:
    declared = (name for name, type in inspect.get_annotations(kind).items() if "ClassVar" not in str(type))
    if "__dataclass_fields__" not in vars(kind) and (options := set(declared) - {"name", "stage"}):
        raise CinnTypeError(
            f"the pass {kind.name} has the option `{min(options)}`, but is not a dataclass",
            place=defined_at(kind),
            hint="decorate it with @dataclass(frozen=True)",
        )


def usage_of(kind: type[ArgSpecConvertible]) -> str:
    """The name, with each option at its default."""
    shown = {field.name: _shown(field.default) for field in dataclasses.fields(kind) if field.name != "name"}
    options = " ".join(f"{name}={default}" for name, default in shown.items())
    return f"{kind.name}{{{options}}}" if options else kind.name


def _shown(default: object) -> str:
    if default is dataclasses.MISSING or default is None or default == ():
        return "..."
    if isinstance(default, tuple):
        return ",".join(map(_shown, default))
    return str(default).lower() if isinstance(default, bool) else str(default)


def help_of(kind: type[ModulePass]) -> str:
    """The first line of the docstring. That which `dataclass` makes up is no help."""
    upstream = {"cse": "Merge equal ops (xDSL's).", "dce": "Erase ops whose results are unused (xDSL's)."}
    line = upstream.get(kind.name) or (kind.__doc__ or "").strip().partition("\n")[0]
    return "" if line.startswith(f"{kind.__name__}(") else line


def resolved(passes: Any) -> tuple[ModulePass, ...]:
    """The passes that a list of classes, instances and names stands for, each fit to run at a stage."""
    is_one = isinstance(passes, str | ModulePass) or callable(passes)
    if not is_one and (not isinstance(passes, Iterable) or isinstance(passes, set | frozenset | Mapping)):
        raise CinnTypeError(f"passes must be a list of passes or their names, not {passes!r}")
    found = tuple(each for given in ([passes] if is_one else passes) for each in _instances(given))
    for each in found:
        stage_for(each)
    return found


def _instances(given: Any) -> list[ModulePass]:
    if isinstance(given, str):
        return parse_passes(given)
    kind = given if isinstance(given, type) else type(given)
    if not issubclass(kind, ModulePass):
        raise CinnTypeError(
            f"{getattr(given, '__name__', None) or repr(given)} is not a pass",
            place=place_of_definition(given),
            hint='make one of a pattern with @rewrite_pass("my-pass", stage="hlir"), or subclass ModulePass',
        )
    if not _is_pass(kind):
        hint = 'give it one, as in name = "my-pass"'
        raise CinnTypeError(f"the pass {kind.__name__} has no name", place=defined_at(kind), hint=hint)
    return [_made(kind, ArgSpec(kind.name, {})) if given is kind else given]
