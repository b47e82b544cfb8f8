"""Checks the names on the allow and deny lists. One that could match no op would mislead a bisection."""

from __future__ import annotations

from functools import reduce
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.selection import Selection
from cinn_xdsl.frontends.aten.decompositions import has_mapper


def check_names(lists: Selection) -> None:
    for name in lists.names:
        if not (overloads := _overloads(name)):
            hint = "name one as in aten.add, aten.add.Tensor or hlir.exp"
            raise CinnValueError(f"there is no op `{name}` to allow or deny", hint=hint)
        if name.startswith("aten.") and not any(map(_may_arrive, overloads)):
            hint = "with allow=[], a graph's `program.foreign` names the ops that arrive"
            raise CinnValueError(f"PyTorch replaces `{name}` with other ops before we see it", hint=hint)


def _overloads(name: str) -> list[Any]:
    try:
        op: Any = reduce(getattr, name.split("."), torch.ops)
    except (AttributeError, RuntimeError):
        return []
    if isinstance(op, OpOverloadPacket):
        return [getattr(op, overload) for overload in op]
    return [op] if isinstance(op, OpOverload) else []


def _may_arrive(op: Any) -> bool:
    """An op that writes in place, or that ATen defines by others, does not. Nor does one of TorchScript's."""
    if op._schema.is_mutable or not torch._C._dispatch_has_kernel(op.name()):
        return False
    return has_mapper(op) or not op._can_decompose()
