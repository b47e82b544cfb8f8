"""What a case is, and how it ends."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cinn_xdsl import CinnError


@dataclass(frozen=True)
class Kind:
    """A family of cases, each of which follows from a seed."""

    check: Callable[[int, Path], bool]
    """Writes the input of a seed to an empty folder, and tries it. True if it was accepted, and False if it
    was refused as it should be. Any exception is a fault."""
    share: float = 1
    """How often it is drawn, beside the other kinds of a run."""


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """`accepted`, `refused` or `faulty`."""
    fault: str = ""
    """The same for faults that seem to have one cause."""
    details: str = ""


def refusing(check: Callable[[int, Path], object], share: float) -> Kind:
    """A kind of damaged input, which an error may refuse if it says where the damage is."""

    def accepts(seed: int, folder: Path) -> bool:
        try:
            check(seed, folder)
        except CinnError as error:
            if error.place is None:
                raise
            return False
        return True

    return Kind(accepts, share)


@contextmanager
def never_refused(what: str) -> Iterator[None]:
    """For the steps that must work on whatever has been accepted."""
    try:
        yield
    except CinnError as error:
        raise AssertionError(f"{what}: {error.message}") from error


def outcome_of(kind: Kind, seed: int, folder: Path) -> Outcome:
    try:
        return Outcome("accepted" if kind.check(seed, folder) else "refused")
    except Exception as error:
        return Outcome("faulty", _fault_of(error), traceback.format_exc())


def _fault_of(error: Exception) -> str:
    """The type, the compiler's last frame, and the start of the message without its names and numbers."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([frame for frame in frames if "cinn_xdsl" in Path(frame.filename).parts] or frames)[-1]
    message = str(getattr(error, "message", error)).strip().partition("\n")[0]
    gist = re.sub(r"'.*?'|`.*?`|[%@]\w+|-?\d[\w.+-]*", "_", message)[:60]
    return f"{type(error).__name__} in {Path(frame.filename).name}, {frame.name}: {gist}"
