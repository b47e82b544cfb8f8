"""What must hold of any module that the compiler has accepted."""

from __future__ import annotations

import math
from collections.abc import Mapping
from random import Random
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from xdsl.dialects.builtin import ModuleOp

import cinn_xdsl as cinn
from cinn_xdsl.analysis.verification import verify_module
from cinn_xdsl.api.building import source_of
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import entry_function, target_of
from cinn_xdsl.dialects.partitions import is_partitioned
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.pipelines import compile_for
from fuzzing.cases import never_refused

_MOST_ELEMENTS, _MOST_ITERATIONS = 400_000, 100
_NOT_RUN = hlir.WhileOp, hlir.ForeignOp, hlir.CustomCallOp, hlir.NativeCallOp
_SIZES = [0, 1, 2, 5, 17, 40]


def check_text(module: ModuleOp) -> None:
    """Its text is valid, and reads back as the same."""
    with never_refused("the printed module is refused"):
        verify_module(again := parse_module(text := str(module), "printed.mlir"))
    # Names may change once, as `%x_1` becomes `%x`.
    assert again.is_structurally_equivalent(module) or str(again) == text, "it reads back as another module"


def check_lowering(module: ModuleOp, random: Random) -> None:
    """A pass may refuse it, but each leaves valid IR, and the last leaves what a back end can translate."""
    module = module.clone()
    for_gpu = isinstance(target_of(module), Gpu)
    try:
        compile_for(Gpu() if for_gpu else Target(), module)
    except cinn.CinnError as error:
        assert "made this invalid IR" not in (error.hint or ""), f"{error.hint.split()[2]}: {error.message}"
        raise
    if not is_partitioned(module):
        target = "cuda-sim" if for_gpu else random.choice(["cpu", "cpu", "c"])
        source = source_of(module, CompileOptions.of(target=target))
        if target == "cpu":
            llvm.parse_assembly(source).verify()


def feed_for(module: ModuleOp, random: Random) -> list[Any] | None:
    """Small whole numbers for a module of `hlir`, unless a run could be long, or leaves the compiler."""
    ops = list(module.walk())
    if any(isinstance(op, _NOT_RUN) for op in ops):
        return None
    arguments = entry_function(module).args
    values = [*arguments, *(result for op in ops for result in op.results)]
    if not all(isinstance(value.type, hlir.TensorType) for value in values):
        return None
    shapes = [hlir.type_of(value).shape for value in values]
    counts = [op.count.data for op in ops if isinstance(op, hlir.ForOp)]
    symbols = {symbol for extents in (*shapes, counts) for extent in extents for symbol in extent.symbols}
    sizes = {symbol: random.choice(_SIZES) for symbol in sorted(symbols)}

    def product(extents: Any) -> int:
        return math.prod(max(abs(extent.evaluate(sizes)), 1) for extent in extents)

    if max(map(product, shapes), default=0) > _MOST_ELEMENTS or product(counts) > _MOST_ITERATIONS:
        return None
    numbers = np.random.default_rng(random.getrandbits(32))
    return [_array(hlir.type_of(argument), sizes, numbers) for argument in arguments]


def _array(type: hlir.TensorType, sizes: Mapping[str, int], numbers: np.random.Generator) -> Any:
    shape = [max(extent.evaluate(sizes), 0) for extent in type.shape]
    return np.asarray(numbers.integers(0, 3, shape)).astype(type.dtype.numpy)


def answer(program: cinn.Program, feed: list[Any]) -> list[Any] | None:
    """The results, and the arguments after the call. `None` if it refuses those."""
    arguments = [array.copy() for array in feed]
    try:
        return [*program.run(dict(zip(program.inputs, arguments))).values(), *arguments]
    except cinn.CinnError:
        return None


def check_answers(module: ModuleOp, random: Random) -> None:
    """Its compiled code agrees with the reference."""
    if (feed := feed_for(module, random)) is None:
        return
    expected = answer(cinn.compile(module, target="reference"), feed)
    found = answer(cinn.compile(module, opt_level=0), feed)
    if expected is None:
        # An index out of range raises only if its element is needed.
        return
    assert found is not None, "only the reference takes the arguments"
    for one, other in zip(found, expected, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape), "another type than the reference's"
        if other.dtype.kind in "biu":
            np.testing.assert_array_equal(one, other)
        else:
            # The tests bound the rounding of each op. This looks for answers that are plainly wrong.
            one, other, slack = one.astype(float), other.astype(float), 0.05 if other.itemsize == 2 else 1e-3
            peak = np.abs(other[np.isfinite(other)]).max(initial=1)
            np.testing.assert_allclose(one, other, rtol=0, atol=slack * peak)
