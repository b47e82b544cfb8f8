"""A compiled program: calling it, and looking inside it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cinn_xdsl.api import counters, destinations, reports
from cinn_xdsl.api.calls import Binding, Entry, in_order, miss
from cinn_xdsl.api.images import Image, Native
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.spec import Spec, spec_of
from cinn_xdsl.api.write_backs import WritingBack
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.launches import Launch
from cinn_xdsl.runtime import under_dask
from cinn_xdsl.runtime.arguments import prepare
from cinn_xdsl.runtime.executable import Executable
from cinn_xdsl.runtime.signature import Parameter

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from cinn_xdsl.api.partitioned import Partitioned
    from cinn_xdsl.api.stages import Stages
    from cinn_xdsl.api.stored.conventions import Convention
    from cinn_xdsl.backends.reference.evaluator import Evaluator
    from cinn_xdsl.runtime.hosting import HostedPlan


@dataclass(frozen=True, eq=False)
class Instance:
    """What a compile gives, or the cache, or a saved file."""

    options: CompileOptions
    executable: Native | Evaluator | HostedPlan
    inside: Callable[[], Stages | Partitioned]
    """Its IR. Only this imports xDSL, and no call needs it."""
    write_backs: Mapping[int, int]
    launches: tuple[Launch, ...] = ()
    foreign: tuple[str, ...] = ()
    image: Image | None = None
    """If it is all one piece of native code."""
    source: str | None = None
    key: str | None = None
    """That of its image in the cache."""
    held: object = None
    """What lets later programs find the code."""

    def source_text(self) -> str:
        return self.source or self.inside().source()

    def timings(self, inputs: Sequence[Any]) -> list[reports.Timing]:
        if self.image is None:
            return cast("Partitioned", self.inside()).timings(inputs)
        native = cast("Native", self.executable)
        arrays, symbols = (
            prepare(native.signature, inputs) if isinstance(native, Executable) else native.stage(inputs)
        )
        return reports.timings(self.launches, lambda: native.profile(*arrays), symbols)


class Program:
    """Compiled code for one module. `cinn.compile`, `cinn.load` and `f.compile` make one."""

    def __init__(self, instance: Instance, binding: Binding | None = None) -> None:
        self._instance, self._binding = instance, binding
        self._options, self._write_backs = instance.options, instance.write_backs
        self._executable: Native | Evaluator | HostedPlan | WritingBack = instance.executable
        if self._write_backs:
            self._executable = WritingBack(instance.executable, self._write_backs, self._options.is_for_gpu)
        self._fast: Entry = self._executable.direct if binding is None else miss
        """For a call by position."""
        self._signature = self._executable.signature
        self._visible = self._signature.inputs[: None if binding is None else binding.visible]

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        """Run it. A function's results keep their structure; a module gives one array, or a tuple."""
        if not named and (results := self._fast(*args)) is not NotImplemented:
            return results
        try:
            if self._binding is not None:
                return self._binding.results(self._execute(self._binding.inputs(args, named)))
            return self._executable(*(self._ordered(args, named) if named else args))
        except CinnValueError:
            if not under_dask.is_probing():
                raise
        return self._empty_results()

    def run(self, feed: Mapping[str, Any], out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Run it by name. The outputs that `out` names are written to those arrays, and returned in them."""
        for what, given in (("feed", feed), ("out", {} if out is None else out)):
            if not isinstance(given, Mapping):
                raise CinnTypeError(f"{what} must map names to arrays, but has type {type(given).__name__}")
        inputs = self._ordered((), feed)
        arrays = self._execute(inputs if self._binding is None else [*inputs, *self._binding.hidden(inputs)])
        results = {output.name: array for output, array in zip(self._signature.outputs, arrays)}
        if out:
            destinations.fill(out, results, self._options.is_for_gpu)
            results.update(out)
        return results

    @property
    def inputs(self) -> dict[str, Spec]:
        return specs_of(self._visible)

    @property
    def outputs(self) -> dict[str, Spec]:
        return specs_of(self._signature.outputs)

    @property
    def kernels(self) -> list[Launch]:
        """One record for each launch, in order. The reference target has none."""
        return list(self._instance.launches)

    @property
    def foreign(self) -> list[str]:
        """The name of each op that was not compiled, in the order in which they run."""
        return list(self._instance.foreign)

    def ir(self, stage: str | None = None) -> str:
        """The text of the module at `"hlir"`, `"fused"`, `"sched"` or `"loop"`, or else as it was given."""
        return f"{self._module if stage is None else self._instance.inside().at(stage)!s}\n"

    def source(self) -> str:
        """The LLVM IR, the CUDA C or the C."""
        self._require_kernels("source")
        return self._instance.source_text()

    def explain(self) -> reports.Table:
        """What fused into each kernel, from which source lines, and why not more. And each foreign op."""
        self._require_kernels("explain")
        return self._instance.inside().explain(self._instance.launches)

    def profile(self, /, *args: Any, **named: Any) -> reports.Table:
        """Run it several times, and give each kernel's time, GB/s and GFLOP/s."""
        self._require_kernels("profile")
        inputs = self._ordered(args, named) if self._binding is None else self._binding.inputs(args, named)
        return reports.profile(self._instance.timings(inputs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to one file, for `cinn.load`. Any old file stays whole until the new one is."""
        from cinn_xdsl.api.stored.saving import save

        save(*self._stored(), path)

    def clone(self) -> Program:
        """Another instance, which shares the code, the constants and the plan."""
        counters.count(plans_shared=1)
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    __copy__ = clone

    def __deepcopy__(self, memo: object) -> Program:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        from cinn_xdsl.api.stored.saving import pickled

        return pickled(*self._stored())

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, each)) for each in (self._visible, self._signature.outputs))
        return f"<Program ({inputs}) -> ({outputs}) for {self._options.target}>"

    @property
    def _module(self) -> ModuleOp:
        return self._instance.inside().given

    def _stored(self) -> tuple[Instance, Convention | None]:
        return self._instance, None if self._binding is None else self._binding.convention()

    def _require_kernels(self, method: str) -> None:
        if self._options.target == "reference":
            raise CinnValueError(
                f"the reference target compiles no kernels, so it has no {method}()", hint='use target="cpu"'
            )

    def _empty_results(self) -> Any:
        """They tell Dask the types, which it asks for with arrays of any shape."""
        arrays = [
            np.zeros((0,) * len(output.shape), output.dtype.numpy) for output in self._signature.outputs
        ]
        if self._binding is not None:
            return self._binding.results(arrays)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def _execute(self, inputs: Sequence[Any]) -> list[Any]:
        results = self._executable(*inputs)
        return list(results) if isinstance(results, tuple) else [results]

    def _ordered(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """The visible inputs, from those given by position and by name."""
        return in_order([parameter.name for parameter in self._visible], args, named)


def specs_of(parameters: Sequence[Parameter]) -> dict[str, Spec]:
    """What is no tensor of ours, as a foreign op may give, has `None`."""
    return {p.name: cast(Spec, None) if p.is_opaque else spec_of(p.shape, p.dtype) for p in parameters}
