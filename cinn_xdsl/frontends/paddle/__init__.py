"""Imports Paddle's inference models, with neither Paddle nor protobuf installed.

`pir` reads the JSON of Paddle 3, and `legacy` the `.pdmodel` of Paddle 2. The second respells its ops as
the first has them, so there is one set of `mappers`.
"""

from cinn_xdsl.frontends.paddle.reading import read_graph as read_graph
