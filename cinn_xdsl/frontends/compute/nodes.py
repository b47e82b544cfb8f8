"""The graph of scalar operations that a formula leaves. Nothing here recurses along it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import Place
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.frontends.tracer.user_code import user_place

SERIALS = count()

_Item = TypeVar("_Item")

here = user_place
"""The line of the user's that is running."""


class Variable(str):
    """A symbol that runs from `start` up to `stop`. Its text is unique, and `label` is the user's name."""

    label: str
    start: Expr
    stop: Expr
    needs: tuple[Node, ...]
    """The assumptions of its bounds."""
    reduces: bool
    place: Place | None

    def __new__(
        cls, label: str, start: Expr, stop: Expr, needs: Sequence[Node] = (), reduces: bool = False
    ) -> Variable:
        # Sorted as text, a variable comes after those that its bounds use.
        self = super().__new__(cls, f"'{next(SERIALS):012}")
        self.label, self.start, self.stop, self.needs = label, start, stop, tuple(needs)
        self.reduces, self.place = reduces, here()
        return self

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        """As conditions."""
        return Expr.of(self) - self.start, self.stop - 1 - self


def variables_in(values: Iterable[Expr]) -> frozenset[Variable]:
    """With those that their bounds use."""
    found: set[Variable] = set()
    pending = list(values)
    while pending:
        for symbol in pending.pop().symbols:
            if isinstance(symbol, Variable) and symbol not in found:
                found.add(symbol)
                pending += symbol.start, symbol.stop
    return frozenset(found)


def shown(value: Expr) -> str:
    """As the user wrote it."""
    text = str(value.substitute({variable: variable.label for variable in variables_in([value])}))
    return text.replace(" floordiv ", " // ").replace(" mod ", " % ")


class Array(NamedTuple):
    """What a tensor is to the compiler. A placeholder has no `stage`."""

    serial: int
    name: str
    dtype: DType
    shape: tuple[Expr, ...]
    place: Place | None
    stage: Stage | None = None

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class Stage:
    """The formula of a tensor. With `has_domain`, `value` is a `where` that picks the points to compute."""

    def __init__(self, axes: Sequence[Variable], value: Node, has_domain: bool) -> None:
        self.axes, self.value, self.has_domain = tuple(axes), value, has_domain
        self.nodes = list(in_order([value], lambda node: node.operands, lambda node: node.key))
        """Each distinct node once, after its operands."""


class Node:
    """`key` is a digest of its structure, so a formula that is written twice has one."""

    def __init__(
        self, dtype: DType, operands: Iterable[Node], detail: object, exprs: Iterable[Expr] = ()
    ) -> None:
        self.dtype, self.operands, self.exprs, self.place = dtype, tuple(operands), tuple(exprs), here()
        self.free: frozenset[Variable] = variables_in(self.exprs).union(*(o.free for o in self.operands))
        text = repr((type(self).__name__, dtype.name, detail, self.exprs, [o.key for o in self.operands]))
        self.key: str = "~" + blake2b(text.encode(), digest_size=16).hexdigest()


class Constant(Node):
    def __init__(self, value: Any, dtype: DType) -> None:
        self.value = np.asarray(value, dtype.numpy)[()]
        super().__init__(dtype, (), self.value.tobytes())


class Assumption(Node):
    """A condition that an index needs: checked at each call if it is on sizes alone, and else proved.

    Unless it must `always` hold, it need not in a stage with no elements.
    """

    def __init__(self, condition: Expr, message: str, always: bool = True) -> None:
        self.condition, self.message, self.always = condition, message, always
        super().__init__(DType.bool, (), message, [condition])


class Index(Node):
    """An expression of variables and sizes. Its operands are its assumptions."""

    def __init__(self, expr: Expr, needs: Iterable[Node] = ()) -> None:
        self.expr = expr
        super().__init__(DType.i64, _distinct(needs), None, [expr])


class Holds(Node):
    """Whether no expression is negative. Its operands are its assumptions."""

    def __init__(self, conditions: Iterable[Expr], needs: Iterable[Node] = ()) -> None:
        super().__init__(DType.bool, _distinct(needs), None, dict.fromkeys(conditions))


class Apply(Node):
    """NumPy's `function`, on operands of the dtype `variant`."""

    def __init__(self, function: str, variant: DType, dtype: DType, operands: Iterable[Node]) -> None:
        self.function, self.variant = function, variant
        super().__init__(dtype, operands, function)


class Cast(Node):
    """One that `is_exact` is known to keep the value."""

    def __init__(self, operand: Node, dtype: DType, is_exact: bool = False) -> None:
        integers = operand.dtype.kind in "biu" and dtype.kind in "iu"
        self.is_exact = is_exact or (integers and bool(np.can_cast(operand.dtype.numpy, dtype.numpy)))
        super().__init__(dtype, [operand], self.is_exact)


class Check(Node):
    """`value`, but the call raises unless `valid`. One that raises IndexError is a checked index."""

    def __init__(self, value: Node, valid: Node, error: str, message: str) -> None:
        self.error, self.message = error, message
        super().__init__(value.dtype, [value, valid], (error, message))


class Load(Node):
    def __init__(self, array: Array, index: Iterable[Node]) -> None:
        self.array = array
        super().__init__(array.dtype, index, array.serial)


class Reduce(Node):
    """Folds `body` over the points of `axes` where `mask` is true. `name` is the user's for it."""

    def __init__(
        self,
        name: str,
        reducer: str,
        axes: Sequence[Variable],
        body: Node,
        mask: Node,
        needs: Iterable[Node],
    ) -> None:
        self.name, self.reducer, self.axes, self.mask = name, reducer, tuple(axes), mask
        dtype = DType.i64 if reducer.startswith("arg") else body.dtype
        self.body = cast(body, body.dtype.accumulator)
        super().__init__(dtype, [self.body, mask, *needs], reducer, map(Expr.of, axes))
        self.free -= set(axes)


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype is dtype else Cast(node, dtype)


def is_where(node: Node) -> bool:
    return isinstance(node, Apply) and node.function == "where"


def in_order(
    roots: Iterable[_Item], needs: Callable[[_Item], Iterable[_Item]], key: Callable[[_Item], object]
) -> Iterator[_Item]:
    """Each item that the roots reach, once, and after all that it needs."""
    seen: set[object] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, is_ready = stack.pop()
        if is_ready:
            yield item
        elif key(item) not in seen:
            seen.add(key(item))
            stack += [(item, True), *((needed, False) for needed in reversed(list(needs(item))))]


def _distinct(nodes: Iterable[Node]) -> Iterable[Node]:
    return {node.key: node for node in nodes}.values()
