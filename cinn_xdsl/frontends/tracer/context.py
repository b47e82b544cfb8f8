"""The state of one trace: the ops so far, the module's inputs, and the recipe."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Block, SSAValue

from cinn_xdsl.base import memos
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnValueError, Place
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.base.limits import Limit
from cinn_xdsl.base.recipe import Known, Recipe
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.locations import location_of
from cinn_xdsl.frontends.builder import Builder
from cinn_xdsl.frontends.tracer.choices import Choices
from cinn_xdsl.frontends.tracer.evaluation import Evaluation, Needs
from cinn_xdsl.frontends.tracer.symbols import GuardingBuilder, Symbols
from cinn_xdsl.frontends.tracer.texts import Texts
from cinn_xdsl.frontends.tracer.user_code import user_frame, user_place

_ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


@dataclass(frozen=True)
class ArraySpec:
    """An argument that is known only by its type."""

    shape: tuple[ExprLike, ...]
    dtype: DType
    type_of: Callable[[Any], Any] | None = None
    """If it is a real array, what gives the shape and dtype of the one in a later call."""


class StandIn:
    """What the function is given in the place of an array or a number.

    It is no `ABC`, since `isinstance` would then take a tenth of a long trace's time.
    """

    __slots__ = ()

    @abstractmethod
    def concrete(self) -> Any | None:
        """The real value, if a guard can keep it the same in every call."""

    def lend(self) -> None:
        """Note that NumPy has made a view of the real value."""


class Input(NamedTuple):
    name: str
    source: str
    hidden: bool
    """Whether it is captured, and not an argument."""
    number: Known | None
    """Set for a scalar argument, on whose value we may specialise."""


class Trace:
    def __init__(self, arity: int, choices: Choices | None = None) -> None:
        self.block = Block()
        self.recipe = Recipe(arity)
        self.symbols = Symbols(self.recipe, choices or Choices({}))
        self.builder: Builder = GuardingBuilder(self.block.add_op, self.symbols)
        self.inputs: dict[SSAValue, Input] = {}
        self.pinned: set[SSAValue] = set()
        """The scalar inputs that a guard keeps fixed."""
        self.written: dict[SSAValue, Callable[[], SSAValue]] = {}
        """The inputs that the function writes, each with what gives its latest version."""
        self.relied_on: set[SSAValue] = set()
        """The inputs whose strides have decided what a write reaches."""
        self.is_running = True
        """False once the function has returned."""
        self.texts = Texts()
        self.refusal: CinnError | None = None
        self.on_frame: Callable[[FrameType], None] = lambda _: None
        """Sees each frame of the user's that makes an op."""
        self.on_write: Callable[[Any], None] = lambda _: None
        """Sees each `Base` before it changes."""
        self.loop_variables: tuple[str, ...] | None = None
        """Those of the loops whose bodies are being traced. `None` outside any."""
        self.loop_depth = 0
        self.after_body: list[Callable[[], None]] = []
        """Each makes a stand-in forget a value that it came to keep in the body of the innermost loop."""
        self._evaluation = Evaluation(self._can_fix)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    def add_input(self, input: Input, dtype: DType, shape: Sequence[ExprLike]) -> SSAValue:
        value = self.block.insert_arg(hlir.TensorType.of(dtype, shape), len(self.inputs))
        self.inputs[value] = input
        if self.symbols.values:
            extents = (extent for extent in map(Expr.of, shape) if extent.const is None)
            self.builder.require(extents, f"`{input.name}` cannot have a negative extent")
        return value

    def locate(self) -> Builder:
        """The builder, set to the line of the user's that is running."""
        if (frame := user_frame(sys._getframe(1))) is not None:
            self.builder.location = _location(frame.f_code.co_filename, frame.f_lineno)
            self.on_frame(frame)
        return self.builder

    def pin(self, value: SSAValue) -> NDArray[Any]:
        """Specialise on a scalar input."""
        input = self.inputs[value]
        assert input.number is not None
        self.recipe.guard_value(input.number, f"`{input.name}`", f", and {user_place()} needs its value")
        self.pinned.add(value)
        return np.asarray(input.number.example, hlir.type_of(value).dtype.numpy)

    def evaluate(self, value: SSAValue, *, may_guard: bool = True) -> NDArray[Any] | None:
        """The elements of a value that needs nothing but constants, and what a guard can keep fixed."""
        if self._evaluation.needs(value) > (Needs.GUARDS if may_guard else Needs.NOTHING):
            return None
        self.symbols.fix(self._evaluation.symbols(value))
        return self._evaluation.elements(value, self.pin)

    def _can_fix(self, source: SSAValue | str) -> bool:
        if isinstance(source, str):
            return source in self.symbols.values
        return source in self.inputs and self.inputs[source].number is not None


@memos.while_building
def _location(file: str, line: int) -> FileLineColLoc:
    return location_of(Place(file, line))


def is_tracing() -> bool:
    return _ACTIVE.get() is not None


def current(owner: Trace | None = None) -> Trace:
    """The trace that is running, which must be `owner` if that is given."""
    trace = _ACTIVE.get()
    if trace is None or owner not in (None, trace):
        raise CinnError(
            "a traced value is used outside the call of the function that made it",
            hint="return it from the function, and keep no other reference to it",
        )
    return trace


def builder() -> Builder:
    return current().builder


def refusal(message: str, hint: str, kind: type[CinnError] = CinnError) -> CinnError:
    """The error for what NumPy can do and we cannot.

    The trace fails even if the function catches it, since NumPy would not have taken that path.
    """
    error, trace = kind(message, hint=hint), _ACTIVE.get()
    if trace is not None and trace.refusal is None:
        trace.refusal = error
    return error


def beyond(limit: Limit, value: int) -> CinnError:
    """The refusal of a value that is past one of our limits."""
    return refusal(limit.error(value).message, limit.hint or "", CinnValueError)
