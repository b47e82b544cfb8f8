"""The Compute DSL: tensors defined element by element. docs/dsl.md is its manual.

```python
A = lang.placeholder("A", ("n", 64), np.float32)
r = lang.reduce_axis("r", 64)
S = lang.compute("S", A.shape[:1], lambda i: lang.sum(A[i, r], r))
program = cinn.compile(lang.lower([A], [S]))
```
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.compute import elementwise, nodes, values
from cinn_xdsl.frontends.compute.lowering import lower
from cinn_xdsl.frontends.compute.reductions import reduction
from cinn_xdsl.frontends.compute.tensors import Tensor, checked, compute, placeholder, reduce_axis
from cinn_xdsl.frontends.compute.values import Value, ValueLike

__all__ = [
    "Tensor",
    "Value",
    "abs",
    "all",
    "any",
    "argmax",
    "argmin",
    "cast",
    "ceil",
    "checked",
    "clip",
    "compute",
    "cos",
    "erf",
    "exp",
    "floor",
    "log",
    "lower",
    "max",
    "maximum",
    "min",
    "minimum",
    "placeholder",
    "power",
    "prod",
    "reduce_axis",
    "sin",
    "sqrt",
    "sum",
    "tanh",
    "where",
]

sum = reduction("sum", hlir.SumOp, "The sum")
prod = reduction("prod", hlir.ProdOp, "The product")
min = reduction("min", hlir.ReduceMinOp, "The least")
max = reduction("max", hlir.ReduceMaxOp, "The greatest")
any = reduction("any", hlir.AnyOp, "The logical or")
all = reduction("all", hlir.AllOp, "The logical and")
argmin = reduction("argmin", hlir.ArgMinOp, "The position of the first least")
argmax = reduction("argmax", hlir.ArgMaxOp, "The position of the first greatest")

abs = values.function(np.absolute)
ceil = values.function(np.ceil)
cos = values.function(np.cos)
exp = values.function(np.exp)
floor = values.function(np.floor)
log = values.function(np.log)
maximum = values.function(np.maximum)
minimum = values.function(np.minimum)
power = values.function(np.power)
sin = values.function(np.sin)
sqrt = values.function(np.sqrt)
tanh = values.function(np.tanh)
clip = values.function(np.clip)


def where(condition: ValueLike, if_true: ValueLike, if_false: ValueLike) -> Value:
    """NumPy's `where`. The accesses of each branch need only be in bounds where that branch is chosen."""
    result: Value = values.call(np.where, condition, if_true, if_false)
    return result


def cast(value: ValueLike, dtype: Any) -> Value:
    """`value.astype(dtype)`, for Python's numbers too."""
    return values.as_value(value).astype(dtype)


def erf(value: ValueLike) -> Value:
    """The error function, which NumPy lacks. It promotes as `exp` does."""
    dtype = exp(value)._node.dtype
    return Value(nodes.Apply("erf", dtype, dtype, [cast(value, dtype)._node]))


# What someone who knows TVM or Halide will try.
_SPELLINGS = {
    "const": "write a number, or np.float32(1) to choose its dtype",
    "if_then_else": "use lang.where",
    "mean": "divide lang.sum by the extent",
    "rsqrt": "write 1 / lang.sqrt(x)",
    "select": "use lang.where",
    "sigmoid": "write 1 / (1 + lang.exp(-x))",
    "var": 'a symbolic extent is a string in a shape, as in lang.placeholder("A", ("n", 64))',
}


def __getattr__(name: str) -> NoReturn:
    is_numpys = callable(function := vars(np).get(name)) and elementwise.is_elementwise(function)
    hint = f"use np.{name}, which takes values" if is_numpys else _SPELLINGS.get(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}" + (f": {hint}" if hint else ""))


def __dir__() -> list[str]:
    return __all__
