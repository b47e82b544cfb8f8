"""The mappers of Paddle's ops, by their names in PIR and with the meaning that Paddle 3.3 gives them."""

from cinn_xdsl.frontends.paddle.mappers import (
    activations as activations,
    creation as creation,
    elementwise as elementwise,
    indexing as indexing,
    layers as layers,
    recurrent as recurrent,
    reductions as reductions,
    shapes as shapes,
    windows as windows,
)
from cinn_xdsl.frontends.paddle.mappers.arguments import MAPPED as MAPPED
