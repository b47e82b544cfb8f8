"""The C functions that users have registered, by the symbols that `loop.native_call` names.

Each is `int32_t f(const cinn_array *inputs, int64_t input_count, const cinn_array *outputs,
int64_t output_count)`, with `ARRAY_TYPE`. It gives 0, or any other status to make the call raise.
"""

from __future__ import annotations

import itertools

from cinn_xdsl.base.errors import CinnValueError

ARRAY_TYPE = "typedef struct { void *data; int64_t size, rank; const int64_t *shape; } cinn_array;"
"""The elements are dense and row-major, and `size` counts them."""

LINK_PREFIX = "cinn.native."
"""Before a symbol in LLVM IR, so that it hides no function of the C library."""

# Nothing is ever removed, since compiled code holds the addresses.
_addresses: dict[str, int] = {}
_owners: list[object] = []


def define(name: str, address: int, owner: object) -> str:
    """The function's symbol: `name`, numbered if another has that. `owner` keeps its code in memory."""
    _owners.append(owner)
    symbols = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(symbol for symbol in symbols if _addresses.setdefault(symbol, address) == address)


def address_of(symbol: str) -> int:
    if symbol not in _addresses:
        raise CinnValueError(
            f"the program calls the native function {symbol}, which is not registered",
            hint="give it to cinn.register_kernel before compiling",
        )
    return _addresses[symbol]
