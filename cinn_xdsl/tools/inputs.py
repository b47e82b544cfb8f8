"""The inputs of `cinn-run`: read from `.npy` files, or made at random."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument

from cinn_xdsl.base.capacity import expect_room
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.module import entry_function, stage_of
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned
from cinn_xdsl.runtime.signature import Parameter
from cinn_xdsl.tools.arrays import load_array

DEFAULT_EXTENT = 64
_LARGEST_DEFAULT = 512
# Small enough for every integer dtype.
_INTEGER_LIMIT = 100


def make_inputs(
    module: ModuleOp | None,
    parameters: Sequence[Parameter],
    files: Mapping[str, str],
    extents: Mapping[str, int],
    seed: int,
    is_model: bool = False,
) -> dict[str, NDArray[Any]]:
    """An array for each parameter: that in its file, if it has one, and else random values.

    A model gets a batch of 1, masks of ones, and tokens from the whole of its vocabulary.
    """
    by_name = {parameter.name: parameter for parameter in parameters}
    if unknown := [name for name in files if name not in by_name]:
        raise CinnValueError(f"there is no input `{unknown[0]}`", hint=f"the inputs are {', '.join(by_name)}")
    if opaque := [p.name for p in parameters if p.is_opaque and p.name not in files]:
        hint = f"give it with --input {opaque[0]}=x.npy, or call the program from Python"
        raise CinnValueError(f"cannot make up the input `{opaque[0]}`, whose type is not compiled", hint=hint)
    given = {name: load_array(file, by_name[name].dtype) for name, file in files.items()}
    symbols = _with_defaults(module, parameters, _bind_symbols(parameters, given, extents), is_model)
    limit = 2 if module is None else _integer_limit(module, parameters, symbols)
    tables = _table_lengths(module, symbols) if module is not None and is_model else {}
    for position, p in enumerate(parameters):
        if p.name not in given:
            # Each input has its own stream, so that giving one in a file changes none of the others.
            given[p.name] = _random(p, symbols, tables.get(position, limit), [seed, position])
            if is_model and p.dtype.kind != "f" and _is_mask(p):
                given[p.name].fill(1)
    return {name: given[name] for name in by_name}


def _bind_symbols(
    parameters: Sequence[Parameter], given: Mapping[str, NDArray[Any]], extents: Mapping[str, int]
) -> dict[str, int]:
    names = sorted({symbol for p in parameters for extent in p.shape for symbol in extent.symbols})
    if unknown := [name for name in extents if name not in names]:
        hint = f"the symbols are {', '.join(names)}" if names else "every extent of this program is constant"
        raise CinnValueError(f"there is no symbol `{unknown[0]}`", hint=hint)
    symbols = dict(extents)
    for parameter in parameters:
        for extent, size in zip(
            parameter.shape, given[parameter.name].shape if parameter.name in given else ()
        ):
            if (symbol := extent.symbol) is not None:
                if extents.get(symbol, size) != size:
                    raise CinnValueError(
                        f"--extent makes {symbol} {extents[symbol]}, but `{parameter.name}` has {size}"
                    )
                symbols[symbol] = size
    return symbols


def _with_defaults(
    module: ModuleOp | None, parameters: Sequence[Parameter], fixed: Mapping[str, int], is_model: bool
) -> dict[str, int]:
    """A value for each other symbol: the usual one, or the nearest that the requirements allow."""
    ops = entry_function(module).body.block.ops if module is not None else ()
    conditions = [c for op in ops if isinstance(op, hlir.RequireOp) for c in op.conditions.data]
    inner = {symbol for p in parameters for extent in p.shape[1:] for symbol in extent.symbols}
    names = sorted(inner.union(*(p.shape[0].symbols for p in parameters if p.shape)).difference(fixed))
    batches = {p.shape[0].symbol for p in parameters if is_model and len(p.shape) > 1} - inner
    sums = _mask_lengths(module, parameters, names) if module is not None and is_model else {}
    conditions = [condition for condition in conditions if condition.symbols <= {*names, *fixed}]

    def choose(size: int) -> dict[str, int]:
        symbols = dict(fixed)
        for name in names:
            own = [condition for condition in conditions if condition.symbols == {name}]
            wanted = 1 if name in batches else size
            allowed = (n for n in _around(wanted) if all(c.evaluate({name: n}) >= 0 for c in own))
            symbols[name] = next(allowed, wanted)
        return symbols | {name: length.evaluate(symbols) for name, length in sums.items()}

    usual = choose(DEFAULT_EXTENT)
    alike = map(choose, _around(DEFAULT_EXTENT)) if len(names) > 1 else ()
    # One may have to be the sum or a multiple of others.
    one_apart = (usual | {name: size} for size in _around(DEFAULT_EXTENT) for name in names)
    allowed = (
        each for each in chain([usual], alike, one_apart) if all(c.evaluate(each) >= 0 for c in conditions)
    )
    return next(allowed, usual)


def _is_mask(parameter: Parameter) -> bool:
    return "mask" in parameter.name.lower()


def _mask_lengths(module: ModuleOp, parameters: Sequence[Parameter], free: Sequence[str]) -> dict[str, Expr]:
    """A decoder's mask covers its cache and its new tokens. Often only an index says so, at the call."""
    others = {
        symbol for p in parameters if not _is_mask(p) for extent in p.shape for symbol in extent.symbols
    }
    joins = (op for op in entry_function(module).walk() if isinstance(op, hlir.ConcatOp))
    caches = (op for op in joins if isinstance(op.operands[0], BlockArgument))
    lengths = (op.type.shape[op.axis.data] for op in caches)
    if (length := next((e for e in lengths if e.symbols and e.symbols <= others), None)) is None:
        return {}
    own = (p.shape[-1].symbol for p in parameters if _is_mask(p) and p.shape)
    return {symbol: length for symbol in own if symbol and symbol in free and symbol not in others}


def _around(size: int) -> list[int]:
    return sorted(range(1, _LARGEST_DEFAULT + 1), key=lambda n: abs(n - size))


def _axis_of(op: hlir.GatherOp) -> Expr:
    return hlir.type_of(op.input).shape[op.axis.data]


def _table_lengths(module: ModuleOp, symbols: Mapping[str, int]) -> dict[int, int]:
    """For each input that is used as it is to index, by position, the shortest axis that it indexes."""
    lengths: dict[int, int] = {}
    for op in entry_function(module).walk():
        if isinstance(op, hlir.GatherOp) and _axis_of(op).symbols <= symbols.keys():
            index, length = op.indices, _axis_of(op).evaluate(symbols)
            while isinstance(index.owner, hlir.ViewOp | hlir.CastOp):
                index = index.owner.input
            if isinstance(index, BlockArgument) and (dtype := hlir.type_of(index).dtype).kind in "iu":
                lengths[index.index] = max(
                    1, min(lengths.get(index.index, np.iinfo(dtype.numpy).max), length)
                )
    return lengths


def _integer_limit(module: ModuleOp, parameters: Sequence[Parameter], symbols: Mapping[str, int]) -> int:
    """Integers below this are valid indices into every axis that the program gathers from."""
    if is_partitioned(module) or first_for_host(module):
        # Nothing says what a foreign op does with an integer.
        return 2
    if stage_of(module) in ("hlir", "fused"):
        gathers = (op for op in entry_function(module).walk() if isinstance(op, hlir.GatherOp))
        axes = [*map(_axis_of, gathers)]
    else:
        # Lowered IR no longer says which axes those are, so any may be.
        axes = [extent for parameter in parameters for extent in parameter.shape if extent != 1]
    return max(1, min([_INTEGER_LIMIT, *(extent.evaluate(symbols) for extent in axes)]))


def _random(parameter: Parameter, symbols: Mapping[str, int], limit: int, seed: list[int]) -> NDArray[Any]:
    shape, dtype = tuple(extent.evaluate(symbols) for extent in parameter.shape), parameter.dtype
    expect_room(math.prod(shape) * dtype.accumulator.bytes, f"the input `{parameter.name}` of shape {shape}")
    generator = np.random.default_rng(seed)
    try:
        if dtype.kind == "f":
            return generator.standard_normal(shape, dtype.accumulator.numpy).astype(dtype.numpy, copy=False)
        return generator.integers(0, 2 if dtype is DType.bool else limit, shape, dtype.numpy)
    except ValueError as error:
        raise CinnValueError(f"cannot make the input `{parameter.name}` of shape {shape}: {error}") from None
