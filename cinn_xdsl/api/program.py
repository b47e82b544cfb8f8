"""A compiled program: calling it, and looking inside it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, cast

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.launches import Launch
from cinn_xdsl.api import counters, destinations, reports
from cinn_xdsl.api.building import Native, machine_for, source_of
from cinn_xdsl.api.instances import instantiate
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.spec import Spec, spec_of
from cinn_xdsl.api.stages import Stages
from cinn_xdsl.api.write_backs import WritingBack
from cinn_xdsl.backends.reference import Evaluator
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects.module import choose_target, entry_function, stage_of, write_backs_of
from cinn_xdsl.dialects.partitions import first_for_host, is_partitioned
from cinn_xdsl.passes.pipelines import load_pipeline, paused_collector
from cinn_xdsl.runtime.arguments import prepare
from cinn_xdsl.runtime.executable import Executable
from cinn_xdsl.runtime.signature import Parameter

if TYPE_CHECKING:
    from cinn_xdsl.api.partitioned import Partitioned
    from cinn_xdsl.runtime.hosting import HostedPlan

# Importing is part of starting up, so the first compile takes no longer than the others.
load_pipeline()


class Binding(Protocol):
    """Adapts the arguments and results of a traced function to the flat lists of its module."""

    @property
    def visible(self) -> int:
        """How many of the module's inputs the caller gives. The hidden ones follow them."""

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> list[Any]: ...

    def hidden(self) -> list[Any]: ...

    def results(self, arrays: list[Any], /) -> Any: ...


def miss(*args: Any) -> Any:
    return NotImplemented


class Program:
    """Compiled code for one module. Make one with `cinn.compile`, or with `compile` of a jitted function."""

    def __init__(self, module: ModuleOp, options: CompileOptions, binding: Binding | None = None) -> None:
        self._binding = binding
        self._options = options
        self._executable: Native | Evaluator | HostedPlan | WritingBack
        self._launches: tuple[Launch, ...] = ()
        self._parts: Partitioned | None = None
        with paused_collector():
            self._module = module.clone()
            options.record_in(self._module)
            if options.selection or is_partitioned(module) or first_for_host(module):
                # Importing it would slow the start of every other program.
                from cinn_xdsl.api.partitioned import Partitioned

                self._parts = Partitioned(self._module, options, Program)
                self._executable, self._launches = self._parts.plan, self._parts.launches
            elif options.target == "reference":
                self._stages = Stages(self._module, options)
                self._executable = Evaluator(self._stages.for_reference())
            else:
                self._stages = Stages(self._module, options)
                choose_target(self._module, machine_for(options))
                self._executable, self._launches, self._source, self._held = instantiate(
                    self._stages, options
                )
        self._unwrapped = self._executable
        self._write_backs = write_backs_of(entry_function(self._module))
        if self._write_backs:
            self._executable = WritingBack(self._executable, self._write_backs, options.is_for_gpu)
        self._fast: Callable[..., Any] = self._executable.direct if binding is None else miss
        """Makes a whole call by position, or returns `NotImplemented`."""
        self._signature = self._executable.signature
        self._visible = self._signature.inputs[: None if binding is None else binding.visible]

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        """Run it. A function's results keep their structure; a module gives one array, or a tuple."""
        if not named and (results := self._fast(*args)) is not NotImplemented:
            return results
        if self._binding is not None:
            return self._binding.results(self._execute(self._binding.inputs(args, named)))
        return self._executable(*(self._ordered(args, named) if named else args))

    def run(self, feed: Mapping[str, Any], out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Run it by name. The outputs that `out` names are written to those arrays, and returned in them."""
        for what, given in (("feed", feed), ("out", {} if out is None else out)):
            if not isinstance(given, Mapping):
                raise CinnTypeError(f"{what} must map names to arrays, but has type {type(given).__name__}")
        hidden = [] if self._binding is None else self._binding.hidden()
        arrays = self._execute([*self._ordered((), feed), *hidden])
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
        return list(self._launches)

    @property
    def foreign(self) -> list[str]:
        """The name of each op that was not compiled, in the order in which they run."""
        return [] if self._parts is None else self._parts.foreign

    def ir(self, stage: str | None = None) -> str:
        """The text of the module at `"hlir"`, `"fused"`, `"sched"` or `"loop"`, or else as it was given."""
        return f"{self._module if stage is None else self._at(stage)!s}\n"

    def source(self) -> str:
        """The LLVM IR, the CUDA C or the C."""
        self._require_kernels("source")
        if self._parts is not None:
            return self._parts.source(";" if self._options.target == "cpu" else "//")
        return self._source or source_of(self._stages.at("loop"), self._options)

    def explain(self) -> reports.Table:
        """What fused into each kernel, from which source lines, and why not more. And each foreign op."""
        self._require_kernels("explain")
        return self._explanation(self._launches) if self._parts is None else self._parts.explain()

    def profile(self, /, *args: Any, **named: Any) -> reports.Table:
        """Run it several times, and give each kernel's time, GB/s and GFLOP/s."""
        self._require_kernels("profile")
        inputs = self._ordered(args, named) if self._binding is None else self._binding.inputs(args, named)
        return reports.profile(self._timings(inputs)) if self._parts is None else self._parts.profile(inputs)

    def clone(self) -> Program:
        """Another instance, which shares the code, the constants and the plan."""
        counters.count(plans_shared=1)
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    __copy__ = clone

    def __deepcopy__(self, memo: object) -> Program:
        return self.clone()

    def __reduce__(self) -> NoReturn:
        raise CinnTypeError("a Program cannot be pickled", hint="send its `ir()`, and compile that again")

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(
                f"{p.name}: {'opaque' if p.is_opaque else f'{p.dtype}{list(p.shape)}'}" for p in parameters
            )
            for parameters in (self._visible, self._signature.outputs)
        )
        return f"<Program ({inputs}) -> ({outputs}) for {self._options.target}>"

    def _require_kernels(self, method: str) -> None:
        if self._options.target == "reference":
            raise CinnValueError(
                f"the reference target compiles no kernels, so it has no {method}()", hint='use target="cpu"'
            )

    def _at(self, stage: str) -> ModuleOp:
        return (self._parts or self._stages).at(stage)

    def _explanation(self, launches: Sequence[Launch]) -> reports.Table:
        fused = self._stages.at("fused") if stage_of(self._module) in ("hlir", "fused") else None
        return reports.explanation(launches, fused)

    def _timings(self, inputs: Sequence[Any]) -> list[reports.Timing]:
        executable = cast("Native", self._unwrapped)
        stage = partial(prepare, self._signature) if isinstance(executable, Executable) else executable.stage
        arrays, symbols = stage(inputs)
        return reports.timings(self._launches, lambda: executable.profile(*arrays), symbols)

    def _execute(self, inputs: Sequence[Any]) -> list[Any]:
        results = self._executable(*inputs)
        return list(results) if isinstance(results, tuple) else [results]

    def _ordered(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """The visible inputs, from those given by position and by name."""
        names = [parameter.name for parameter in self._visible]
        hint = f"the inputs are {', '.join(names)}" if names else "the program has no inputs"
        for name in named:
            if name not in names[len(args) :]:
                problem = "is given twice" if name in names else "does not exist"
                raise CinnTypeError(f"the input `{name}` {problem}", hint=hint)
        if missing := [name for name in names[len(args) :] if name not in named]:
            raise CinnTypeError(f"the input `{missing[0]}` is missing", hint=hint)
        return [*args, *(named[name] for name in names[len(args) :])]


def specs_of(parameters: Sequence[Parameter]) -> dict[str, Spec]:
    """What is no tensor of ours, as a foreign op may give, has `None`."""
    return {p.name: cast(Spec, None) if p.is_opaque else spec_of(p.shape, p.dtype) for p in parameters}
