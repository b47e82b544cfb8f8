"""The base of the ops that can make a call raise."""

from __future__ import annotations

from abc import ABC

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import prop_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.errors import FAILURE_KINDS, Failure
from cinn_xdsl.dialects.attributes import WordAttr
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.operation import Op


class ReportingOp(Op, ABC):
    error = prop_def(WordAttr)
    message = prop_def(StringAttr)

    @staticmethod
    def report(error: str, message: str) -> dict[str, Attribute]:
        return {"error": WordAttr(error), "message": StringAttr(message)}

    @property
    def failure(self) -> Failure:
        return Failure(self.error.data, self.message.data, place_of(self))

    def verify_(self) -> None:
        if self.error.data not in FAILURE_KINDS:
            raise VerifyException(
                f"{self.name} can raise {' or '.join(FAILURE_KINDS)}, not {self.error.data}"
            )
