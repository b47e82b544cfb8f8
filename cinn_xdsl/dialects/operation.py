"""The base of our ops."""

from __future__ import annotations

from abc import ABCMeta

from xdsl.irdl import IRDLOperation


class Nominal(ABCMeta):
    """For classes with no virtual subclasses. Looking for those makes `isinstance` several times slower."""

    __instancecheck__ = type.__instancecheck__


class Op(IRDLOperation, metaclass=Nominal):
    """Passes spend much of their time asking what kind an op is."""
