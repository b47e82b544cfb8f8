"""`program.save`, and the bytes of a pickled program. `docs/deploying.md` gives the format."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO, StringIO
from typing import Any, BinaryIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.printer import Printer

from cinn_xdsl.api.program import Instance
from cinn_xdsl.api.stored.conventions import Convention, refusal
from cinn_xdsl.api.stored.encoding import Encoder, Unencodable
from cinn_xdsl.api.stored.loading import RUNTIME_VERSION, path_of, unpickled
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.base.errors import CinnValueError, Place, file_error
from cinn_xdsl.base.files import replacing
from cinn_xdsl.base.overlap import overlap
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.dialects.weight_files import weights_of
from cinn_xdsl.runtime.storage.container import Writer


def save(instance: Instance, convention: Convention | None, path: str | os.PathLike[str]) -> None:
    name = path_of(path)
    if instance.foreign:
        raise CinnValueError(
            f"cannot save a program with foreign ops: {', '.join(dict.fromkeys(instance.foreign))}",
            hint="they run in their own framework; compile the program in each process, which the disk cache "
            "makes quick, or pickle it",
        )
    if natives := _natives(instance):
        raise CinnValueError(
            f"cannot save a program that calls native kernels: {', '.join(natives)}",
            hint="their code is not ours to store; compile the program in each process, or pickle it",
        )
    try:
        # A link stays a link, and the file that it leads to is replaced.
        destination, old = os.path.realpath(name), None
        with suppress(FileNotFoundError):
            old = os.stat(destination)
        if name.endswith(os.sep) or (old is not None and not stat.S_ISREG(old.st_mode)):
            raise OSError(0, "it is not a regular file")
        with replacing(destination) as stream:
            if old is not None:
                os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
            _write(stream, instance, convention)
    except OSError as error:
        raise file_error("write", error, Place(name, text="")) from None


def pickled(instance: Instance, convention: Convention | None) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A program that `save` refuses travels as IR, and is compiled where it arrives."""
    extras = _write(stream := BytesIO(), instance, convention)
    return unpickled, (stream.getvalue(), extras)


def _natives(instance: Instance) -> list[str]:
    """A CUDA kernel is part of the source, but a CPU's is only an address in this process."""
    names = (launch.native for launch in instance.launches if launch.native)
    return [] if instance.options.is_for_gpu else list(dict.fromkeys(names))


def _write(stream: BinaryIO, instance: Instance, convention: Convention | None) -> list[object]:
    encode = Encoder(writer := Writer(stream))
    contents = {
        "target": instance.options.target,
        "call": convention and _encoded(convention, instance.write_backs.values(), encode),
        "write_backs": sorted(instance.write_backs.items()),
    }
    image = None if (natives := _natives(instance)) else instance.image
    has_code = not natives and instance.options.target != "reference"
    with paused_collector():
        modules, tuned = instance.inside().to_store(has_code=has_code)
        stored = modules if tuned is None else [*modules, tuned]
        weights = {weight.name: weight for module in stored for weight in weights_of(module)}
        contents |= {
            "ir": encode(tuple(map(_text, modules))),
            "tuned": None if tuned is None else encode(_text(tuned)),
            "weights": encode(tuple(weights.items())),
        }
        if image is not None:
            contents |= {
                "runtime": RUNTIME_VERSION,
                "machine": encode(image.machine),
                "image": encode(image),
                "source": encode(instance.source_text()),
            }
    writer.finish(contents)
    return encode.extras


def _text(module: ModuleOp) -> str:
    Printer(stream := StringIO(), print_debuginfo=True).print_op(module)
    return stream.getvalue()


def _encoded(convention: Convention, written: Iterable[int], encode: Encoder) -> Any:
    captured = [convention.call.constants.get(source) for source in convention.call.sources]
    # The program refuses such a call, but the file's copies would be apart.
    if any(overlap(captured[at], other) for at in written for n, other in enumerate(captured) if n != at):
        cause = "it writes to a captured array, which now shares memory with another"
        raise refusal(convention.name, cause, "compile it again")
    if _has_text(convention.result):
        hint = "return the values, and format them outside the function"
        raise refusal(convention.name, "it prints or returns the text of a traced value", hint)
    try:
        return encode(convention)
    except Unencodable as error:
        raise refusal(convention.name, f"its result holds a Python {type(error.value).__name__}") from None


def _has_text(structure: Structure) -> bool:
    return structure.kind == "text" or any(map(_has_text, structure.parts))
