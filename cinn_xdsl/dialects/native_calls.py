"""What a call of a user's native kernel holds, on tensors and on buffers alike."""

from __future__ import annotations

from abc import ABC

from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, StringAttr
from xdsl.irdl import opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.errors import Failure
from cinn_xdsl.base.gpu import MAX_THREADS
from cinn_xdsl.dialects.attributes import CountAttr, ExprAttr, ExprsAttr
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.operation import Op

CUDA_FORMAT = "(`blocks` $blocks^ `threads` $threads `integers` $integers `source` $source)?"


class NativeCall(Op, ABC):
    """Calls a C function of `base.natives`, or else launches the `__global__` function in `source`."""

    title = prop_def(StringAttr)
    """What reports call it."""
    function = prop_def(FlatSymbolRefAttrConstr)
    blocks = opt_prop_def(ExprAttr)
    threads = opt_prop_def(CountAttr)
    integers = opt_prop_def(ExprsAttr)
    source = opt_prop_def(StringAttr)

    @property
    def symbol(self) -> str:
        return self.function.root_reference.data

    @property
    def failure(self) -> Failure:
        """What the call raises when the C function's status is not 0."""
        message = f"the native kernel {self.symbol} failed: it returned a status other than 0"
        return Failure("ValueError", message, place_of(self))

    def verify_(self) -> None:
        if not (self.symbol.isascii() and self.symbol.isidentifier()):
            raise VerifyException(f"{self.symbol!r} is not the name of a C function")
        if len({part is None for part in (self.blocks, self.threads, self.integers, self.source)}) > 1:
            raise VerifyException(f"{self.name} has all of blocks, threads, integers and source, or none")
        if self.threads is not None and not 1 <= self.threads.data <= MAX_THREADS:
            raise VerifyException(f"a block has 1 to {MAX_THREADS} threads, not {self.threads.data}")
