"""What the importers of all model formats share.

A reader turns a file into a `Graph`. `import_graph` sorts its nodes, and runs each one's op mapper against a
`ModelBuilder`. Mappers only build hlir ops. Where one needs a shape or an axis that the graph computes, the
builder evaluates the ops behind it.
"""

from cinn_xdsl.frontends.importer.building import ModelBuilder as ModelBuilder
from cinn_xdsl.frontends.importer.errors import Undetermined as Undetermined, Unsupported as Unsupported
from cinn_xdsl.frontends.importer.graph import (
    Graph as Graph,
    Input as Input,
    Node as Node,
    Stored as Stored,
)
from cinn_xdsl.frontends.importer.importing import import_graph as import_graph
from cinn_xdsl.frontends.importer.registry import (
    MappedNode as MappedNode,
    register_op_mapper as register_op_mapper,
)
