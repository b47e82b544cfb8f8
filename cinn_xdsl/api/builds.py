"""The code for one key: that of a live program, or the disk cache's, or else newly compiled."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cinn_xdsl.api import counters
from cinn_xdsl.api.images import Image, Native, executable_of, toolchain_of
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.sharing import Shelf, Slot
from cinn_xdsl.api.stored.encoding import Decoder, Encoder
from cinn_xdsl.base.errors import Place
from cinn_xdsl.base.weights import weight_bytes
from cinn_xdsl.runtime.signature import Parameter
from cinn_xdsl.runtime.storage import cache
from cinn_xdsl.runtime.storage.container import Reader
from cinn_xdsl.runtime.storage.folders import TUNING, folder_version

if TYPE_CHECKING:
    from cinn_xdsl.api.tuning import TunedScripts

Sites = Mapping[Place | None, tuple[int, ...]]
"""For the place of each error that the code can raise, the positions in its module of the ops from there."""


@dataclass(frozen=True, eq=False)
class Build:
    image: Image
    executable: Native
    sites: Sites
    held: object
    """What lets other builds find the code."""
    source: str | None = None
    tuned: TunedScripts | None = None


_BUILDS: Shelf[Build] = Shelf()


def key_of(subject: object, options: CompileOptions) -> str:
    """`subject` spells what is compiled. The cache adds the compiler itself."""
    spelling = repr((subject, toolchain_of(options), folder_version(TUNING)))
    return hashlib.sha256(spelling.encode()).hexdigest()


def find(key: str, compile: Callable[[], Build]) -> tuple[Build, Slot[Build]]:
    """Later programs find the build while its slot is kept."""
    slot = _BUILDS.slot(key)
    build, is_new = slot.get(lambda: _fetch(key) or _kept(key, compile()))
    if not is_new:
        counters.count(plans_shared=1)
        if not cache.has(key):
            _kept(key, build)
    return build, slot


def _fetch(key: str) -> Build | None:
    def read(reader: Reader, value: Any) -> tuple[Image, Sites]:
        image, sites = Decoder(reader)(value)
        return image, sites

    if (found := cache.fetch(key, read)) is None:
        return None
    image, sites = found
    executable, held = executable_of(image)
    counters.count(cache_hits=1)
    return Build(image, executable, sites, held)


def _kept(key: str, build: Build) -> Build:
    value, signature = (build.image, dict(build.sites)), build.image.signature
    about = f"{build.image.target}: ({_listed(signature.inputs)}) -> ({_listed(signature.outputs)})"
    cache.keep(
        key, about, lambda writer: Encoder(writer, are_trusted=True)(value), weight_bytes(signature.constants)
    )
    return build


def _listed(parameters: Iterable[Parameter]) -> str:
    return ", ".join(map(str, parameters))
