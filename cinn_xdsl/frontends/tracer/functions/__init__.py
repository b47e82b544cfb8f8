"""Our versions of NumPy's functions and of the methods of `ndarray`. Importing a module registers its own.

Each has NumPy's signature, less the keywords that it does not support.
"""

from cinn_xdsl.frontends.tracer.dispatch import wrap_calls
from cinn_xdsl.frontends.tracer.functions import (
    applying as applying,
    arranging as arranging,
    conditions as conditions,
    coordinates as coordinates,
    creation as creation,
    diagonals as diagonals,
    differences as differences,
    distributions as distributions,
    editing as editing,
    elementwise as elementwise,
    foreign_functions as foreign_functions,
    grids as grids,
    histograms as histograms,
    indexing as indexing,
    linalg as linalg,
    lookups as lookups,
    masked_reductions as masked_reductions,
    masks as masks,
    nans as nans,
    ordering as ordering,
    outs as outs,
    padding as padding,
    products as products,
    reductions as reductions,
    refused as refused,
    special as special,
    statistics as statistics,
    subscripts as subscripts,
    ufunc_methods as ufunc_methods,
    ufuncs as ufuncs,
    views as views,
    writes as writes,
)
from cinn_xdsl.frontends.tracer.number_lists import with_number_lists
from cinn_xdsl.frontends.tracer.orders import with_orders
from cinn_xdsl.frontends.tracer.undecided import with_undecided

# What holds for all functions alike, innermost first.
wrap_calls(with_orders)
wrap_calls(outs.with_out)
wrap_calls(masks.with_selections)
wrap_calls(with_undecided)
wrap_calls(with_number_lists)
