"""The module of a graph that has been read."""

from __future__ import annotations

from xdsl.dialects.builtin import FunctionType, ModuleOp

from cinn_xdsl.base.selection import Selection
from cinn_xdsl.dialects.contents import exprs_of, symbols_of, whole_extents
from cinn_xdsl.dialects.module import entry_function, names_of, set_names
from cinn_xdsl.frontends.aten.reading import Reading
from cinn_xdsl.frontends.importer import import_graph


def module_of(reading: Reading, lists: Selection) -> ModuleOp:
    """The reader offers each argument in every form that an op may need. Only those in use stay."""
    module, _ = import_graph(reading.graph, fallback=lists)
    function = entry_function(module)
    block, (inputs, outputs) = function.body.block, names_of(function)
    used = [argument for argument in block.args if argument.uses]
    untold = {symbol for op in block.ops for symbol in symbols_of(op)}
    untold.update(symbol for value in used for extent in exprs_of(value.type) for symbol in extent.symbols)
    untold.difference_update(whole_extents(used))
    kept = {name: None for name, argument in zip(inputs, block.args) if argument.uses or name in untold}
    for name, argument in reversed(list(zip(inputs, block.args))):
        if name in kept:
            argument.name_hint = name.removesuffix(".data").replace(".", "_")
        else:
            block.erase_arg(argument)
    function.function_type = FunctionType.from_lists(block.arg_types, function.function_type.outputs.data)
    set_names(function, list(kept), outputs)
    return module
