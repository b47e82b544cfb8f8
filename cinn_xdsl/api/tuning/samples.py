"""Seeded inputs for one kernel, and the default schedule's results on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnError, CinnIndexError, CinnValueError
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.runtime.signature import Parameter

Arrays: TypeAlias = list[NDArray[Any]]

# Wide enough for a sum in another order, and narrow enough to miss no term of a long one.
_TOLERANCES = {DType.bf16: 2e-2, DType.f16: 2.5e-3, DType.f32: 2e-5, DType.f64: 1e-12}
# Signed values show the most, but a logarithm needs positive ones, and a product needs them near 1.
_FLOAT_RANGES = ((-2.0, 2.0), (0.1, 0.9), (0.999, 1.001))
_INTEGER_LIMIT = 100
# The elements between the inputs that are timed and those that are checked, which keeps their alignment.
_SHIFT = 64
# Compared at once. Their temporaries stay in the cache.
_PIECE = 2**15


class Sample:
    """The inputs that are checked differ from those that are timed.

    Outputs reuse freed memory, so an element that a candidate fails to write could otherwise look right.
    """

    def __init__(
        self,
        kernel: sched.KernelOp,
        parameters: Sequence[Parameter],
        sizes: Mapping[str, int],
        default: Callable[..., Any],
    ) -> None:
        dtypes = [loop_dialect.buffer_of(access.buffers[0]).dtype for access in loops.accesses_in(kernel)]
        dtypes += [
            loop_dialect.dtype_of(op.result) for op in kernel.walk() if isinstance(op, loop_dialect.CastOp)
        ]
        self._tolerance = max((_TOLERANCES.get(dtype, 0.0) for dtype in dtypes), default=0.0)
        self._find_inputs(parameters, sizes, _index_limit(kernel, sizes), default)
        self._scales = [*map(_typical_magnitude, self._expected)]

    def _find_inputs(
        self,
        parameters: Sequence[Parameter],
        sizes: Mapping[str, int],
        limit: int,
        default: Callable[..., Any],
    ) -> None:
        """Those that pass the kernel's checks, and that leave the fewest results which would hide a fault."""
        most, refusal = -1.0, None
        for integers in dict.fromkeys([(0, limit), (0, min(limit, 2)), (0, 1)]):
            for floats in _FLOAT_RANGES:
                pairs = [_random(p, sizes, floats, integers, seed) for seed, p in enumerate(parameters)]
                timed, checked = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
                try:
                    expected = _outputs(default(*checked))
                    default(*timed)
                except (CinnIndexError, CinnValueError) as error:
                    refusal = error
                    continue
                if (share := min(map(_finite_share, expected), default=1.0)) > most:
                    most, self.timed, self._checked, self._expected = share, timed, checked, expected
                if most > 0.9:
                    break
            if most >= 0:
                return
        assert refusal is not None
        raise CinnError(f"it refuses random inputs: {refusal.message}")

    def fault(self, candidate: Callable[..., Any]) -> str | None:
        """How its results differ from the default's, if they do."""
        outputs = _outputs(candidate(*self._checked))
        try:
            for number, (ours, theirs, scale) in enumerate(zip(outputs, self._expected, self._scales)):
                if (at := self._first_difference(ours.reshape(-1), theirs.reshape(-1), scale)) is not None:
                    index = tuple(int(position) for position in np.unravel_index(at, ours.shape))
                    return f"output {number} is {ours[index]} at {list(index)}, not {theirs[index]}"
            return None
        finally:
            for output in outputs:
                output.fill(_INTEGER_LIMIT + 1)

    def _first_difference(self, ours: NDArray[Any], theirs: NDArray[Any], scale: float) -> int | None:
        for start in range(0, ours.size, _PIECE):
            a, b = ours[start : start + _PIECE], theirs[start : start + _PIECE]
            if (wrong := a != b).any() and DType.of(a.dtype).kind == "f":
                wide = DType.of(a.dtype).accumulator.numpy
                # Where terms cancel, the error is in proportion to the terms, which other elements hint at.
                with np.errstate(all="ignore"):
                    wrong = ~np.isclose(
                        a.astype(wide), b.astype(wide), self._tolerance, self._tolerance * scale, True
                    )
            if wrong.any():
                return start + int(wrong.argmax())
        return None


def _outputs(results: Any) -> Arrays:
    return list(results) if isinstance(results, tuple) else [results]


def _some_of(array: NDArray[Any]) -> NDArray[np.float64]:
    return array.reshape(-1)[:: array.size // _PIECE | 1].astype(np.float64)


def _finite_share(array: NDArray[Any]) -> float:
    return float(np.isfinite(_some_of(array)).mean()) if array.size else 1.0


def _typical_magnitude(array: NDArray[Any]) -> float:
    """The median, since a few huge elements must not excuse errors in the others."""
    values = np.abs(_some_of(array))
    values = values[np.isfinite(values) & (values > 0)]
    return float(np.median(values)) if values.size else 0.0


def _index_limit(kernel: sched.KernelOp, sizes: Mapping[str, int]) -> int:
    """Integers below this are valid wherever the kernel gathers."""
    limits = []
    for block in loops.blocks_in(kernel):
        gathered = loops.gathered_symbols(block)
        for access in loops.accesses_in(block) if gathered else ():
            for position, extent in zip(access.index.data, loop_dialect.buffer_of(access.buffers[0]).shape):
                if position.symbols & gathered:
                    is_plain = position.symbol is not None and extent.symbols <= sizes.keys()
                    limits.append(extent.evaluate(sizes) if is_plain else 1)
    return max(min(limits, default=_INTEGER_LIMIT), 1)


def _random(
    parameter: Parameter,
    sizes: Mapping[str, int],
    floats: tuple[float, float],
    integers: tuple[int, int],
    seed: int,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two arrays, which overlap to save memory."""
    shape, dtype = [extent.evaluate(sizes) for extent in parameter.shape], parameter.dtype
    generator, count = np.random.default_rng(seed), int(np.prod(shape, dtype=np.int64))
    values: NDArray[Any]
    if dtype.kind == "f":
        values = generator.random(count + _SHIFT, dtype.accumulator.numpy)
        values *= floats[1] - floats[0]
        values += floats[0]
        values = values.astype(dtype.numpy, copy=False)
    else:
        most = 1 if dtype is DType.bool else int(np.iinfo(dtype.numpy).max)
        values = generator.integers(
            integers[0], min(integers[1] - 1, most), count + _SHIFT, dtype.numpy, True
        )
    return values[:count].reshape(shape), values[_SHIFT:].reshape(shape)
