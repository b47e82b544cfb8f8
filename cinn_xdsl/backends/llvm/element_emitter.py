"""The primitives of elementwise operations, as LLVM instructions on scalars or vectors."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import reduce

from llvmlite import ir

from cinn_xdsl.backends.elements.emitter import Binary, Comparison, Emitter, Unary, Value, Values, where
from cinn_xdsl.backends.llvm.indices import frozen, lane_count, vector_of
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target

_INDEX = ir.IntType(64)
_FLOATS = {DType.f32: ir.FloatType(), DType.f64: ir.DoubleType()}
_INTRINSICS = {"abs": "fabs", "rint": "roundeven", "popcount": "ctpop"}
# The builder's method for floats, for signed integers, and for unsigned ones and bool.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
}
_UNLIKELY = [1, 1 << 20]


def register_type(dtype: DType, lanes: int) -> ir.Type:
    if dtype.kind == "f":
        return vector_of(_FLOATS[dtype.accumulator], lanes)
    return vector_of(ir.IntType(1 if dtype is DType.bool else 8 * dtype.bytes), lanes)


class Splat(ir.FormattedConstant):  # type: ignore[misc]
    """One number in every lane. LLVM's short spelling of that is much faster to print and to parse."""

    def __init__(self, number: float, dtype: DType, lanes: int) -> None:
        element = register_type(dtype, 1)
        if dtype.kind == "f":
            self.number = float(dtype.numpy.type(number))
            text = "0x" + struct.pack(">d", self.number).hex()
        else:
            self.number = int(number) % (1 << element.width)
            text = str(self.number)
        # The base constructor would make a constant for each lane.
        self.type = vector_of(element, lanes)
        self.constant = text if lanes == 1 else f"splat ({element} {text})"


def _tests_sign(flags: ir.Value) -> bool:
    is_less = isinstance(flags, ir.ICMPInstr) and flags.op == "slt"
    return is_less and isinstance(flags.operands[1], Splat) and flags.operands[1].number == 0


class LLVMEmitter(Emitter):
    """Appends to `builder`. All of its values have `lanes` lanes, and its arithmetic has `flags`."""

    def __init__(self, builder: ir.IRBuilder, target: Target, lanes: int, flags: Sequence[str] = ()) -> None:
        self.builder = builder
        self.target = target
        self.lanes = lanes
        self.flags = flags
        # Without these instructions, LLVM would call a library.
        self.has_fma = target.has_fma
        self.has_rounding = not target.is_x86 or target.has("sse4.1") or target.has("avx")
        self.has_half = not target.is_x86 or target.has("f16c")

    def wrap(self, handle: ir.Value, dtype: DType) -> Value:
        return Value(self, dtype.accumulator, handle, handle.number if isinstance(handle, Splat) else None)

    def constant(self, number: float, dtype: DType) -> Value:
        return self.wrap(Splat(number, dtype, self.lanes), dtype)

    def unary(self, operation: Unary, x: Value) -> Value:
        if operation == "neg":
            return self.wrap(self.builder.fneg(x.handle), x.dtype)
        return self._intrinsic(_INTRINSICS.get(operation, operation), x)

    def binary(self, operation: Binary, x: Value, y: Value) -> Value:
        assert x.dtype is y.dtype, f"{operation} of {x.dtype} and {y.dtype}"
        builder = self.builder
        if operation == "mulhi":
            wide = vector_of(ir.IntType(128), self.lanes)
            product = builder.mul(builder.zext(x.handle, wide), builder.zext(y.handle, wide))
            return self.wrap(builder.trunc(builder.lshr(product, wide(64)), x.handle.type), x.dtype)
        for_float, for_signed, for_unsigned = _INSTRUCTIONS[operation]
        if x.dtype.kind == "f":
            return self.wrap(getattr(builder, for_float)(x.handle, y.handle, flags=self.flags), x.dtype)
        method = for_signed if x.dtype.kind == "i" else for_unsigned
        return self.wrap(getattr(builder, method)(x.handle, y.handle), x.dtype)

    def fused_multiply_add(self, x: Value, y: Value, z: Value) -> Value:
        return self._intrinsic("fma", x, y, z)

    def compare(self, comparison: Comparison, x: Value, y: Value) -> Value:
        if x.dtype.kind == "f":
            method = self.builder.fcmp_unordered if comparison == "!=" else self.builder.fcmp_ordered
        else:
            method = self.builder.icmp_signed if x.dtype.kind == "i" else self.builder.icmp_unsigned
        return self.wrap(method(comparison, x.handle, y.handle), DType.bool)

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self.wrap(self.builder.select(condition.handle, x.handle, y.handle), x.dtype)

    def convert(self, x: Value, dtype: DType) -> Value:
        builder, source = self.builder, x.dtype
        narrows = dtype.bytes < source.bytes
        if source.kind == dtype.kind == "f":
            method = builder.fptrunc if narrows else builder.fpext
        elif source.kind == "f":
            method = builder.fptosi if dtype.kind == "i" else builder.fptoui
        elif dtype.kind == "f":
            method = builder.sitofp if source.kind == "i" else builder.uitofp
        else:
            method = builder.trunc if narrows else builder.sext if source.kind == "i" else builder.zext
        return self.wrap(method(x.handle, self._type(dtype)), dtype)

    def reinterpret(self, x: Value, dtype: DType) -> Value:
        return Value(self, dtype, self.builder.bitcast(x.handle, self._type(dtype)))

    def encode_half(self, x: Value) -> Value:
        half = self.builder.fptrunc(x.handle, vector_of(ir.HalfType(), self.lanes))
        return self.wrap(self.builder.bitcast(half, self._type(DType.u16)), DType.u16)

    def decode_half(self, bits: Value) -> Value:
        half = self.builder.bitcast(bits.handle, vector_of(ir.HalfType(), self.lanes))
        return self.wrap(self.builder.fpext(half, self._type(DType.f32)), DType.f32)

    def lookup(self, name: str, table: Sequence[int], index: Value) -> Value:
        module, name = self.builder.module, f"cinn.{name}"
        if name not in module.globals:
            array = ir.ArrayType(self._type(DType.u64), len(table))
            variable = ir.GlobalVariable(module, array, name)
            variable.initializer, variable.linkage, variable.global_constant = array(table), "private", True
        address = self.builder.gep(module.globals[name], [_INDEX(0), index.handle])
        return self.wrap(self.builder.load(address), DType.u64)

    def call(self, name: str, formula: Callable[..., Value], operands: Values) -> Value:
        dtype, handles = operands[0].dtype, [operand.handle for operand in operands]
        name = f"cinn.{name}.{dtype}x{self.lanes}"
        if name not in self.builder.module.globals:
            inner = self._define(name, self._type(dtype), handles, self.lanes, "alwaysinline")
            arguments = [
                inner.wrap(a, operand.dtype) for a, operand in zip(inner.builder.function.args, operands)
            ]
            inner.builder.ret(formula(*arguments).handle)
        return self.wrap(self.builder.call(self.builder.module.globals[name], handles), dtype)

    def loop(self, state: Values, condition: Callable[..., Value], step: Callable[..., Values]) -> Values:
        builder, before = self.builder, self.builder.block
        head, body, done = (builder.append_basic_block(name) for name in ("while", "step", "done"))
        builder.branch(head)
        builder.position_at_end(head)
        current = [self._phi(value, before) for value in state]
        active = condition(*current)
        builder.cbranch(self._any(active), body, done)
        builder.position_at_end(body)
        for old, new in zip(current, step(*current)):
            old.handle.add_incoming(where(active, new, old).handle, builder.block)
        builder.branch(head)
        builder.position_at_end(done)
        return current

    def shortcut(self, rare: Value, usual: Values, general: Callable[[], Values]) -> Values:
        builder, before = self.builder, self.builder.block
        slow, join = builder.append_basic_block("rare"), builder.append_basic_block("join")
        builder.cbranch(self._any(rare), slow, join).set_weights(_UNLIKELY)
        builder.position_at_end(slow)
        results, after = general(), builder.block
        builder.branch(join)
        builder.position_at_end(join)
        merged = [self._phi(value, before) for value in usual]
        for phi, result in zip(merged, results):
            phi.handle.add_incoming(result.handle, after)
        return merged

    def patch_lanes(
        self, rare: Value, usual: Values, routine: Callable[..., Values], operands: Values
    ) -> Values:
        def through_memory() -> Values:
            # Arrays make the routine independent of the number of lanes, and keep this call short.
            arrays = [self._spill(value) for value in (rare.to(DType.u8), *usual, *operands)]
            arguments = [_INDEX(self.lanes), *arrays]
            name = f"cinn.{routine.__name__.lstrip('_')}.{operands[0].dtype}"
            if name not in self.builder.module.globals:
                inner = self._define(name, ir.VoidType(), arguments, 1, "noinline", "cold")
                inner._patch_each_lane(routine, [v.dtype for v in usual], [v.dtype for v in operands])
            self.builder.call(self.builder.module.globals[name], arguments)
            return [self._reload(array, value.dtype) for array, value in zip(arrays[1:], usual)]

        return self.shortcut(rare, usual, through_memory)

    def _patch_each_lane(
        self, routine: Callable[..., Values], results: Sequence[DType], operands: Sequence[DType]
    ) -> None:
        """The body of a function of a count, and arrays of flags, results and operands."""
        builder = self.builder
        count, *arrays = builder.function.args

        def patch(lane: Value) -> Values:
            flag, *slots = (builder.gep(array, [lane.handle]) for array in arrays)
            with builder.if_then((self.wrap(builder.load(flag), DType.u8) != 0).handle):
                inputs = [
                    self.wrap(builder.load(s), dtype) for s, dtype in zip(slots[len(results) :], operands)
                ]
                for result, slot in zip(routine(*inputs), slots):
                    builder.store(result.handle, slot)
            return (lane + 1,)

        self.loop((self.constant(0, DType.i64),), lambda lane: lane < self.wrap(count, DType.i64), patch)
        builder.ret_void()

    def _define(
        self, name: str, result: ir.Type, arguments: Sequence[ir.Value], lanes: int, *attributes: str
    ) -> LLVMEmitter:
        """Start an internal function that can take `arguments`, and return the emitter of its body."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = ir.Function(self.builder.module, signature, name)
        function.linkage = "internal"
        for attribute in ("nounwind", *attributes):
            function.attributes.add(attribute)
        return LLVMEmitter(ir.IRBuilder(function.append_basic_block("entry")), self.target, lanes)

    def _spill(self, value: Value) -> ir.Value:
        """Store a value on the stack, and return the address of its first lane."""
        entry = ir.IRBuilder()
        entry.position_at_start(self.builder.function.entry_basic_block)
        slot = entry.alloca(value.handle.type)
        # A wide vector's natural alignment would make every caller realign its stack.
        slot.align = value.dtype.bytes
        self.builder.store(value.handle, slot, align=slot.align)
        return self.builder.bitcast(slot, register_type(value.dtype, 1).as_pointer())

    def _reload(self, array: ir.Value, dtype: DType) -> Value:
        slot = self.builder.bitcast(array, self._type(dtype).as_pointer())
        return self.wrap(self.builder.load(slot, align=dtype.bytes), dtype)

    def _type(self, dtype: DType) -> ir.Type:
        return register_type(dtype, self.lanes)

    def _phi(self, first: Value, block: ir.Block) -> Value:
        phi = self.builder.phi(first.handle.type)
        phi.add_incoming(first.handle, block)
        return self.wrap(phi, first.dtype)

    def _any(self, condition: Value) -> ir.Value:
        builder, flags = self.builder, condition.handle
        if self.lanes == 1:
            return flags
        if _tests_sign(flags):
            # LLVM packs the masks of several registers with shuffles, or even tests 24 lanes one by one.
            # Signs can be merged into one register before the comparison.
            merged = self._or_of_registers(flags.operands[0])
            flags = builder.icmp_signed("<", merged, merged.type(None))
        # A spare lane may be undefined, and a branch must not be.
        mask = frozen(builder, builder.bitcast(flags, ir.IntType(lane_count(flags))))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    def _or_of_registers(self, integers: ir.Value) -> ir.Value:
        lanes = math.gcd(self.lanes, 8 * self.target.vector_bytes // integers.type.element.width)
        if lanes in (1, self.lanes):
            return integers
        indices = ir.VectorType(ir.IntType(32), lanes)
        picks = (indices([*range(start, start + lanes)]) for start in range(0, self.lanes, lanes))
        return reduce(self.builder.or_, [self.builder.shuffle_vector(integers, integers, p) for p in picks])

    def _intrinsic(self, name: str, *operands: Value) -> Value:
        dtype, handles = operands[0].dtype, [operand.handle for operand in operands]
        vector = f"v{self.lanes}" if self.lanes > 1 else ""
        signature = ir.FunctionType(handles[0].type, [handle.type for handle in handles])
        name = f"llvm.{name}.{vector}{register_type(dtype, 1).intrinsic_name}"
        function = self.builder.module.declare_intrinsic(name, fnty=signature)
        return self.wrap(self.builder.call(function, handles, fastmath=self.flags), dtype)
