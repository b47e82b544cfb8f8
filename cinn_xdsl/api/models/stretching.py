"""The program of a model in which a symbolic extent may be broadcast."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cinn_xdsl.api import reports
from cinn_xdsl.api.models.recent import Recent
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.program import Instance, Program
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.stretching import Pins, Stretching
from cinn_xdsl.runtime import under_dask

if TYPE_CHECKING:
    from cinn_xdsl.frontends.importer import Graph


class StretchingProgram(Program):
    """An ordinary program, but a call that it refuses because an extent of 1 is broadcast gets a variant."""

    def __init__(
        self, instance: Instance, stretching: Stretching, graph: Callable[[], Graph], options: CompileOptions
    ) -> None:
        super().__init__(instance)
        self._stretching, self._graph, self._given_options = stretching, graph, options
        self._stretched = Recent()

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        # Going through `super` would cost every call a frame.
        try:
            if not named and (results := self._fast(*args)) is not NotImplemented:
                return results
            return self._executable(*(self._ordered(args, named) if named else args))
        except CinnValueError:
            if under_dask.is_probing():
                return self._empty_results()
            if (variant := self._variant(args, named)) is None:
                raise
        return variant(*args, **named)

    def run(self, feed: Mapping[str, Any], out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        try:
            return super().run(feed, out)
        except CinnValueError:
            if (variant := self._variant((), feed)) is None:
                raise
        return variant.run(feed, out)

    def profile(self, /, *args: Any, **named: Any) -> reports.Table:
        try:
            return super().profile(*args, **named)
        except CinnValueError:
            if (variant := self._variant(args, named)) is None:
                raise
        return variant.profile(*args, **named)

    def _variant(self, args: Sequence[Any], named: Mapping[str, Any]) -> Program | None:
        given = dict(zip(self.inputs, args)) | dict(named)
        sizes = {name: tuple(getattr(given.get(name), "shape", ())) for name in self._stretching.shapes}
        if not (pins := self._stretching.pins(sizes)):
            return None
        return self._stretched.get(lambda: pins, lambda: self._compiled(pins))

    def _compiled(self, pins: Pins) -> Program:
        # A model that came from the cache has not yet needed the compiler.
        from cinn_xdsl.api.models.specialising import program_of
        from cinn_xdsl.api.progress import showing_progress

        with showing_progress(not self._given_options.tune):
            return program_of(self._graph(), self._stretching.pinned(pins), self._given_options)
