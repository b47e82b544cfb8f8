"""Loads and stores: contiguous, masked, strided and gathered."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir

from cinn_xdsl.backends.llvm.indices import (
    I1,
    I32,
    I64,
    POINTER,
    Indices,
    declare,
    filled,
    integers,
    lane_count,
    splat,
    vector_of,
)
from cinn_xdsl.backends.masks import active_span
from cinn_xdsl.base.expr import Expr, maximum
from cinn_xdsl.base.target import MIN_STREAMED_BYTES, Target
from cinn_xdsl.dialects.loop import LANE

_AVX_BYTES = 32

# An input may lie at any address. It costs nothing: vectors are loaded as unaligned anyway.
_ANY_ADDRESS = 1


@dataclass(frozen=True)
class Access:
    base: Any
    element: Any
    """The LLVM type of an element in memory."""
    bytes: int
    lanes: int
    offset: Expr
    conditions: Sequence[Expr] = ()

    @property
    def type(self) -> Any:
        return vector_of(self.element, self.lanes)


class Memory:
    def __init__(
        self, builder: Any, indices: Indices, target: Target, allocate: Callable[[Any, int], Any], moved: Expr
    ) -> None:
        """`moved` is the size in bytes of all the kernel's buffers."""
        self._is_large = [moved - target.streaming_bytes] if moved.const is None else []
        self.builder, self.indices, self.target, self.allocate = builder, indices, target, allocate

    def address(self, access: Access, offset: Expr) -> Any:
        index = self.indices.value(offset, access.lanes)
        if lane_count(index) == 1:
            return self.builder.gep(access.base, [index], source_etype=access.element)
        start = splat(self.builder, self.builder.ptrtoint(access.base, I64), access.lanes)
        addresses = self.builder.add(
            start, self.builder.mul(index, integers([access.bytes] * access.lanes, I64))
        )
        return self.builder.inttoptr(addresses, ir.VectorType(POINTER, access.lanes))

    def load(self, access: Access) -> Any:
        access, uniform = self._prepared(access)
        zero = filled(access.element, access.lanes)
        if not uniform:
            return self._load(access, zero)
        skipped, test = self.builder.block, self.indices.holds(uniform)
        with self.builder.if_then(test), self.indices.nested():
            loaded, taken = self._load(access, zero), self.builder.block
        result = self.builder.phi(access.type)
        result.add_incoming(loaded, taken)
        result.add_incoming(zero, skipped)
        return result

    def store(self, access: Access, value: Any, streaming: bool = False) -> None:
        access, uniform = self._prepared(access)
        if not uniform:
            self._store(access, value, streaming)
            return
        with self.builder.if_then(self.indices.holds(uniform)), self.indices.nested():
            self._store(access, value, streaming)

    def _prepared(self, access: Access) -> tuple[Access, list[Expr]]:
        """The access with only the conditions that mask lanes, and the others, which are a branch."""
        conditions = [self.indices.folded(condition) for condition in access.conditions]
        masks = [condition for condition in conditions if access.lanes > 1 and self.indices.varies(condition)]
        uniform = [condition for condition in conditions if condition not in masks]
        return replace(access, offset=self.indices.folded(access.offset), conditions=masks), uniform

    def _load(self, access: Access, zero: Any) -> Any:
        builder, active = self.builder, self._plain_lanes(access)
        if access.lanes == 1:
            return builder.load(self.address(access, access.offset), typ=access.type, align=_ANY_ADDRESS)
        if active is not None and len(active) > 1 and self._is_contiguous(access):
            run = self._load_run(access, active)
            if len(active) == access.lanes:
                return run
            picks = [lane - active.start if lane in active else len(active) for lane in range(access.lanes)]
            return builder.shuffle_vector(run, ir.Constant(run.type, None), integers(picks))
        if active is not None:
            for lane, address in zip(active, self._lane_addresses(access, active)):
                zero = builder.insert_element(
                    zero, builder.load(address, typ=access.element, align=_ANY_ADDRESS), I32(lane)
                )
            return zero
        if span := self._span_to_copy(access):
            staging = self.allocate(access.element, access.lanes)
            builder.store(zero, staging, align=access.bytes)
            self._copy(access, staging, span, inward=True)
            return builder.load(staging, typ=access.type, align=access.bytes)
        if not self._is_contiguous(access):
            return self._masked("gather", access, zero)
        if self.target.has("avx") and not self.target.has("avx512f") and (used := _used_registers(access)):
            return self._load_registers(access, used, zero)
        return self._fenced(access, self._masked("load", access, zero))

    def _load_registers(self, access: Access, registers: Sequence[range], loaded: Any) -> Any:
        """For AVX, LLVM 22 may load a register with no mask if it finds that all of its lanes are masked."""
        builder, mask, count = self.builder, self._mask(access), access.lanes
        for lanes in registers:
            offset = access.offset.substitute({LANE: Expr.of(LANE) + lanes.start})
            own = builder.shuffle_vector(
                mask, ir.Constant(mask.type, None), integers([min(lane, count) for lane in lanes])
            )
            part = replace(access, lanes=len(lanes), offset=offset)
            value = self._resized(self._masked("load", part, filled(part.element, part.lanes), own), count)
            picks = [count + lane - lanes.start if lane in lanes else lane for lane in range(count)]
            loaded = builder.shuffle_vector(loaded, value, integers(picks))
        return loaded

    def _fenced(self, access: Access, loaded: Any) -> Any:
        """LLVM 22 folds a masked load into a user with the same mask, and may unfold it again with none."""
        if not self.target.has("avx512f"):
            return loaded
        # Only floats have a fence, so narrow elements are padded to fill the last.
        builder, words = self.builder, max(-(-access.lanes * access.bytes // 4), 2)
        padded, floats = self._resized(loaded, words * 4 // access.bytes), vector_of(ir.FloatType(), words)
        fence = declare(builder.module, f"llvm.arithmetic.fence.v{words}f32", floats, [floats])
        fenced = builder.call(fence, [builder.bitcast(padded, floats)])
        return self._resized(builder.bitcast(fenced, padded.type), access.lanes)

    def _resized(self, vector: Any, lanes: int) -> Any:
        if (count := lane_count(vector)) == lanes:
            return vector
        picks = integers([min(lane, count) for lane in range(lanes)])
        return self.builder.shuffle_vector(vector, ir.Constant(vector.type, None), picks)

    def _load_run(self, access: Access, lanes: range) -> Any:
        """LLVM loads an odd number of narrow elements one by one, so two loads that overlap cover those."""

        def load(start: int, count: int) -> Any:
            address = self.address(access, access.offset.substitute({LANE: start}))
            return self.builder.load(address, typ=vector_of(access.element, count), align=_ANY_ADDRESS)

        half = len(next(_in_powers_of_two(lanes)))
        if half == len(lanes) or access.bytes >= 4:
            return load(lanes.start, len(lanes))
        picks = [*range(len(lanes) - half), *range(half, 2 * half)]
        return self.builder.shuffle_vector(
            load(lanes.start, half), load(lanes.stop - half, half), integers(picks)
        )

    def _store(self, access: Access, value: Any, streaming: bool) -> None:
        builder, active = self.builder, self._plain_lanes(access)
        if access.lanes == 1:
            builder.store(value, self.address(access, access.offset), align=access.bytes)
        elif active is not None and len(active) > 1 and self._is_contiguous(access):
            stores = [
                (
                    value
                    if len(run) == access.lanes
                    else builder.shuffle_vector(value, value, integers(run)),
                    self.address(access, access.offset.substitute({LANE: run.start})),
                )
                for run in _in_powers_of_two(active)
            ]
            if streaming and len(active) * access.bytes % MIN_STREAMED_BYTES == 0:
                self._stream(access, stores)
            else:
                for piece, address in stores:
                    builder.store(piece, address, align=access.bytes)
        elif active is not None:
            for lane, address in zip(active, self._lane_addresses(access, active)):
                builder.store(builder.extract_element(value, I32(lane)), address, align=access.bytes)
        elif span := self._span_to_copy(access):
            staging = self.allocate(access.element, access.lanes)
            builder.store(value, staging, align=access.bytes)
            self._copy(access, staging, span, inward=False)
        else:
            self._masked("store" if self._is_contiguous(access) else "scatter", access, value)

    def _plain_lanes(self, access: Access) -> range | None:
        """The active lanes, if they are known now and are best reached with no mask."""
        active = _constant_lanes(access)
        # A last register filled to no power of two takes several plain accesses, or one masked in AVX-512.
        rest = len(active or ()) * access.bytes % self.target.vector_bytes
        ragged = len(active or ()) < access.lanes and rest.bit_count() > 1
        return None if ragged and self.target.has("avx512bw") and self._is_contiguous(access) else active

    def _is_contiguous(self, access: Access) -> bool:
        return access.offset.stride(LANE) == 1 and not self.indices.varies(access.offset - LANE)

    def _lane_addresses(self, access: Access, lanes: range) -> list[Any]:
        if not self.indices.varies(access.offset.substitute({LANE: 0})):
            return [self.address(access, access.offset.substitute({LANE: lane})) for lane in lanes]
        offsets = self.indices.value(access.offset, access.lanes)
        picked = (self.builder.extract_element(offsets, I32(lane)) for lane in lanes)
        return [self.builder.gep(access.base, [offset], source_etype=access.element) for offset in picked]

    def _stream(self, access: Access, stores: Sequence[tuple[Any, Any]]) -> None:
        """Stores as usual if the row is not aligned, or if symbolic sizes turn out to fit the cache."""
        builder, start = self.builder, stores[0][1]
        alignment = min(lane_count(stores[-1][0]) * access.bytes, self.target.vector_bytes)
        misalignment = builder.and_(builder.ptrtoint(start, I64), I64(alignment - 1))
        aligned = builder.icmp_unsigned("==", misalignment, I64(0))
        with builder.if_else(builder.and_(aligned, self.indices.holds(self._is_large))) as (streamed, other):
            with streamed:
                for value, address in stores:
                    store = builder.store(value, address, align=alignment)
                    store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
            with other:
                for value, address in stores:
                    builder.store(value, address, align=access.bytes)

    def _span_to_copy(self, access: Access) -> tuple[Expr, Expr] | None:
        """The start and stop of the active lanes, where the target has no masked access of this width."""
        native = self.target.has("avx512bw") or (self.target.has("avx") and access.bytes >= 4)
        if native or not self._is_contiguous(access):
            return None
        return active_span(access.conditions, access.lanes, self.indices.varies)

    def _copy(self, access: Access, staging: Any, span: tuple[Expr, Expr], inward: bool) -> None:
        near = self.builder.gep(staging, [self.indices.value(span[0])], source_etype=access.element)
        far = self.address(access, access.offset.substitute({LANE: span[0]}))
        size = self.indices.value(maximum(span[1] - span[0], 0) * access.bytes)
        copy = declare(
            self.builder.module, "llvm.memcpy.p0.p0.i64", ir.VoidType(), [POINTER, POINTER, I64, I1]
        )
        self.builder.call(copy, [near, far, size, I1(0)] if inward else [far, near, size, I1(0)])

    def _mask(self, access: Access) -> Any:
        return splat(self.builder, self.indices.holds(access.conditions, access.lanes), access.lanes)

    def _masked(self, kind: str, access: Access, value: Any, mask: Any = None) -> Any:
        """The masked intrinsics, in the form with an alignment operand, which every LLVM reads."""
        contiguous, reads = kind in ("load", "store"), kind in ("load", "gather")
        address = self.address(access, access.offset.substitute({LANE: 0}) if contiguous else access.offset)
        address = address if contiguous else splat(self.builder, address, access.lanes)
        mask = self._mask(access) if mask is None else mask
        operands = (
            [address, I32(_ANY_ADDRESS), mask, value] if reads else [value, address, I32(access.bytes), mask]
        )
        name = f"llvm.masked.{kind}.v{access.lanes}{access.element.intrinsic_name}." + (
            "p0" if contiguous else f"v{access.lanes}p0"
        )
        function = declare(
            self.builder.module, name, access.type if reads else ir.VoidType(), [o.type for o in operands]
        )
        return self.builder.call(function, operands)


def _in_powers_of_two(lanes: range) -> Iterator[range]:
    """Longest first. LLVM may build a vector of any other length lane by lane."""
    while lanes:
        length = 1 << len(lanes).bit_length() - 1
        yield lanes[:length]
        lanes = lanes[length:]


def _used_registers(access: Access) -> list[range]:
    """The lanes of each AVX register that may have an active one, unless all do and LLVM adds no other."""
    size, known = _AVX_BYTES // access.bytes, [c for c in access.conditions if c.symbols == {LANE}]
    possible = (lane for lane in range(access.lanes) if all(c.evaluate({LANE: lane}) >= 0 for c in known))
    starts = dict.fromkeys(lane - lane % size for lane in possible)
    is_whole = len(starts) * size >= 1 << (access.lanes - 1).bit_length()
    return [] if is_whole else [range(start, start + size) for start in starts]


def _constant_lanes(access: Access) -> range | None:
    """The active lanes, if they are one run that is known now."""
    if not access.conditions:
        return range(access.lanes)
    if any(condition.symbols != {LANE} for condition in access.conditions):
        return None
    active = [
        lane for lane in range(access.lanes) if all(c.evaluate({LANE: lane}) >= 0 for c in access.conditions)
    ]
    run = range(active[0], active[-1] + 1) if active else range(0)
    return run if len(run) == len(active) else None
