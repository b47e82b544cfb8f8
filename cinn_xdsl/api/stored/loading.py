"""`cinn.load`, and unpickling. Unless the program must be compiled again, it imports no xDSL."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

from cinn_xdsl.api.images import Image, executable_of
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Instance, Program, specs_of
from cinn_xdsl.api.stored.conventions import Convention, StoredBinding
from cinn_xdsl.api.stored.encoding import Decoder
from cinn_xdsl.api.stored.validation import check_type
from cinn_xdsl.base.errors import CinnError, CinnTypeError, Place, file_error
from cinn_xdsl.base.files import OpenFile, file_name
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine
from cinn_xdsl.runtime.signature import Signature
from cinn_xdsl.runtime.storage.container import Reader

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from cinn_xdsl.api.stages import Stages

RUNTIME_VERSION = 1
"""Of the contracts in `runtime/signature.py` and `runtime/cuda/plan.py`, and of an image's records.

Code of any other version is left unread, and the program is compiled from its IR.
"""

# A smaller file is kept in memory, so that a process with many programs does not run out of descriptors.
_KEPT_OPEN_BYTES = 4 << 20


def load(path: str | os.PathLike[str]) -> Program:
    """What `Program.save` wrote. It is native code: trust the file as you would a shared library."""
    name = path_of(path)
    try:
        file = OpenFile(name)
        source = file if file.size >= _KEPT_OPEN_BYTES else file.read(0, file.size)
    except OSError as error:
        raise file_error("read", error, Place(name, text="")) from None
    return _program(Reader(source, name), None)


def unpickled(data: bytes, extras: list[object]) -> Program:
    """Pickles name this function, so it must stay here."""
    return _program(Reader(data, "<pickled program>"), extras)


def path_of(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise CinnTypeError(
            f"the path of a saved program must be a string or a Path, not {type(path).__name__}"
        )
    return file_name(path)


def _program(reader: Reader, extras: list[object] | None) -> Program:
    contents, decode = reader.contents, Decoder(reader, extras)
    with _blaming(reader):
        options = CompileOptions.of(target=contents["target"])
        check_type(convention := decode(contents["call"]), Convention | None, "call")
        binding = None if convention is None else StoredBinding(convention)
        is_usable = contents.get("runtime") == RUNTIME_VERSION and _runs_here(decode(contents["machine"]))
        image, source = (decode(contents["image"]), decode(contents["source"])) if is_usable else (None, None)
        write_backs = dict(decode(contents["write_backs"]))
        check_type(write_backs, dict[int, int], "write_backs")
        reader.check_the_rest()
        modules = partial(_modules, reader, extras)
        if image is None:
            from cinn_xdsl.api.stored.recompiling import recompiled

            instance = recompiled(modules(with_tuned=False), options)
        else:
            _check_description(image, source)
            executable, held = executable_of(image)
            inside = cache(lambda: _stages(modules(with_tuned=True), options))
            instance = Instance(
                options, executable, inside, write_backs, image.launches, (), image, source, None, held
            )
        program = Program(instance, binding)
        if binding is not None and not convention.keywords:
            program._fast = binding.fast_entry(convention.call, program._executable)
    return program


def _check_description(image: Image, source: object) -> None:
    """What only a later look at the program would read."""
    check_type(image.signature, Signature, "signature")
    check_type(image.launches, tuple[Launch, ...], "launches")
    check_type(source, str, "source")
    specs_of((*image.signature.inputs, *image.signature.outputs))


def _runs_here(machine: object) -> bool:
    """A GPU's source is compiled for whichever card is there."""
    try:
        if isinstance(machine, Target):
            engine.require_runnable(machine)
    except CinnError:
        return False
    return True


def _modules(reader: Reader, extras: list[object] | None, *, with_tuned: bool) -> list[ModuleOp]:
    from cinn_xdsl.api.stored.recompiling import parsed

    contents, decode = reader.contents, Decoder(reader, extras)
    with _blaming(reader):
        (given, *later), tuned = contents["ir"], contents["tuned"]
        texts = decode([given, *later, *[tuned] * (with_tuned and tuned is not None)])
        return parsed(texts, dict(decode(contents["weights"])), reader.place.file)


def _stages(modules: list[ModuleOp], options: CompileOptions) -> Stages:
    from cinn_xdsl.api.stages import Stages

    stages = Stages(modules[0], options, modules[1:])
    # This machine's records had no part in the code.
    stages.tuned.add_none()
    return stages


@contextmanager
def _blaming(reader: Reader) -> Iterator[None]:
    """Contents that match their checksums, and still make no sense, were not written by `save`."""
    try:
        yield
    except CinnError as error:
        if error.place is None:
            error.place = reader.place
        elif not error.place.file.startswith(reader.place.file):
            # Stored ops keep the places that they were traced at, which may be on another machine.
            error.message, error.place = f"{error.message} (from {error.place})", reader.place
        raise
    except (MemoryError, ImportError, OSError):
        raise
    except Exception as error:
        raise reader.damaged(f"its contents are not valid ({type(error).__name__}: {error})") from error
