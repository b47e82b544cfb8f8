"""The NumPy tracer: runs a function once on stand-in arrays, and records what it does as hlir.

`tracing` is the place to start. `capture` makes our view of all that the function can reach, and `copies` the
copy of it that runs. `array` and `number` are the stand-ins, and `functions` holds our versions of NumPy's.
`choices` and `symbols` make symbols of the lengths that change. `base.recipe` holds the guards of a trace.
"""

from cinn_xdsl.frontends.tracer import arithmetic as arithmetic, functions as functions
from cinn_xdsl.frontends.tracer.choices import Choices as Choices, History as History
from cinn_xdsl.frontends.tracer.context import ArraySpec as ArraySpec, is_tracing as is_tracing
from cinn_xdsl.frontends.tracer.inlined import Inlined as Inlined
from cinn_xdsl.frontends.tracer.tracing import Argument as Argument, Traced as Traced, trace as trace
from cinn_xdsl.frontends.tracer.user_code import hide_library_frames as hide_library_frames
