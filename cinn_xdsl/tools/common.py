"""What the commands share: how they read their input, and how they report a user's mistake."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from cinn_xdsl.base.errors import CinnError, CinnValueError, Place
from cinn_xdsl.dialects.reading import decode, read_text

STDIN = "<stdin>"


def read_input(file: str) -> tuple[str, str]:
    """The text of `file`, which is standard input for `-`, and the name that errors give it."""
    return (decode(sys.stdin.buffer.read(), STDIN), STDIN) if file == "-" else (read_text(file), file)


@contextmanager
def open_output(file: str, mode: str) -> Iterator[IO[Any]]:
    try:
        with open(file, mode, encoding=None if "b" in mode else "utf-8") as stream:
            yield stream
    except OSError as error:
        raise CinnValueError(f"cannot write the file: {error.strerror}", place=Place(file)) from None


def usage_error(command: str) -> Callable[[str], None]:
    """A stand-in for `ArgumentParser.error`, so that a bad flag is reported like any other mistake."""

    def error(message: str) -> None:
        raise CinnValueError(message, hint=f"see {command} --help")

    return error


def describe(command: str, error: CinnError) -> str:
    return str(error) if error.place is not None else f"{command}: error: {error}"


def exit_status(command: str, job: Callable[[], int]) -> int:
    """Run `job`. A user's mistake prints one message, with no traceback, and gives 1."""
    try:
        status = job()
        sys.stdout.flush()
        return status
    except CinnError as error:
        print(describe(command, error), file=sys.stderr)
    except MemoryError as error:
        print(f"{command}: error: out of memory: {error}", file=sys.stderr)
    except BrokenPipeError:
        # The reader has seen enough. Python flushes once more as it exits, and must not fail then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 1
