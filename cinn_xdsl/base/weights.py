"""Large constants. The IR names one by a hash, and its elements are loaded only when a kernel needs them.

Packing or folding a weight makes a recipe and no copy, so only the final forms are ever resident.
"""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base import forks
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.files import allocate
from cinn_xdsl.base.target import CACHE_LINE_BYTES

LARGE = 4096
"""A constant with more elements than this is better kept out of the text."""

_alive: WeakValueDictionary[int, Weight] = WeakValueDictionary()
_resident: WeakValueDictionary[str, NDArray[Any]] = WeakValueDictionary()
_loading = forks.renewed(threading.RLock())


class Weight:
    """`count` elements in row-major order. Two with the same `key` have the same bits.

    Text has its `name`, which is its key unless it was `saved` under the key of a recipe.
    Users store names, so the way that keys are hashed must not change.
    """

    def __init__(
        self, key: str, dtype: DType, count: int, make: Callable[[], NDArray[Any]], name: str | None = None
    ) -> None:
        self.key, self.dtype, self.count, self._make = key, dtype, count, make
        self.name, self._is_saved = name or key, name is not None
        _alive[id(self)] = self

    @staticmethod
    def of(array: NDArray[Any]) -> Weight:
        """Keeps a copy of the array."""
        dtype = DType.of(array.dtype)
        key = content_key(dtype, array := array.astype(dtype.numpy, copy=False))
        with _loading:
            if (copy := _resident.get(key)) is None:
                copy = _resident[key] = _on_own_pages(array)
        return Weight(key, dtype, array.size, lambda: copy)

    @staticmethod
    def stored(
        dtype: DType,
        count: int,
        read: Callable[[], NDArray[Any]],
        source: str = "its file",
        key: str | None = None,
    ) -> Weight:
        """Keeps nothing: `read` gives the elements afresh, and they are checked against the first reading.

        `key` is their `content_key`, if that is known.
        """
        key = key or content_key(dtype, read())

        def read_again() -> NDArray[Any]:
            if content_key(dtype, array := read()) != key:
                raise CinnValueError(
                    f"a weight has changed in {source} since it was loaded", hint="compile the model again"
                )
            return array

        return Weight(key, dtype, count, read_again)

    @staticmethod
    def derived(
        recipe: Sequence[object], dtype: DType, count: int, make: Callable[[], NDArray[Any]]
    ) -> Weight:
        """`recipe` spells all that decides what `make` gives, with the keys of the weights that it reads."""
        return Weight(_key([repr((dtype.name, count, *recipe)).encode()]), dtype, count, make)

    @staticmethod
    def saved(name: str, key: str, dtype: DType, count: int, read: Callable[[], NDArray[Any]]) -> Weight:
        """One in a weights file. `read` gives elements whose `content_key` is `key`, or raises.

        Nothing shows that they are what a recipe called `name` makes, so they are shared only by their key.
        """
        return Weight(key, dtype, count, read, name)

    @staticmethod
    def named(name: str) -> Weight | None:
        """The weight with this name, if the process has one. One that needs no weights file comes first."""
        alive = (reference() for reference in _alive.valuerefs())
        found = [weight for weight in alive if weight is not None and weight.name == name]
        return min(found, key=lambda weight: weight._is_saved, default=None)

    @property
    def array(self) -> NDArray[Any]:
        """The elements, flat and read-only. All who hold them at one time share one copy."""
        with _loading:
            if (array := self._shared()) is None:
                array = _resident[self.key] = _settled(self._make())
            return array

    def loaded(self) -> Weight:
        """The same weight, which holds its elements, and nothing of where they came from."""
        array = self.array
        return Weight(self.key, self.dtype, self.count, lambda: array)

    def __reduce__(self) -> tuple[Any, ...]:
        return Weight.of, (self.array,)

    def view(self, shape: Sequence[int]) -> NDArray[Any]:
        """The elements with any strides, for a reader that will not keep them."""
        return (self._make() if (array := self._shared()) is None else array).reshape(shape)

    def _shared(self) -> NDArray[Any] | None:
        """A file may list a key with the wrong size or dtype, and a kernel would read past such a copy."""
        array = _resident.get(self.key)
        fits = array is not None and (array.size, array.dtype) == (self.count, self.dtype.numpy)
        return array if fits else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weight) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<Weight {self.key}: {self.count} of {self.dtype}>"


def _key(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]


def content_key(dtype: DType, array: NDArray[Any]) -> str:
    return key_of_bytes(dtype, [np.ascontiguousarray(array).reshape(-1).view(np.uint8)])


def key_of_bytes(dtype: DType, pieces: Iterable[Any]) -> str:
    """The `content_key` of the array whose bytes these are."""
    return _key(chain([dtype.name.encode()], pieces))


def _settled(array: NDArray[Any]) -> NDArray[Any]:
    """A flat, aligned array that every view of it keeps alive."""
    if not array.flags.c_contiguous or array.ctypes.data % CACHE_LINE_BYTES:
        return _on_own_pages(array)
    return np.frombuffer(array.reshape(-1).view(np.uint8).data.toreadonly(), array.dtype)


def _on_own_pages(array: NDArray[Any]) -> NDArray[Any]:
    """A flat copy, whose memory goes back to the system as soon as it is freed."""
    flat = np.frombuffer(allocate(array.nbytes), array.dtype)
    flat.reshape(array.shape)[...] = array
    flat.flags.writeable = False
    return flat


class Constants(Sequence[NDArray[Any]]):
    """A program's constants. The weights among them are loaded when any is first used, and then kept."""

    def __init__(self, sources: Sequence[Weight | NDArray[Any]]) -> None:
        self.sources = sources
        self._arrays: list[NDArray[Any]] | None = None

    def _load(self) -> list[NDArray[Any]]:
        # Packing a weight holds it twice for a moment, so the largest come while little else is loaded.
        weights = sorted((each for each in self.sources if isinstance(each, Weight)), key=lambda w: -w.count)
        loaded = {weight: weight.array for weight in weights}
        return [loaded[each] if isinstance(each, Weight) else each for each in self.sources]

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        # Python 3.11's `cached_property` has one lock for all objects, which a fork may inherit.
        if self._arrays is None:
            self._arrays = self._load()
        return self._arrays[index]


def weight_bytes(constants: Sequence[NDArray[Any]]) -> int:
    """Without loading them."""
    sources = constants.sources if isinstance(constants, Constants) else ()
    return sum(each.count * each.dtype.bytes for each in sources if isinstance(each, Weight))
