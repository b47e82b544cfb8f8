"""Finds the line of a user's pass or kernel that an error should name."""

from __future__ import annotations

from traceback import walk_tb

from cinn_xdsl.base.errors import CinnError, CinnValueError, Place


def calling_line() -> Place | None:
    """The line of the user's that is running."""
    from cinn_xdsl.frontends.tracer.user_code import user_place

    return user_place()


def raising_line(error: BaseException) -> Place | None:
    """The last line of the user's that ran before `error`."""
    # It brings the whole tracer with it, which `cinn-opt` does not otherwise need.
    from cinn_xdsl.frontends.tracer.user_code import is_library

    lines = [Place(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        lines.append(Place(error.filename, error.lineno, error.offset or 0, error.text))
    # The methods that `dataclass` writes, and annotations that are evaluated, are in no file.
    return next((at for at in reversed(lines) if not is_library(at.file) and at.file != "<string>"), None)


def blamed(error: BaseException, lead: str, default: Place | None = None) -> CinnError:
    """What a user's code raised, as our error, with `lead` before its message. Their notes are its hint."""
    notes = list(getattr(error, "__notes__", ()))
    place = raising_line(error) or default
    if isinstance(error, CinnError):
        kind = type(error) if type(error).__init__ is CinnError.__init__ else CinnError
        hint = "\n".join(filter(None, [error.hint, *notes]))
        return kind(f"{lead}: {error.message}", place=error.place or place, hint=hint or None)
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    reason = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return CinnValueError(f"{lead}: {reason}", place=place, hint="\n".join(notes) or None)
