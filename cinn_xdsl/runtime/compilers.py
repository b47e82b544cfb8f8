"""What a system's compiler needs, while other threads may fork or exit."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cinn_xdsl.base import forks


@contextmanager
def work_folder(parent: Path | None = None) -> Iterator[Path]:
    """A fork waits for the body, since a child would hold the compiler's pipes open for as long as it lived.

    So does an exit, at which a `TemporaryDirectory` would vanish under a daemon thread.
    """
    with forks.undisturbed():
        folder = tempfile.mkdtemp(prefix="cinn-xdsl-", dir=parent)
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
