"""What the `onnx` package knows of each op: how its nodes must look, and its function body."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TensorProto, TypeProto, defs, helper
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.importer.errors import Unsupported, listed, quoted
from cinn_xdsl.frontends.onnx.tensors import CODES, text

OLDEST_OPSET = 7
NEWEST_OPSET = min(29, defs.onnx_opset_version())
"""A later one may change what an op means."""

_SPELLINGS = {dtype: f"tensor({TensorProto.DataType.Name(code).lower()})" for dtype, code in CODES.items()}
_OPTION = defs.OpSchema.FormalParameterOption


class Schema:
    """An op at one opset. Reading a field of an `OpSchema` copies it, so this reads each once."""

    def __init__(self, schema: defs.OpSchema, version: int) -> None:
        self._schema, self._version, self.since_version = schema, version, schema.since_version
        self._inputs = [(p.name, p.option, p.type_str, p.types, p.is_homogeneous) for p in schema.inputs]
        attributes: dict[str, Any] = schema.attributes
        self._attributes = {name: (int(a.type), a.required) for name, a in attributes.items()}
        self.has_body: bool = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]

    def check_node(self, node: NodeProto) -> None:
        schema = self._schema
        for what, count, least, most in (
            ("input", len(node.input), schema.min_input, schema.max_input),
            ("output", len(node.output), schema.min_output, schema.max_output),
        ):
            if not least <= count <= most:
                bound = "" if least == most else "at least " if count < least else "at most "
                allowed = counted(least if count < least else most, what)
                raise CinnValueError(
                    f"it has {counted(count, what)}, but opset {self._version} gives it {bound}{allowed}"
                )
        for given, (name, option, *_) in zip(node.input, self._inputs):
            if not given and option == _OPTION.Single:
                raise CinnValueError(f"its input `{name}` is missing")
        kinds = {text(attribute.name): attribute.type for attribute in node.attribute}
        for name, kind in kinds.items():
            if name not in self._attributes and not name.startswith("__"):
                raise CinnValueError(
                    f"it has no attribute {quoted(name)} in opset {self._version}",
                    hint=f"it has {listed(sorted(self._attributes))}" if self._attributes else None,
                )
            if kind != (expected := self._attributes.get(name, (kind,))[0]):
                found, wanted = (AttributeProto.AttributeType.Name(k).lower() for k in (kind, expected))
                raise CinnTypeError(f"its attribute `{name}` must be of type {wanted}, not {found}")
        for name, (_, is_required) in self._attributes.items():
            if is_required and name not in kinds:
                raise CinnValueError(f"its attribute `{name}` is missing")

    def check_types(self, inputs: Sequence[Any]) -> None:
        """Inputs of one type variable must agree, and be of a kind that the op takes."""
        bound: dict[str, tuple[str, hlir.TensorType]] = {}
        for position, value in enumerate(inputs):
            name, _, variable, allowed, is_homogeneous = self._inputs[min(position, len(self._inputs) - 1)]
            if isinstance(value, list) and all(each.startswith("tensor") for each in allowed):
                raise CinnTypeError(f"its input `{name}` must be a tensor")
            if not isinstance(value, SSAValue):
                continue
            type = hlir.type_of(value)
            # Later opsets mostly add widths, and exporters do not wait for them.
            if not any(
                spelling in allowed for d, spelling in _SPELLINGS.items() if d.kind == type.dtype.kind
            ):
                raise CinnTypeError(f"its input `{name}` cannot be {type.brief} in opset {self._version}")
            first, other = bound.setdefault(variable, (name, type))
            if is_homogeneous and other.dtype is not type.dtype:
                names = f"`{first}` and `{name}`" if first != name else f"`{name}`"
                raise CinnTypeError(
                    f"its inputs {names} must have one dtype, but are {other.brief} and {type.brief}"
                )

    def defaults(self) -> dict[str, AttributeProto]:
        return {n: a.default_value for n, a in self._schema.attributes.items() if a.default_value.type}

    def body(self, node: NodeProto, inputs: Sequence[Any]) -> FunctionProto | None:
        schema: Any = self._schema
        if schema.has_context_dependent_function:
            version = self._nearest(schema.context_dependent_function_opset_versions)
            types = [_type_proto(value).SerializeToString() for value in inputs]
            data = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        elif schema.has_function:
            data = schema.get_function_with_opset_version(self._nearest(schema.function_opset_versions))
        else:
            return None
        return FunctionProto.FromString(data) if data else None

    def _nearest(self, versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= self._version), default=min(versions))


def check_opset(version: int) -> None:
    if not OLDEST_OPSET <= version <= NEWEST_OPSET:
        raise Unsupported(
            f"opset {version} is not supported: only {OLDEST_OPSET} to {NEWEST_OPSET} are",
            hint="export it again, or convert it with onnx.version_converter",
        )


@cache
def schema_of(domain: str, op: str, version: int) -> Schema | None:
    try:
        return Schema(defs.get_schema(op, version, domain), version)
    except (defs.SchemaError, TypeError):
        return None


def _type_proto(value: Any) -> TypeProto:
    if isinstance(value, list) and value:
        return helper.make_sequence_type_proto(
            helper.make_tensor_type_proto(CODES[hlir.type_of(value[0]).dtype], None)
        )
    if not isinstance(value, SSAValue):
        return TypeProto()
    type = hlir.type_of(value)
    return helper.make_tensor_type_proto(
        CODES[type.dtype], [str(e) if e.const is None else e.const for e in type.shape]
    )
