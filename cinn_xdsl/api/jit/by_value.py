"""Lets any pickler carry lambdas, closures and what `__main__` defines, as only cloudpickle can by itself.

That code travels as bytes that cloudpickle makes. The data that it captures stays with the caller's pickler,
so an array or an object that is also elsewhere in the pickle is still the same one afterwards.
"""

from __future__ import annotations

import io
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Mapping
from functools import partial, reduce
from importlib import import_module
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from cinn_xdsl.frontends.tracer import Inlined
from cinn_xdsl.runtime import threads

# These have no identity worth keeping, or are cloudpickle's business.
_NO_DATA = (type(None), int, float, str, bytes, tuple, type, FunctionType, CodeType, CellType, ModuleType)

_SESSION = uuid.uuid4().hex


def portable(value: object, owner: object, caller: FrameType) -> object:
    """What to pickle for `value`, a part of `owner`. `caller` is the frame that asked to reduce `owner`."""
    module = caller.f_globals.get("__name__", "")
    return value if module == "copy" or "cloudpickle" in module else _Packed(value, owner)


def named(module: str | None, name: str) -> object:
    """What a module that is loaded has under a qualified name, or `None`."""
    return reduce(lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(module or ""))


def imported(module: str, name: str) -> object:
    """What the receiver's own copy of a module has under a qualified name."""
    threads.reconsider_default()
    return reduce(getattr, name.split("."), import_module(module))


def is_importable(module: str | None) -> bool:
    """Whether other processes are taken to have the module, by cloudpickle's rule."""
    by_value = {"__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value()}
    return module in sys.modules and not any(f"{module}.".startswith(f"{each}.") for each in by_value)


def is_in_a_file(value: object) -> bool:
    """Whether a spawned child finds a class or a function by name, as a script's but not a notebook's."""
    has_file = hasattr(sys.modules.get(value.__module__), "__file__")
    return has_file and named(value.__module__, getattr(value, "__qualname__", "")) is value


def files_of(function: object) -> dict[FunctionType, str]:
    """The file of it and of its helpers. Errors name that, but cloudpickle leaves it out."""
    files: dict[FunctionType, str] = {}
    pending = [function]
    while pending:
        if not isinstance(each := pending.pop(), FunctionType) or each in files:
            continue
        if not is_importable(each.__module__) or named(each.__module__, each.__qualname__) is not each:
            files[each] = each.__code__.co_filename
            pending += (each.__globals__.get(name) for name in each.__code__.co_names)
            pending += (cell.cell_contents for cell in each.__closure__ or () if cell != CellType())
    return files


def restore_files(files: Mapping[FunctionType, str]) -> None:
    def moved(code: CodeType, file: str) -> CodeType:
        constants = (moved(each, file) if isinstance(each, CodeType) else each for each in code.co_consts)
        return code.replace(co_filename=file, co_consts=tuple(constants))

    for function, file in files.items():
        if function.__code__.co_filename != file:
            function.__code__ = moved(function.__code__, file)


class _Packed:
    """It is unpickled as the value itself."""

    def __init__(self, value: object, owner: object) -> None:
        packer = _Packer(file := io.BytesIO(), owner)
        packer.dump(value)
        self._parts = file.getvalue(), packer.data

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, self._parts


def _unpacked(code: bytes, data: list[object]) -> object:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return data[position]

    return Unpacker(io.BytesIO(code)).load()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, owner: object) -> None:
        super().__init__(file)
        self._owner = owner
        self.data: list[object] = []
        self._positions: dict[int, int] = {}

    def persistent_id(self, value: object) -> int | None:
        if id(value) not in self._positions:
            if isinstance(value, _NO_DATA) or not _Trial(self._owner).passes(value):
                return None
            self._positions[id(value)] = len(self.data)
            self.data.append(value)
        return self._positions[id(value)]

    def reducer_override(self, value: object) -> Any:
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) == 2:
            return reduced
        make, arguments, members, *items, fill = reduced
        name = value.__qualname__ if value.__module__ == "__main__" else ""
        return _class, (name, make, arguments), members, *items, partial(_fill, name, _process(), fill)


def _class(name: str, make: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    """A spawned child has run the script again, and the rest of the pickle refers to its classes."""
    return own if isinstance(own := named("__main__", name), type) else make(*arguments)


def _fill(name: str, sender: object, fill: Callable[[type, object], None], kind: type, members: Any) -> None:
    """The receiver's own class keeps its methods, since their copies would not see its globals change."""
    if sender != _process() and kind is not named("__main__", name):
        fill(kind, members)


def _process() -> object:
    return _SESSION, os.getpid()


class _Trial(pickle.Pickler):
    """Finds whether the standard pickler can take a value to a process with another `__main__`."""

    def __init__(self, owner: object) -> None:
        super().__init__(io.BytesIO(), pickle.HIGHEST_PROTOCOL, buffer_callback=lambda _: None)
        self._owner = owner
        self._needs_main = self._holds_owner = False

    def passes(self, value: object) -> bool:
        try:
            self.dump(value)
        except Exception:
            return False
        # An object that holds the owner is most likely what the caller is pickling.
        return not self._needs_main or (self._holds_owner and type(value) not in (dict, list))

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, type | FunctionType):
            self._needs_main |= not is_importable(value.__module__)
        self._holds_owner |= value is self._owner
        return 0 if value is self._owner or isinstance(value, Inlined) else None
