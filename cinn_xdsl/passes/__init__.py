"""The passes, one to a file, and all that it takes to write another. `pipelines.py` gives their order.

The names of `__all__` are public, and `docs/passes.md` describes them. Each loads when it is first used.
The files of this package are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xdsl.context import Context
    from xdsl.dialects import arith, math
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.ir import Operation, SSAValue
    from xdsl.rewriter import InsertPoint

    from cinn_xdsl.base.dtypes import DType
    from cinn_xdsl.frontends.builder import dtype_of, shape_of, splat_of
    from cinn_xdsl.passes.authoring import ModulePass, rewrite_pass
    from cinn_xdsl.passes.base import Rewriter
    from cinn_xdsl.passes.patterns import RewritePattern, apply_patterns
    from cinn_xdsl.passes.promoting import Builder
    from cinn_xdsl.passes.watching import record_passes

__all__ = [
    "Builder",
    "Context",
    "DType",
    "InsertPoint",
    "ModuleOp",
    "ModulePass",
    "Operation",
    "RewritePattern",
    "Rewriter",
    "SSAValue",
    "apply_patterns",
    "arith",
    "assert_filecheck",
    "assert_same_results",
    "dtype_of",
    "math",
    "record_passes",
    "rewrite_pass",
    "shape_of",
    "splat_of",
]

_HOMES = {
    "Builder": "cinn_xdsl.passes.promoting",
    "Context": "xdsl.context",
    "DType": "cinn_xdsl.base.dtypes",
    "InsertPoint": "xdsl.rewriter",
    "ModuleOp": "xdsl.dialects.builtin",
    "ModulePass": "cinn_xdsl.passes.authoring",
    "Operation": "xdsl.ir",
    "RewritePattern": "cinn_xdsl.passes.patterns",
    "Rewriter": "cinn_xdsl.passes.base",
    "SSAValue": "xdsl.ir",
    "apply_patterns": "cinn_xdsl.passes.patterns",
    # These two compile and run programs, so they live above the API. No pass of ours uses them.
    "assert_filecheck": "cinn_xdsl.tools.pass_testing",
    "assert_same_results": "cinn_xdsl.tools.pass_testing",
    "dtype_of": "cinn_xdsl.frontends.builder",
    "record_passes": "cinn_xdsl.passes.watching",
    "rewrite_pass": "cinn_xdsl.passes.authoring",
    "shape_of": "cinn_xdsl.frontends.builder",
    "splat_of": "cinn_xdsl.frontends.builder",
}


def __getattr__(name: str) -> Any:
    if name in ("arith", "math"):
        return import_module(f"xdsl.dialects.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
