"""The registered kernels, and the choice of one for a call."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import TypeAlias

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.frontends.custom.kernels import Call, Kernel

Table: TypeAlias = Mapping[str, tuple[Kernel, ...]]

KERNELS: dict[str, tuple[Kernel, ...]] = {}
"""Each registration makes a new tuple, which is how a trace notices it."""

_in_use: ContextVar[Table] = ContextVar("kernels", default=KERNELS)
_registering = forks.renewed(threading.Lock())


def register(kernel: Kernel, replace: bool) -> None:
    with _registering:
        known = KERNELS.get(kernel.name, ())
        if not replace and (same := [other for other in known if other.key == kernel.key]):
            raise CinnValueError(
                f"the kernel `{kernel.name}` is already registered for {kernel.key}, at {same[0].place}",
                hint="pass replace=True to take its place",
            )
        KERNELS[kernel.name] = (*(other for other in known if other.key != kernel.key), kernel)


def snapshot() -> Table:
    return dict(_in_use.get())


@contextmanager
def using(table: Table) -> Iterator[None]:
    """Choose from a `snapshot`, so that lowering a program again gives the kernels that it was built with."""
    token = _in_use.set(table)
    try:
        yield
    finally:
        _in_use.reset(token)


def serving(call: Call) -> list[Kernel]:
    """The kernels of any target that serve `call`, the best first."""
    found = (kernel for kernel in _in_use.get().get(call.name, ()) if kernel.key.serves(call))
    return sorted(found, key=lambda kernel: kernel.key.precision, reverse=True)


def choose(call: Call, target: str) -> Kernel:
    for kernel in serving(call):
        if kernel.key.target in (None, target):
            return kernel
    raise no_match(call, target)


def no_match(call: Call, target: str | None) -> CinnValueError:
    table = _in_use.get()
    if call.name not in table:
        close = get_close_matches(call.name, table, 1)
        usual = "register one with cinn.register_kernel; a command takes the file that does so with --load"
        hint = f"did you mean `{close[0]}`?" if close else usual
        return CinnValueError(f"no kernel called `{call.name}` is registered", hint=hint)
    dtypes = ", ".join(str(operand.dtype) for operand in call.operands)
    layout = "no layout" if call.layout is None else f"layout {call.layout}"
    return CinnValueError(
        f"no kernel `{call.name}` is registered for {f'target {target}, ' if target else ''}"
        f"operands of ({dtypes}) and {layout}",
        hint="\n".join(["it is registered for", *(f"  {kernel.key}" for kernel in table[call.name])]),
    )
