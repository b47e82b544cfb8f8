"""What the commands share: how they read their input, load a user's code, and report a mistake."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from cinn_xdsl.base.errors import CinnError, CinnValueError, Place, file_error
from cinn_xdsl.dialects.reading import read_stream, read_text
from cinn_xdsl.frontends.blame import blamed
from cinn_xdsl.passes.lookup import LOADED, loading

STDIN = "<stdin>"

_LOADED_MODULES: list[str] = []


def read_input(file: str) -> tuple[str, str]:
    """The text of `file`, which is standard input for `-`, and the name that errors give it."""
    if file != "-":
        return read_text(file), file
    if sys.stdin is None:
        raise CinnValueError("standard input is closed", hint="give the name of a file")
    return read_stream(sys.stdin.buffer, STDIN), STDIN


def load_file(path: str) -> ModuleType:
    """Run a user's Python file, for `--load`. Its passes can be named until the command ends.

    It may import the files beside it, and is not `__main__`. A second load of the same file does nothing.
    """
    file = Path(path).resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise file_error("read", error, Place(path)) from None
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    name = _module_name(file)
    is_new = name not in sys.modules
    module = sys.modules.setdefault(name, ModuleType(name))
    with loading(vars(module)):
        if is_new:
            _LOADED_MODULES.append(name)
            module.__file__ = str(file)
            linecache.checkcache(path)
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except (Exception, SystemExit) as error:
                raise blamed(error, f"cannot load {path}", Place(path)) from error
    return module


def _module_name(file: Path) -> str:
    """Its own, so that another file which imports it gets the same passes, unless that name is taken."""
    invalidate_caches()
    module = sys.modules.get(file.stem)
    spec = None if module or not file.stem.isidentifier() else find_spec(file.stem)
    found = getattr(module, "__file__", None) or (spec and spec.origin)
    return file.stem if found and Path(found).resolve() == file else f"_cinn_loaded_{hash(file) % 2**64:x}"


@contextmanager
def _loads_undone() -> Iterator[None]:
    """What one command loads must not clash with the next, where a test runs both in one process."""
    search_path = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = search_path
        while _LOADED_MODULES:
            sys.modules.pop(_LOADED_MODULES.pop(), None)
        LOADED.clear()


@contextmanager
def open_output(file: str, mode: str) -> Iterator[IO[Any]]:
    try:
        with open(file, mode, encoding=None if "b" in mode else "utf-8") as stream:
            yield stream
    except OSError as error:
        raise file_error("write", error, Place(file)) from None


def usage_error(command: str) -> Callable[[str], None]:
    """A stand-in for `ArgumentParser.error`, so that a bad flag is reported like any other mistake."""

    def error(message: str) -> None:
        raise CinnValueError(message, hint=f"see {command} --help")

    return error


def pairs_of(words: Sequence[str], flag: str, form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        name, _, value = word.partition("=")
        if not name or not value:
            raise CinnValueError(f"{flag} takes {form}, not {word!r}")
        if name in pairs:
            raise CinnValueError(f"{flag} gives `{name}` twice")
        pairs[name] = value
    return pairs


def describe(command: str, error: CinnError) -> str:
    return str(error) if error.place is not None else f"{command}: error: {error}"


def exit_status(command: str, job: Callable[[], int]) -> int:
    """Run `job`. A user's mistake prints one message, with no traceback, and gives 1."""
    try:
        with _loads_undone():
            status = job()
        sys.stdout.flush()
        return status
    except CinnError as error:
        print(describe(command, error), file=sys.stderr)
    except MemoryError as error:
        print(f"{command}: error: out of memory{f': {error}' if str(error) else ''}", file=sys.stderr)
    except BrokenPipeError:
        # The reader has seen enough. Python flushes once more as it exits, and must not fail then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 1
