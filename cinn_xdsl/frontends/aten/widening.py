"""Makes the second trace of a function its last, by widening what Dynamo takes to be dynamic.

Dynamo gives a symbol only to an axis that it has seen change. A new batch size and then a new length would
be three graphs.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import fx
from torch._dynamo import config, pgo
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import CompileContext

from cinn_xdsl.frontends.aten.examples import is_strided

# A last axis this short holds coordinates or colours, and kernels gain much from knowing its length.
_FEW_COMPONENTS = 4
_ON_IMAGES = torch.conv2d, torch.conv3d, torch.conv_transpose2d, torch.conv_transpose3d
_ON_SIGNALS = torch.conv1d, torch.conv_transpose1d


def widen_dynamic_axes(module: fx.GraphModule) -> None:
    """Have Dynamo trace again, if it has fixed what may be the batch or the length of a changed input.

    An axis that must match a weight, or that the user has marked static, stays fixed all the same.
    """
    compile_id = CompileContext.current_compile_id()
    if not (config.automatic_dynamic_shapes and compile_id and compile_id.frame_compile_id):
        return
    translator = InstructionTranslator.current_tx()
    shapes, extents = {}, set[int]()
    targets = [node.target for node in module.graph.nodes]
    has_images, has_signals = (any(op in targets for op in ops) for ops in (_ON_IMAGES, _ON_SIGNALS))
    for node in module.graph.find_nodes(op="placeholder"):
        source, example = getattr(node, "_dynamo_source", None), node.meta.get("example_value")
        if source is None or not is_strided(example) or isinstance(example, torch.nn.Parameter):
            continue
        # Merging nothing gives what Dynamo knows.
        known = pgo.update_automatic_dynamic(translator, source.name, pgo.FrameStateSizeEntry())
        if isinstance(known.size, tuple):
            shapes[source.name] = known.size
            if pgo.auto_dynamic in known.size:
                sizes = (known.size[axis] for axis in _likely_to_change(example, has_images, has_signals))
                extents.update(size for size in sizes if isinstance(size, int) and size > 1)
    # Any input with such an extent, as a mask has, would tie the symbol to it.
    wider = {name: shape for name, shape in shapes.items() if extents.intersection(shape)}
    for name, shape in wider.items():
        size = tuple(pgo.auto_dynamic if extent in extents else extent for extent in shape)
        pgo.update_automatic_dynamic(translator, name, pgo.FrameStateSizeEntry(size=size))
    if wider:
        # This is the one kind of restart that Dynamo accepts from a back end.
        raise TensorifyScalarRestartAnalysis


def _likely_to_change(example: torch.Tensor, has_images: bool, has_signals: bool) -> Iterable[int]:
    if (rank := example.dim()) > 3 and has_images:
        return (0,)
    if not example.is_floating_point():
        return range(rank)
    last = example.shape[-1]
    has_components = isinstance(last, int) and last <= _FEW_COMPONENTS
    has_features = has_components or (rank > 2 and not has_signals)
    return range(rank - has_features)
