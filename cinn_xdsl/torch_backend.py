"""The back end of `torch.compile(model, backend="cinn")`."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._inductor import config

from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.progress import showing_progress
from cinn_xdsl.api.torch_graphs import TorchGraph
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.frontends.aten.decompositions import decompositions
from cinn_xdsl.frontends.aten.effects import bars_its_graph
from cinn_xdsl.frontends.aten.halves import halves
from cinn_xdsl.frontends.aten.lists import check_names
from cinn_xdsl.frontends.aten.widening import widen_dynamic_axes
from cinn_xdsl.frontends.importer.errors import is_from_a_users_mapper

__all__ = ["Backend"]

_LOG = logging.getLogger("cinn_xdsl")


class Backend:
    """What `backend="cinn"` stands for, as an object that keeps the graphs it has compiled.

    The options are those of `cinn.compile`.
    """

    def __init__(self, **options: Any) -> None:
        self.graphs: list[TorchGraph] = []
        self._given = options
        _checked(options)

    def __call__(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        options: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> Callable[..., Any]:
        if mode is not None:
            raise CinnValueError(
                f"the cinn back end has no mode {mode!r}", hint="give torch.compile `options`"
            )
        given = {**self._given, **(options or {})}
        checked = _checked(given)
        widen_dynamic_axes(module)
        compile = partial(self._compile, checked, "target" in given)
        backend = aot_autograd(
            inference_compiler=partial(compile, "inference"),
            fw_compiler=partial(compile, "forward"),
            bw_compiler=partial(compile, "backward"),
            decompositions=decompositions(checked.selection),
            partition_fn=halves,
        )
        # Without this, PyTorch drops a random op whose result is unused, and later ones draw other numbers.
        with config.patch(fallback_random=True):
            compiled: Callable[..., Any] = backend(module, inputs)
        return compiled

    def _compile(
        self,
        options: CompileOptions,
        has_target: bool,
        kind: str,
        module: fx.GraphModule,
        inputs: Sequence[Any],
    ) -> Any:
        if reason := next(filter(None, map(bars_its_graph, module.graph.nodes)), None):
            return _left_to_pytorch(module, reason)
        try:
            with showing_progress(not options.tune):
                graph = TorchGraph(module, kind, options, has_target)
        except Exception as error:
            if isinstance(error, CinnError | MemoryError) or is_from_a_users_mapper(error):
                raise
            return _left_to_pytorch(module, f"compiling it failed with {error!r}, which is our fault")
        self.graphs.append(graph)
        if graph.program.foreign:
            _LOG.info("%r: PyTorch runs %s", graph, ", ".join(dict.fromkeys(graph.program.foreign)))

        def run(args: list[Any]) -> Any:
            return graph._run(args)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run


def _by_name(module: fx.GraphModule, inputs: Sequence[Any], **settings: Any) -> Callable[..., Any]:
    """The entry point. Its graphs live only as long as PyTorch keeps them."""
    return Backend()(module, inputs, **settings)


def _checked(options: Mapping[str, Any]) -> CompileOptions:
    checked = CompileOptions.of(**options)
    if options.get("fallback") is False:
        raise CinnValueError("PyTorch always runs what we cannot compile", hint="leave `fallback` out")
    check_names(checked.selection.of_framework())
    return checked


def _left_to_pytorch(module: fx.GraphModule, reason: str) -> Any:
    warnings.warn(f"PyTorch runs this whole graph, since {reason}", stacklevel=1)
    return make_boxed_func(module.forward)
