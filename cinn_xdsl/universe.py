"""The `xdsl.universe` entry point, which puts our dialects and passes in `xdsl-opt`.

Every xDSL tool in the environment imports this file, so it loads no dialect and no pass.
"""

from functools import partial

from xdsl.universe import Universe

from cinn_xdsl.dialects.context import OWN_DIALECTS
from cinn_xdsl.passes.registry import load_pass, own_pass_names

UNIVERSE = Universe(
    all_dialects=OWN_DIALECTS,
    all_passes={name: partial(load_pass, name) for name in own_pass_names()},
)
