"""Puts the results of a plan with host steps where a native program would have put them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cinn_xdsl.runtime.arguments import dense
from cinn_xdsl.runtime.cuda.array import DeviceArray
from cinn_xdsl.runtime.cuda.borrowing import stream_for
from cinn_xdsl.runtime.cuda.context import View


def where_inputs_are(results: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """On the device if any input is, and else on the host."""
    if not (views := [value for value in inputs if type(value) is View]):
        return list(results)
    context, stream = views[0].context, stream_for(views)

    def on_device(result: Any) -> Any:
        if isinstance(result, np.ndarray):
            with context.device.current():
                result = context.upload(dense(result), stream)
        return DeviceArray(result) if type(result) is View else result

    return [on_device(result) for result in results]
