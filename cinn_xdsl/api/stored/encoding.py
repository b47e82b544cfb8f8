"""Values as JSON, with their bulk in a container's sections. It is all data, and imports nothing.

`None`, booleans, integers, strings and finite floats are themselves, and a JSON array is a tuple. Any other
value is an object with one key, which says what it is. Saved programs hold these keys and the records'
fields, so none may be renamed, and a new field needs a default.
"""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.api.stored.vocabulary import name_of, named
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Call, Expr
from cinn_xdsl.base.structures import Structure
from cinn_xdsl.base.weights import Constants, Weight, content_key
from cinn_xdsl.runtime.storage.container import Reader, Writer

# The dataclasses, by their keys. A module is imported only once a file has its record.
_RECORDS = {
    "Image": "api.images.Image",
    "Convention": "api.stored.conventions.Convention",
    "Script": "base.recipe.Script",
    "Step": "base.recipe.Step",
    "Structure": "base.structures.Structure",
    "Stretching": "base.stretching.Stretching",
    "Target": "base.target.Target",
    "Gpu": "base.gpu.Gpu",
    "Launch": "base.launches.Launch",
    "Failure": "base.errors.Failure",
    "Place": "base.errors.Place",
    "Signature": "runtime.signature.Signature",
    "Parameter": "runtime.signature.Parameter",
    **{
        f"cuda.{name}": f"runtime.cuda.plan.{name}"
        for name in ("Plan", "Launch", "Buffer", "Loop", "While", "Swap")
    },
    "cuda.Compiled": "runtime.cuda.nvrtc.Compiled",
    "cuda.Resources": "runtime.cuda.nvrtc.Resources",
}
_KEYS = {f"cinn_xdsl.{path}": key for key, path in _RECORDS.items()}

# Each has its parts, and is made from a list of them.
_COMPOUNDS: dict[type, tuple[Callable[[Any], Any], Callable[[list[Any]], Any]]] = {
    list: (iter, list),
    dict: (dict.items, dict),
    # The order of a set changes from one process to the next.
    set: (partial(sorted, key=repr), set),
    frozenset: (partial(sorted, key=repr), frozenset),
    complex: (lambda z: (z.real, z.imag), lambda parts: complex(*parts)),
    range: (lambda r: (r.start, r.stop, r.step), lambda parts: range(*parts)),
    slice: (lambda s: (s.start, s.stop, s.step), lambda parts: slice(*parts)),
    type(...): (lambda _: (), lambda _: ...),
}
_MAKERS = {kind.__name__: make for kind, (_, make) in _COMPOUNDS.items()}
# A longer string has a section, which keeps the index short, and easy to read.
_LONG_TEXT = 1024
_USER_DEFINED = 2


class Unencodable(Exception):
    def __init__(self, value: object) -> None:
        self.value = value


class _Discarding(Writer):
    def __init__(self) -> None:
        pass

    def add(self, data: bytes | memoryview) -> int:
        return 0


def is_encodable(value: object) -> bool:
    try:
        Encoder(_Discarding())(value)
    except Unencodable:
        return False
    return True


class Encoder:
    """The class of a result goes into `extras`, for a pickle to carry. A file has what stands in for it.

    Weights that `are_trusted` keep their keys. Another compiler may not make the same from a recipe, so what
    it may read has the hashes of their contents.
    """

    def __init__(self, writer: Writer, *, are_trusted: bool = False) -> None:
        self._writer, self._are_trusted = writer, are_trusted
        self.extras: list[object] = []
        self._arrays: dict[int, tuple[object, int]] = {}
        self._weights: dict[str, list[Any]] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind is str and len(value) > _LONG_TEXT:
            return {"text": self._writer.add(value.encode(errors="surrogatepass"))}
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is tuple:
            return [self(item) for item in value]
        if kind in _COMPOUNDS:
            return {kind.__name__: [self(part) for part in _COMPOUNDS[kind][0](value)]}
        if kind is Expr:
            return {"Expr": _terms(value)}
        if kind is Structure and value.kind in ("dict", "namedtuple", "object"):
            return {
                "Structure": {"kind": value.kind, "detail": self._class(value), "parts": self(value.parts)}
            }
        if (key := _KEYS.get(f"{kind.__module__}.{kind.__qualname__}")) is not None:
            return {key: {field.name: self(getattr(value, field.name)) for field in fields(value)}}
        return self._other(value)

    def _other(self, value: Any) -> Any:
        match value:
            case DType():
                return {"DType": value.name}
            case np.dtype():
                return {"dtype": _spelled(value)}
            case np.generic():
                return {"scalar": [_spelled(value.dtype), value.tobytes().hex()]}
            case np.ndarray():
                return {"array": [_spelled(value.dtype), value.shape, self._section_of(value)]}
            case bytes():
                return {"bytes": self._writer.add(value)}
            case Weight():
                return {"Weight": self._weight(value)}
            case Constants():
                return {"Constants": [self(source) for source in value.sources]}
        if (name := name_of(value)) is not None:
            return {"name": name}
        raise Unencodable(value)

    def _class(self, structure: Structure) -> Any:
        detail = structure.detail
        name, names = ("dict", ()) if structure.kind == "dict" else (detail[0].__name__, detail[1])
        is_stand_in = structure.kind == "namedtuple" and detail[0].__module__ == __name__
        self.extras.append(None if is_stand_in else detail)
        return {"class": [len(self.extras) - 1, structure.kind, name, names]}

    def _section_of(self, array: NDArray[Any]) -> int:
        """An array that is there twice stays one, since the program may write to it."""
        if id(array) not in self._arrays:
            self._arrays[id(array)] = array, self._writer.add(_bytes_of(array))
        return self._arrays[id(array)][1]

    def _weight(self, weight: Weight) -> list[Any]:
        if weight.key not in self._weights:
            array = weight.array
            key = weight.key if self._are_trusted else content_key(weight.dtype, array)
            self._weights[weight.key] = [key, weight.dtype.name, self._writer.add(_bytes_of(array))]
        return self._weights[weight.key]


class Decoder:
    """It may raise anything for JSON that no encoder wrote."""

    def __init__(self, reader: Reader, extras: list[object] | None = None) -> None:
        self._reader, self._extras = reader, extras
        self._arrays: dict[int, NDArray[Any]] = {}

    def __call__(self, value: Any) -> Any:
        if type(value) is list:
            return tuple([self(item) for item in value])
        if type(value) is not dict:
            return value
        ((key, body),) = value.items()
        if key == "Expr":
            return _expression(body)
        if key in _MAKERS:
            return _MAKERS[key]([self(part) for part in body])
        if key in _RECORDS:
            module, _, name = f"cinn_xdsl.{_RECORDS[key]}".rpartition(".")
            return getattr(import_module(module), name)(**{field: self(body[field]) for field in body})
        return self._other(key, body)

    def _other(self, key: str, body: Any) -> Any:
        match key, body:
            case "text", number:
                return str(self._reader.section(number), "utf-8", "surrogatepass")
            case "bytes", number:
                return bytes(self._reader.section(number))
            case "float", text:
                return float(text)
            case "DType", name:
                return DType[name]
            case "dtype", name:
                return _dtype(name)
            case "scalar", [dtype, digits]:
                return np.frombuffer(bytes.fromhex(digits), _dtype(dtype))[0]
            case "array", [dtype, shape, number]:
                if number not in self._arrays:
                    self._arrays[number] = self._flat(number, _dtype(dtype)).reshape(shape)
                return self._arrays[number]
            case "Weight", [name, dtype, number]:
                count = self._reader.size_of(number) // DType[dtype].bytes
                return Weight(name, DType[dtype], count, partial(self._flat, number, DType[dtype].numpy))
            case "Constants", sources:
                # Read now, so that damage shows at once, and the file need not stay open.
                return Constants([s.loaded() if isinstance(s, Weight) else s for s in map(self, sources)])
            case "name", name:
                return named(name)
            case "class", [number, *_] if self._extras is not None and self._extras[number] is not None:
                return self._extras[number]
            case "class", [_, "dict", *_]:
                return {}
            case "class", [_, kind, name, names]:
                stand_in = SimpleNamespace if kind == "object" else _tuple_class(name, tuple(names))
                return stand_in, tuple(names)
        raise ValueError(f"{key} is no kind of value")

    def _flat(self, number: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.frombuffer(self._reader.section(number), dtype)


@cache
def _tuple_class(name: str, names: tuple[str, ...]) -> Any:
    """No process can import it, so its instances pickle with its description."""

    def reduce(self: Any) -> tuple[Any, ...]:
        return _named_tuple, (name, names, tuple(self))

    kind = namedtuple(name, names, rename=True)  # type: ignore[misc]
    kind.__reduce__ = reduce  # type: ignore[method-assign]
    return kind


def _named_tuple(name: str, names: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    """Pickles name this function, so it must stay here."""
    return _tuple_class(name, names)._make(items)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _spelled(dtype: np.dtype[Any]) -> str:
    if dtype.name == DType.bf16.numpy_name:
        return DType.bf16.name
    # The types that other libraries add have no spelling that NumPy reads.
    if dtype.kind in "OVT" or dtype.isbuiltin == _USER_DEFINED or not dtype.itemsize:
        raise Unencodable(dtype)
    return dtype.str


def _dtype(spelling: str) -> np.dtype[Any]:
    return DType.bf16.numpy if spelling == DType.bf16.name else np.dtype(spelling)


def _terms(expr: Expr) -> list[Any]:
    """Each is its coefficient and its atoms. An atom is a symbol, or a function's name and its arguments."""
    return [
        [coefficient, *([a.kind, *map(_terms, a.args)] if isinstance(a, Call) else a for a in monomial)]
        for monomial, coefficient in expr.terms
    ]


def _expression(terms: list[Any]) -> Expr:
    def atom(given: Any) -> str:
        return given if isinstance(given, str) else Call(given[0], tuple(map(_expression, given[1:])))

    return Expr({tuple(sorted(map(atom, atoms))): int(coefficient) for coefficient, *atoms in terms})
