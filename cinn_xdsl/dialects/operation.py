"""The base of our ops."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.irdl import IRDLOperation

_VALUES = OpResult, BlockArgument


class Nominal(ABCMeta):
    """For classes with no virtual subclasses. Looking for those makes `isinstance` several times slower."""

    __instancecheck__ = type.__instancecheck__


class Op(IRDLOperation, metaclass=Nominal):
    """Passes spend much of their time asking what kind an op is."""

    def __init__(
        self,
        *,
        operands: Sequence[Any] | None = None,
        result_types: Sequence[Any] | None = None,
        properties: Mapping[str, Attribute | None] | None = None,
        **rest: Any,
    ) -> None:
        """As xDSL's, but quicker for a plain op. It leaves the numbers of operands to the verifier."""
        if rest or self.get_irdl_definition().options:
            super().__init__(operands=operands, result_types=result_types, properties=properties, **rest)
            return
        Operation.__init__(
            self,
            operands=[each if type(each) in _VALUES else SSAValue.get(each) for each in _flat(operands)],
            result_types=_flat(result_types),
            properties={name: value for name, value in (properties or {}).items() if value is not None},
        )


def _flat(groups: Sequence[Any] | None) -> list[Any]:
    """Each group is one thing, a sequence of them, or `None`."""
    flat = []
    for group in groups or ():
        if hasattr(group, "__iter__"):
            flat += group
        elif group is not None:
            flat.append(group)
    return flat
