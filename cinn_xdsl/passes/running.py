"""Runs one pass, for the pipeline and for `cinn-opt`. What goes wrong in a user's is put down to it."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from cinn_xdsl.analysis.verification import verify_module
from cinn_xdsl.base.errors import CinnError, CinnValueError, Place, place_of_definition
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import STAGES
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned, subgraphs_of
from cinn_xdsl.frontends.blame import blamed

# Those of the pipeline's own passes that a user may add among theirs. The others would not bear a second run.
_STAGE_OF_OURS = {"hlir-decompose": "hlir", "hlir-simplify": "hlir", "sched-apply": "sched"}
_PARTITION = "hlir-partition"


class Watcher(Protocol):
    def before(self, name: str, module: ModuleOp) -> None: ...

    def after(self, name: str, module: ModuleOp, seconds: float) -> None: ...


_WATCHERS: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


def watched_by(watcher: Watcher) -> AbstractContextManager[None]:
    return _watching((*_WATCHERS.get(), watcher))


def unwatched() -> AbstractContextManager[None]:
    """For passes on a trial copy, which are no part of the program's story."""
    return _watching(())


@contextmanager
def _watching(watchers: tuple[Watcher, ...]) -> Iterator[None]:
    token = _WATCHERS.set(watchers)
    try:
        yield
    finally:
        _WATCHERS.reset(token)


def run_pass(each: ModulePass, context: Context, module: ModuleOp, verify: bool) -> None:
    """Watchers see the module before the verifier does, so they can show what is wrong with it.

    In a partitioned module, the pass runs on each subgraph.
    """
    if each.name != _PARTITION and is_partitioned(module):
        for inner in subgraphs_of(module).values():
            run_pass(each, context, inner, verify)
        if verify:
            verify_after(each, module)
        return
    if each.name != _PARTITION and is_ours(type(each)) and (op := first_for_host(module)):
        message = f"the pass {each.name} cannot work on a function with foreign ops or opaque values"
        raise CinnValueError(message, place=place_of(op), hint=f"run {_PARTITION} first")
    watchers = _WATCHERS.get()
    for watcher in watchers:
        watcher.before(each.name, module)
    start = time.perf_counter()
    if is_ours(type(each)):
        # An exception in one of ours is a bug, and keeps its traceback.
        each.apply(context, module)
    else:
        _apply_foreign(each, context, module)
    seconds = time.perf_counter() - start
    for watcher in watchers:
        watcher.after(each.name, module, seconds)
    if verify:
        verify_after(each, module)


def is_ours(kind: type[ModulePass]) -> bool:
    return kind.__module__.startswith("cinn_xdsl.")


def _apply_foreign(each: ModulePass, context: Context, module: ModuleOp) -> None:
    try:
        result: object = each.apply(context, module)
    except Exception as error:
        lead = f"the pass {each.name} failed"
        if type(each).__module__.startswith("xdsl.") or isinstance(error, DiagnosticException):
            # That is how xDSL's passes refuse, with any exception.
            reason = str(error) or type(error).__name__
            raise blamed(CinnValueError(reason).with_traceback(error.__traceback__), lead) from error
        raise blamed(error, lead, defined_at(type(each))) from error
    if isinstance(result, ModuleOp) and result is not module:
        hint = "a pass changes the module that it is given, in place"
        raise CinnValueError(
            f"the pass {each.name} returns a module", place=defined_at(type(each)), hint=hint
        )


def verify_after(
    each: ModulePass, module: ModuleOp, verify: Callable[[ModuleOp], None] = verify_module
) -> None:
    try:
        verify(module)
    except Exception as error:
        if not isinstance(error, CinnError) and is_ours(type(each)):
            raise
        # The verifiers expect what text can say, and Python can build worse.
        refusal = error if isinstance(error, CinnError) else CinnValueError(f"the IR is malformed: {error!r}")
        place = defined_at(type(each))
        refusal.hint = f"the pass {each.name} made this invalid IR" + (f"; it is at {place}" if place else "")
        raise refusal from None


def defined_at(kind: type[ModulePass]) -> Place | None:
    """The line that defines a user's pass."""
    place: Place | None = getattr(kind, "_place", None)
    if place is None and not kind.__module__.startswith(("cinn_xdsl.", "xdsl.")):
        return place_of_definition(inspect.unwrap(kind.apply))
    return place


def stage_for(each: ModulePass) -> str | None:
    """The stage at which a pass joins the pipeline. One of xDSL's has none of its own."""
    if is_ours(type(each)) and each.name not in _STAGE_OF_OURS:
        raise CinnValueError(
            f"the pass {each.name} is part of the pipeline, and cannot be added to it",
            hint=f"of the compiler's passes, only these can: {', '.join([*_STAGE_OF_OURS, 'cse', 'dce'])}",
        )
    stage: str | None = getattr(each, "stage", _STAGE_OF_OURS.get(each.name))
    if stage is not None and stage not in STAGES:
        raise no_such_stage(type(each), stage)
    return stage


def no_such_stage(kind: type[ModulePass], stage: object) -> CinnError:
    return CinnValueError(
        f"the pass {getattr(kind, 'name', kind.__name__)} is for the stage {stage!r}, which does not exist",
        place=defined_at(kind),
        hint=f"the stages are {', '.join(STAGES)}",
    )
