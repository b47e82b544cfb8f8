"""Our versions of NumPy's functions and of the methods of `ndarray`. Importing a module registers its own.

Each has NumPy's signature, less the keywords that it does not support.
"""

from cinn_xdsl.frontends.tracer.functions import (
    arranging as arranging,
    creation as creation,
    elementwise as elementwise,
    indexing as indexing,
    ordering as ordering,
    products as products,
    reductions as reductions,
    ufuncs as ufuncs,
    views as views,
)
