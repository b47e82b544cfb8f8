"""`cinn.compile`: a program from a file or a module."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cinn_xdsl.api.models import format_of
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Program
from cinn_xdsl.api.spec import Spec
from cinn_xdsl.base.errors import CinnTypeError

if TYPE_CHECKING:
    from onnx import ModelProto
    from xdsl.dialects.builtin import ModuleOp


def compile(
    source: str | os.PathLike[str] | ModuleOp | ModelProto,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    **options: Any,
) -> Program:
    """Compile an ONNX or Paddle model, or else textual IR or a module, from whatever stage it is in.

    `shapes` maps the names of inputs to their shapes, and so fixes the symbolic extents in them. The
    `options` are `target`, `opt_level`, `fast_math`, `grid_reduce`, `tune`, `passes`, `fallback`, `allow` and
    `deny`, which docs/api.md describes.
    """
    checked = CompileOptions.of(**options)
    if shapes is not None and not isinstance(shapes, Mapping):
        raise CinnTypeError(f"shapes must map the names of inputs to their shapes, but is {shapes!r}")
    # Each imports what would slow the start of the other.
    if format_of(source) is None:
        from cinn_xdsl.api.modules import compile_module

        return compile_module(source, shapes, checked)
    from cinn_xdsl.api.models.cached import compile_model

    return compile_model(source, {n: Spec(shape, bool).shape for n, shape in (shapes or {}).items()}, checked)
