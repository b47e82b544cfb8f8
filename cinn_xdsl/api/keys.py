"""What tells one module from another for the sake of its code, and what does not."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from cinn_xdsl.analysis.structure import structure_of
from cinn_xdsl.api.builds import Sites
from cinn_xdsl.base.errors import Failure, Place
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects.attributes import ElementsAttr
from cinn_xdsl.dialects.contents import defined_values
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, options_of
from cinn_xdsl.runtime.signature import Parameter, Signature


def module_key(module: ModuleOp) -> str:
    """A hash of its ops, types, constants, target and options, without names of values or locations."""
    entry = entry_function(module)
    # Printing is slow, so equal attributes are printed once, and stand by their number.
    numbers: dict[Attribute, int] = {}

    def spelling(op: Operation, name: str, value: Attribute) -> int | None:
        if name in ("cinn.inputs", "cinn.outputs") and isinstance(op, FuncOp):
            return None
        return None if op is entry and name == "sym_name" else numbers.setdefault(value, len(numbers))

    parts = [structure_of([module], spelling), [*module.ops].index(entry), [*map(_text, numbers)]]
    if options_of(module).opt_level == 0:
        # The messages of its checks name values.
        parts.append([value.name_hint for op in module.walk() for value in defined_values(op)])
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _text(attribute: Attribute) -> str:
    if not isinstance(attribute, ElementsAttr):
        return str(attribute)
    dtype, bits = attribute.data
    return f"{dtype} {bits.key if isinstance(bits, Weight) else hashlib.sha256(bits).hexdigest()}"


def sites_in(module: ModuleOp, signature: Signature) -> Sites:
    errors = (*signature.failures, *(failure for _, failure in signature.requirements))
    sites: dict[Place | None, list[int]] = {failure.place: [] for failure in errors}
    for position, op in enumerate(module.walk()) if sites else ():
        if (place := place_of(op)) in sites:
            sites[place].append(position)
    return {place: tuple(positions) for place, positions in sites.items()}


def adapted(signature: Signature, sites: Sites, module: ModuleOp) -> Signature | None:
    """The signature of another module of the same key, with the names and places of this one.

    `None` if that cannot be told, because ops that share the place of an error there do not here.
    """
    ops = list(module.walk()) if sites else []
    places = {place: {place_of(ops[at]) for at in positions} for place, positions in sites.items()}
    if any(len(found) > 1 for found in places.values()):
        return None

    def moved(failure: Failure) -> Failure:
        # A place that no op has is an attribute, and so in the key.
        return replace(failure, place=next(iter(places[failure.place]), failure.place))

    inputs, outputs = names_of(entry_function(module))
    return replace(
        signature,
        inputs=_renamed(signature.inputs, inputs),
        outputs=_renamed(signature.outputs, outputs),
        requirements=tuple((condition, moved(failure)) for condition, failure in signature.requirements),
        failures=tuple(map(moved, signature.failures)),
    )


def _renamed(parameters: Iterable[Parameter], names: Sequence[str]) -> tuple[Parameter, ...]:
    return tuple(replace(parameter, name=name) for parameter, name in zip(parameters, names, strict=True))
