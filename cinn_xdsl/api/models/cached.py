"""A model file's own key in the disk cache. With a hit, the model is not parsed, and xDSL is not imported.

The entry lists the files that the import read, with their hashes, and gives the key of the code.
"""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from cinn_xdsl.api import builds
from cinn_xdsl.api.images import Image, machine_for
from cinn_xdsl.api.models.reading import read_model
from cinn_xdsl.api.models.stretching import StretchingProgram
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Instance, Program
from cinn_xdsl.api.stored.encoding import Decoder, Encoder
from cinn_xdsl.base.errors import CinnError, CinnValueError, Place
from cinn_xdsl.base.files import OpenFile, Version, noting_files, reopening
from cinn_xdsl.base.jobs import Job
from cinn_xdsl.base.stretching import Shapes, Stretching
from cinn_xdsl.runtime.signature import Signature
from cinn_xdsl.runtime.storage import cache as disk

if TYPE_CHECKING:
    from cinn_xdsl.api.stages import Stages
    from cinn_xdsl.frontends.importer import Graph


class _Entry(NamedTuple):
    hashes: Mapping[str, str]
    key: str
    signature: Signature
    """For its names and places. It has no constants."""
    stretching: Stretching | None


class _Gone(Exception):
    """The cache has dropped the code."""


def compile_model(source: Any, shapes: Shapes, options: CompileOptions) -> Program:
    key = _key(source, shapes, options)
    if key is not None and (program := _recalled(key, os.fspath(source), shapes, options)) is not None:
        return program
    from cinn_xdsl.api.models.specialising import program_of
    from cinn_xdsl.api.progress import showing_progress

    start, hashing = time.time_ns(), {}
    if key is not None:
        # Another thread hashes the model's own file meanwhile.
        path = str(Path(source).absolute())
        hashing[path] = Job(partial(_version_and_hash, path))
        hashing[path].begin()
    # The tuner has a bar of its own.
    with noting_files() as versions, showing_progress(not options.tune):
        program = program_of(read_model(source), shapes, options)
    if key is not None and (instance := getattr(program, "_instance", None)) and instance.key:
        _remember(key, os.fspath(source), program, versions, hashing, start)
    return program


def _key(source: object, shapes: Shapes, options: CompileOptions) -> str | None:
    """`None` if Python has a say in the program, through a user's passes or mappers, or the tuner has."""
    registry = sys.modules.get("cinn_xdsl.frontends.importer.registry")
    if not isinstance(source, str | os.PathLike) or options.target == "reference" or not disk.is_on():
        return None
    if options.passes or options.tune or (registry is not None and registry.has_users()):
        return None
    # Errors name the file as it was given.
    path = os.fspath(source), str(Path(source).absolute())
    return builds.key_of((path, sorted(shapes.items(), key=repr), options, machine_for(options)), options)


def _remember(
    key: str,
    name: str,
    program: Program,
    versions: Mapping[str, set[Version]],
    hashing: Mapping[str, Job[tuple[Version, str]]],
    start: int,
) -> None:
    hashes = {}
    try:
        for path, seen in versions.items():
            hashed, hashes[path] = hashing[path].result() if path in hashing else _version_and_hash(path)
            # A file that has changed since the import began may not be what that read.
            is_same = seen == {hashed} == {OpenFile(path).version}
            if not is_same or start < hashed.changed_ns <= time.time_ns():
                return
    except (OSError, CinnError):
        return
    stretching = program._stretching if isinstance(program, StretchingProgram) else None
    entry = hashes, program._instance.key, replace(program._signature, constants=()), stretching
    disk.keep(key, f"model: {name}", lambda writer: Encoder(writer)(entry))


def _recalled(key: str, name: str, shapes: Shapes, options: CompileOptions) -> Program | None:
    if (entry := disk.fetch(key, lambda reader, value: _Entry(*Decoder(reader)(value)))) is None:
        return None
    absolute, files = str(Path(name).absolute()), {}
    try:
        for path, expected in entry.hashes.items():
            file = files[path] = OpenFile(path)
            # A model may have a file for each tensor.
            if path != absolute:
                file.close_if_small()
            if _hash(file) != expected:
                return None
    except (OSError, CinnError):
        return None
    try:
        build, slot = builds.find(entry.key, _gone)
    except _Gone:
        return None
    image = replace(
        build.image, signature=replace(entry.signature, constants=build.image.signature.constants)
    )
    graph = cache(partial(_read_again, absolute, files))
    inside = cache(lambda: _stages(graph(), shapes, options, image))
    executable = build.executable.with_signature(image.signature)
    instance = Instance(options, executable, inside, {}, image.launches, (), image, None, entry.key, slot)
    if entry.stretching is None:
        return Program(instance)
    return StretchingProgram(instance, entry.stretching, graph, options)


def _gone() -> NoReturn:
    raise _Gone


def _version_and_hash(path: str) -> tuple[Version, str]:
    return (file := OpenFile(path)).version, _hash(file)


def _hash(file: OpenFile) -> str:
    digest = hashlib.sha256()
    for piece in file.pieces(0, file.size):
        digest.update(piece)
    return digest.hexdigest()


def _read_again(path: str, files: Mapping[str, OpenFile]) -> Graph:
    """From the files that were hashed, even if they have been deleted or replaced since."""
    for file in files.values():
        if file.has_been_written():
            message = "the file has changed since the model was loaded"
            raise CinnValueError(message, place=Place(file.path, text=""), hint="compile the model again")
    with reopening(files):
        return read_model(path)


def _stages(graph: Graph, shapes: Shapes, options: CompileOptions, image: Image) -> Stages:
    """The IR of `image`, whatever mappers or processor have been chosen since."""
    from cinn_xdsl.api.instances import with_options
    from cinn_xdsl.api.models.reading import import_model
    from cinn_xdsl.api.stages import Stages
    from cinn_xdsl.dialects.module import choose_target
    from cinn_xdsl.frontends.importer.registry import without_users

    with without_users():
        module = with_options(import_model(graph, shapes, options)[0], options)
    choose_target(module, image.machine)
    return Stages(module, options)
