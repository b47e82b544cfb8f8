"""The settings of the control groups that this process is in, as in a container."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path


def settings(controller: str, old: Sequence[str], new: Sequence[str], root: Path) -> Iterator[list[int]]:
    """The numbers in some files of this process's group, and of each group above it that sets them all.

    The files are called `old` in version 1 of cgroups, and `new` in version 2. `root` holds `proc` and `sys`.
    """
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        path, mount = Path(group.lstrip("/")), root / "sys/fs/cgroup" / controllers
        if controllers and not os.path.isdir(mount):
            # Some kernels list "cpuacct,cpu" for the folder "cpu,cpuacct", to which "cpu" is a link.
            mount = mount.with_name(controller)
        for level in (path, *path.parents):
            folder = mount / level
            files = [read(folder / name).split() for name in (old if controllers else new)]
            words = [word for file in files for word in file]
            # No limit is spelled "max" or "-1".
            if files and all(files) and all(map(str.isdecimal, words)):
                yield [*map(int, words)]


def read(path: Path) -> str:
    """The text of one of the kernel's files, which is empty if this system lacks it."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
