"""How each op of a `.pdmodel` is spelled in PIR."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeGuard

from cinn_xdsl.frontends.importer import Node
from cinn_xdsl.frontends.paddle.mappers import MAPPED, activations, elementwise, indexing

Slots: TypeAlias = dict[str, list[str]]

_BINARY = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "elementwise_pow"},
    **{"max": "maximum", "min": "minimum", "fmax": "fmax", "fmin": "fmin"},
    **{"mod": "remainder", "floordiv": "floor_divide"},
}
_PLAIN = """assign log_softmax softmax gelu cumprod flip pixel_shuffle pixel_unshuffle channel_shuffle
maxout p_norm round logical_not"""
_PAIRS = "bmm dot"
_CONVOLUTIONS = "conv2d", "conv3d", "depthwise_conv2d"
_SHAPE = "ShapeTensor|ShapeTensorList*"
_AXES = "AxisTensor|AxisTensorList*|dim*"
_BOUNDS = "StartsTensor|StartsTensorList* EndsTensor|EndsTensorList*"

# The op's name in PIR, its inputs' slots in PIR's order, and after `>` its outputs' slots if not just `Out`.
# Of `A|B` the first that is filled counts, `A*` is a list, `-` is absent and `new=old` renames an attribute.
_FORMS = {
    **{name: f"{name} X" for name in (*elementwise.UNARY, *activations.FORMULAS, *_PLAIN.split())},
    **{name: f"{name} X Y" for name in (*elementwise.BINARY, *elementwise.LOGICAL, *_PAIRS.split())},
    **{f"elementwise_{old}": f"{new} X Y" for old, new in _BINARY.items()},
    **{f"{name}_v2": f"{name} X" for name in ("isnan", "isinf", "isfinite")},
    **{
        f"reduce_{name}": f"{name} X {_AXES} axis=dim keepdim=keep_dim dtype=out_dtype"
        for name in ("sum", "mean", "prod", "max", "min", "amax", "amin", "any", "all")
    },
    **{name: f"{name} Input Filter > Output" for name in _CONVOLUTIONS},
    **{f"{name}_transpose": f"{name}_transpose Input Filter output_size* > Output" for name in _CONVOLUTIONS},
    **{
        f"{name}_interp_v2": f"{name}_interp X OutSize SizeTensor* Scale data_format=data_layout"
        for name in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    },
    "addmm": "addmm Input X Y alpha=Alpha beta=Beta",
    "arg_max": "argmax X axis",
    "arg_min": "argmin X axis",
    "argsort": "argsort X > Out Indices",
    "assign_value": "assign_value",
    "atan2": "atan2 X1 X2",
    "batch_norm": "batch_norm X Mean Variance Scale Bias data_format=data_layout > Y",
    "brelu": "hardtanh X",
    "cast": "cast X dtype=out_dtype",
    "clip": "clip X Min Max",
    "concat": "concat X* AxisTensor",
    "cumsum": "cumsum X axis",
    "diagonal": "diagonal Input",
    "dropout": "dropout X Seed dropout_prob p=dropout_prob mode=dropout_implementation",
    "einsum": "einsum Operands*",
    "expand_as_v2": "expand_as X Y",
    "expand_v2": "expand X Shape|expand_shapes_tensor*",
    "eye": "eye num_rows num_columns",
    "fill_any_like": "full_like X",
    "fill_constant": f"full_with_tensor ValueTensor {_SHAPE}",
    "fill_constant_batch_size_like": "full_batch_size_like Input",
    "flatten_contiguous_range": "flatten X",
    "frobenius_norm": "frobenius_norm X axis=dim dtype=out_dtype",
    "gather": "gather X Index Axis",
    "gather_nd": "gather_nd X Index",
    "grid_sampler": "grid_sample X Grid > Output",
    "group_norm": "group_norm X Scale Bias data_format=data_layout > Y",
    "hard_shrink": "hardshrink X",
    "hard_sigmoid": "hardsigmoid X",
    "hard_swish": "hardswish X",
    "index_sample": "index_sample X Index",
    "index_select": "index_select X Index axis=dim",
    "instance_norm": "instance_norm X Scale Bias > Y",
    "layer_norm": "layer_norm X Scale Bias > Y",
    "leaky_relu": "leaky_relu X negative_slope=alpha",
    "lerp": "lerp X Y Weight",
    "linspace": "linspace Start Stop Num",
    "logsumexp": "logsumexp X",
    "lookup_table_v2": "embedding Ids W",
    "matmul": "matmul X Y transpose_x=transpose_X transpose_y=transpose_Y",
    "matmul_v2": "matmul X Y transpose_x=trans_x transpose_y=trans_y",
    "max_pool2d_with_index": "max_pool2d_with_index X kernel_size=ksize > Out Mask",
    "max_pool3d_with_index": "max_pool3d_with_index X kernel_size=ksize > Out Mask",
    "meshgrid": "meshgrid X* > Out*",
    "mv": "mv X Vec",
    "one_hot_v2": "one_hot X depth_tensor num_classes=depth",
    "pad": "pad X pad_value",
    "pad3d": "pad3d X Paddings pad_value=value",
    "pool2d": "pool2d X ksize* kernel_size=ksize",
    "pool3d": "pool3d X kernel_size=ksize",
    "pow": "pow X FactorTensor y=factor",
    "prelu": "prelu X Alpha",
    "put_along_axis": "put_along_axis Input Index Value axis=Axis reduce=Reduce include_self=Include_self"
    " > Result",
    "range": "arange Start End Step",
    "repeat_interleave": "repeat_interleave X repeats=Repeats axis=dim",
    "reshape2": "reshape X ShapeTensor*|Shape",
    "rnn": "rnn Input PreState* WeightList* SequenceLength > Out - State*",
    "roll": "roll X ShiftsTensor",
    "scale": "scale X ScaleTensor",
    "scatter": "scatter X Ids Updates",
    "scatter_nd_add": "scatter_nd_add X Index Updates",
    "sequence_mask": "sequence_mask X MaxLenTensor max_len=maxlen > Y",
    "set_value": "set_value_with_tensor Input ValueTensor StartsTensorList* EndsTensorList* StepsTensorList*",
    "shape": "shape Input",
    "share_data": "share_data X",
    "size": "numel Input",
    "slice": f"slice Input {_BOUNDS}",
    "softshrink": "softshrink X threshold=lambda",
    "split": "split X SectionsTensorList* AxisTensor > Out*",
    "squeeze2": "squeeze X axes* axis=axes",
    "stack": "stack X* > Y",
    "strided_slice": f"strided_slice Input {_BOUNDS} StridesTensor|StridesTensorList*",
    "sum": "add_n X*",
    "take_along_axis": "take_along_axis Input Index axis=Axis > Result",
    "tile": "tile X RepeatTimes|repeat_times_tensor*",
    "top_k_v2": "topk X K > Out Indices",
    "transpose2": "transpose X perm=axis",
    "tril_triu": "tril X",
    "unbind": "unbind X > Out*",
    "unfold": "unfold X > Y",
    "unsqueeze2": "unsqueeze X AxesTensorList*|AxesTensor axis=axes",
    "unstack": "unstack X > Y*",
    "where": "where Condition X Y",
}
# Literals have an attribute for each dtype.
_LITERALS = [f"{dtype}_values" for dtype in ("bool", "int32", "int64", "fp16", "fp32", "fp64")]


@dataclass(frozen=True)
class Form:
    op: str
    inputs: list[str]
    outputs: list[str]
    renamed: dict[str, str] = field(default_factory=dict)

    def node(self, inputs: Slots, outputs: Slots, attributes: dict[str, Any]) -> Node:
        attributes = {self.renamed.get(name, name): value for name, value in attributes.items()}
        for name in _LITERALS:
            if values := attributes.pop(name, None):
                attributes["values"] = values
        # The text is exact, where `value` is only a float32.
        if text := attributes.pop("str_value", None):
            attributes["value"] = _number(text)
        # Paddle 2 ends `x[::-1]` at -1, which in PIR is the last element.
        ends, steps = attributes.get("ends"), attributes.get("strides", attributes.get("steps"))
        if _are_ints(ends) and _are_ints(steps) and len(ends) == len(steps):
            bounds = zip(ends, steps)
            attributes["ends"] = [-indexing.OPEN if end == -1 and step < 0 else end for end, step in bounds]
        # An input that PIR has no place for must be refused, as an unknown attribute is.
        placed = {slot.rstrip("*") for choices in self.inputs for slot in choices.split("|")}
        attributes |= {
            f"the input {slot}": names for slot, names in inputs.items() if names and slot not in placed
        }
        op = "triu" if self.op == "tril" and not attributes.pop("lower", True) else self.op
        return Node(op, "", _filled(self.inputs, inputs), _filled(self.outputs, outputs), attributes)


def form_of(kind: str, inputs: Slots, outputs: Slots) -> Form:
    if kind not in _FORMS:
        # Paddle 1 had other ops by the names that PIR uses.
        return Form(f"{kind}_v1" if kind in MAPPED else kind, _ordered(inputs), _ordered(outputs))
    left, _, right = _FORMS[kind].partition(">")
    op, *words = left.split()
    renamed = {old: new for new, _, old in (word.partition("=") for word in words) if old}
    return Form(op, [word for word in words if "=" not in word], right.split() or ["Out"], renamed)


def _ordered(slots: Slots) -> list[str]:
    """For an op that only a user's mapper may know: the usual slots, and then the others by name."""
    names = sorted(slots, key=lambda slot: (slot not in ("Input", "X", "Y", "Out", "Output"), slot))
    return [slot + "*" * (len(slots[slot]) > 1) for slot in names]


def _filled(places: Iterable[str], slots: Slots) -> list[str | list[str] | None]:
    def first(choices: str) -> str | list[str] | None:
        for choice in choices.split("|"):
            if names := slots.get(choice.rstrip("*")):
                return names if choice.endswith("*") or len(names) > 1 else names[0]
        return None

    return [first(choices) for choices in places]


def _are_ints(value: Any) -> TypeGuard[list[int]]:
    return isinstance(value, list) and all(isinstance(each, int) for each in value)


def _number(text: Any) -> Any:
    for parse in (int, float) if isinstance(text, str) else ():
        try:
            return parse(text)
        except ValueError:
            continue
    return text
