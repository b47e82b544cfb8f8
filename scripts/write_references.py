"""Writes the generated pages of docs/. Run it after changing an op, a pass, a mapper or the tracer."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from cinn_xdsl.base.numpy_calls import DATA, DISTRIBUTION_METHODS
from cinn_xdsl.dialects import hlir, sched
from cinn_xdsl.dialects.context import OWN_DIALECTS
from cinn_xdsl.dialects.forms import form_of
from cinn_xdsl.frontends.importer.registry import mappers_of
from cinn_xdsl.frontends.paddle.mappers import MAPPED
from cinn_xdsl.frontends.tracer.dispatch import IMPLEMENTATIONS, REASONS
from cinn_xdsl.frontends.tracer.functions import special
from cinn_xdsl.frontends.tracer.functions.editing import JOIN_INDEXING
from cinn_xdsl.frontends.tracer.functions.foreign_functions import RULES
from cinn_xdsl.frontends.tracer.functions.grids import GRID_INDEXING
from cinn_xdsl.frontends.tracer.functions.ufuncs import SCIPY_FORMULAS
from cinn_xdsl.frontends.tracer.library_names import name_of, public_name
from cinn_xdsl.passes.lookup import help_of, usage_of
from cinn_xdsl.passes.pipelines import PIPELINE
from cinn_xdsl.passes.registry import load_pass, own_pass_names
from cinn_xdsl.schedule.script import primitive_of

DOCS = Path(__file__).parent.parent / "docs"

_OPS_HEAD = """# Op reference

`python scripts/write_references.py` writes this page from the code. [The IR](ir.md) explains the types, the
index expressions and how the ops fit together.

A form leaves out the results and the optional parts. `type(x)` is the type of `x`, and a word in capitals is
a property. [A pass](passes.md) finds each class in `cinn_xdsl.dialects.hlir`, `sched` or `loop`. The names
beside it are the op's operands, properties and regions."""

_PASSES_HEAD = """# Pass reference

`python scripts/write_references.py` writes this page from the code, and `cinn-opt --list-passes` prints the
short form. Passes are in the order in which they run, with each option at its default. You can
[add your own](passes.md)."""

_MODELS_HEAD = """# Ops of ONNX, Paddle and PyTorch

`python scripts/write_references.py` writes this page from the code. [Models](models.md) and
[PyTorch](torch.md) show how to compile a model, and [how to add an op](models.md#adding-an-op)."""

_ONNX_HEAD = """## ONNX

These ops of onnx {version} work from opset 7 to {opset}, on tensors of [our dtypes](ir.md#types).
Strings, complex numbers, and floats and integers narrower than ours are refused.

An input that decides a shape or an axis, such as the `shape` of `Reshape`, may be a constant or be computed
from other shapes. If it is a small input of the model, the model is
[compiled at the call](models.md#compiling-at-the-call)."""

_PADDLE_HEAD = """## Paddle

The ops have their names in PIR, without the `_` of an op that works in place, and their meaning in
Paddle 3.3. Those of a `.pdmodel` are renamed to these, so `reshape2` is `reshape`."""

_TORCH_HEAD = """## PyTorch

These ops of `torch.ops.aten`, in torch {version}, have mappers. A name with no overload stands for them all.
PyTorch decomposes most other ops into these, gradients included, and runs the rest itself. It also runs any
op on complex, sparse or nested tensors, and any call that a mapper refuses."""

_NUMPY_HEAD = """# NumPy and SciPy functions

`python scripts/write_references.py` writes this page from the code. [NumPy under `cinn.jit`](numpy.md)
explains tracing, and lists the differences from NumPy. A name with no module is NumPy's, and one that starts
with a dot is a method of an array. NumPy computes any other function during the trace if its arguments are
the same in every call. Otherwise it is refused."""

_NUMPY_COMPILED = """The operators compile too, as do the `outer` and `at` of the ufuncs, and indexing."""

_NUMPY_FOREIGN = """These are [foreign ops](partitioning.md#numpy-and-scipy). So are the other ufuncs of
`scipy.special`, a ufunc's `reduce`, `accumulate` and `reduceat` where they do not compile, and the methods
`.partition` and `.argpartition`. For every distribution of one variable in `scipy.stats`, so are
{methods}.

A function in the last column needs its extents as numbers. So each new shape compiles again, and a `Spec`
with symbols is refused."""

# Their bodies draw random numbers.
_RANDOM_BODIES = {"Bernoulli"}

_KINDS = {"b": "bools", "n": "integers", "i": "signed integers", "u": "unsigned integers", "f": "floats"}


def _own_doc(thing: object) -> str:
    """The docstring, unless it is a base class's."""
    return inspect.cleandoc(thing.__doc__ or "")


def _summary(thing: object) -> str:
    return " ".join(_own_doc(thing).partition("\n\n")[0].split())


def _prose(thing: object) -> str:
    """The whole docstring on one line, without its examples."""
    paragraphs = (text for text in _own_doc(thing).split("\n\n") if not re.match("    |`%", text))
    return " ".join(" ".join(paragraphs).split())


def _code_of(method: Callable[..., object]) -> str:
    """The body of a short NumPy function, on one line."""
    function = ast.parse(textwrap.dedent(inspect.getsource(method))).body[0]
    assert isinstance(function, ast.FunctionDef)
    code = "; ".join(map(ast.unparse, function.body)).replace("return ", "")
    return re.sub(r"operands\[0\]|\bvalues\b", "x", code)


def describe_op(op: type[Operation]) -> str:
    """Its docstring, or else what its definition in NumPy or its schedule primitive says."""
    if own := _prose(op):
        return own
    if issubclass(op, hlir.ElementwiseOp) and hasattr(np, op.FUNCTION):
        return f"`np.{op.FUNCTION}`."
    if issubclass(op, hlir.CompositeOp):
        return f"`{_code_of(op.formula)}`."
    if issubclass(op, hlir.ArgReduceOp):
        return f"`np.{op.REDUCER}`. {_summary(hlir.ArgReduceOp)}"
    if issubclass(op, hlir.ReduceOp):
        return f"`{_code_of(op.fold)}`, in any order."
    return _summary(primitive_of(op)) if issubclass(op, sched.StepOp) else ""


def describe_pass(kind: type[ModulePass]) -> str:
    """Its docstring, and that of its file if there is more to it than a line."""
    if not kind.__module__.startswith("cinn_xdsl.") or not help_of(kind):
        return help_of(kind)
    is_alone = kind.__module__.endswith(kind.name.replace("-", "_"))
    whole = _own_doc(sys.modules[kind.__module__]) if is_alone else ""
    return "\n\n".join(filter(None, [_own_doc(kind), whole if "\n" in whole else ""]))


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines)


def _listed(kinds: str) -> str:
    return " and ".join(_KINDS[kind] for kind in kinds.replace("iu", "n"))


def _op_row(op: type[Operation]) -> list[str]:
    definition = op.get_irdl_definition()
    fields = [*dict(definition.operands), *definition.properties, *dict(definition.regions)]
    shown = ", ".join(name for name in fields if name in dir(op))
    kinds = getattr(op, "KINDS", "biuf")
    dtypes = "" if kinds == "biuf" else f" Takes {_listed(kinds)}."
    return [
        f"`{form_of(op) or op.name}`",
        describe_op(op) + dtypes,
        f"`{op.__name__}`{shown and ': '}{shown}",
    ]


def all_ops() -> list[type[Operation]]:
    return [op for load in OWN_DIALECTS.values() for op in sorted(load().operations, key=lambda op: op.name)]


def op_reference() -> str:
    """A table for each file that defines ops, under the file's first sentence."""
    parts = [_OPS_HEAD]
    for dialect in OWN_DIALECTS:
        ops = [op for op in all_ops() if op.dialect_name() == dialect]
        for home in sorted({op.__module__ for op in ops}):
            table = _table(["form", "meaning", "class"], (_op_row(op) for op in ops if op.__module__ == home))
            parts += [f"## {dialect}: {home.rpartition('.')[2]}", _summary(sys.modules[home]), table]
    return "\n\n".join(parts) + "\n"


def pass_reference() -> str:
    staged = {name for names in PIPELINE.values() for name in names}
    groups = {f"To the `{stage}` stage": names for stage, names in PIPELINE.items() if names}
    groups = {"Pipelines and other passes": tuple(sorted(set(own_pass_names()) - staged)), **groups}
    parts = [_PASSES_HEAD]
    for title, names in groups.items():
        parts.append(f"## {title}")
        for kind in map(load_pass, names):
            options = [f"`{usage_of(kind)}`"] if dataclasses.fields(kind) else []
            parts += [f"### {kind.name}", *options, describe_pass(kind)]
    return "\n\n".join(parts) + "\n"


def _names(ops: Iterable[str]) -> str:
    return ", ".join(f"`{op}`" for op in sorted(ops))


def _mapper_table(mappers: Mapping[str, Callable[..., object]]) -> str:
    """The ops of each file, under the file's first sentence. A mapper's docstring is the note on its ops."""
    homes: dict[str, dict[str, list[str]]] = {}
    for op, mapper in mappers.items():
        function = getattr(mapper, "func", mapper)
        if function.__module__.startswith("cinn_xdsl."):
            homes.setdefault(function.__module__, {}).setdefault(_prose(function), []).append(op)
    rows = (
        ["" if at else _summary(sys.modules[home]), _names(ops), note]
        for home in sorted(homes)
        for at, (note, ops) in enumerate(sorted(homes[home].items()))
    )
    return _table(["family", "ops", "notes"], rows)


def _onnx_ops() -> list[str]:
    import onnx

    mappers = mappers_of("onnx")
    bodies, refused = [], []
    for schema in onnx.defs.get_all_schemas():
        if (op := f"{schema.domain}.{schema.name}".lstrip(".")) not in mappers:
            has_body = schema.has_function or schema.has_context_dependent_function
            (bodies if has_body and op not in _RANDOM_BODIES else refused).append(op)
    return [
        _ONNX_HEAD.format(version=onnx.__version__.rpartition(".")[0], opset=onnx.defs.onnx_opset_version()),
        _mapper_table(mappers),
        f"ONNX defines these by other ops, which are compiled in their place: {_names(bodies)}.",
        f"These need [`fallback=True`](partitioning.md#fallback-for-onnx-models): {_names(refused)}.",
    ]


def _torch_ops() -> list[str]:
    import torch

    from cinn_xdsl.base.selection import Selection
    from cinn_xdsl.frontends.aten.decompositions import decompositions, has_mapper

    mappers = mappers_of("torch")
    decomposed, left = decompositions(Selection()), set()
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            is_met = not (op in decomposed or op._can_decompose() or op._schema.is_mutable)
            if torch.Tag.core in op.tags and is_met and not has_mapper(op):
                left.add(packet)
    return [
        _TORCH_HEAD.format(version=".".join(torch.__version__.split(".")[:2])),
        _mapper_table({op.removeprefix("aten."): mappers[op] for op in mappers if op.startswith("aten.")}),
        f"These are the ops of core ATen that PyTorch always runs: {_names(left)}.",
    ]


def _paddle_ops() -> list[str]:
    families: dict[str, list[str]] = {}
    for op, mapper in MAPPED.items():
        families.setdefault(_summary(sys.modules[getattr(mapper, "func", mapper).__module__]), []).append(op)
    return [
        _PADDLE_HEAD,
        _table(["family", "ops"], ([f, _names(ops)] for f, ops in sorted(families.items()))),
    ]


def model_reference() -> str:
    return "\n\n".join([_MODELS_HEAD, *_onnx_ops(), *_paddle_ops(), *_torch_ops()]) + "\n"


def _numpy_names(functions: Iterable[object]) -> str:
    spelled = {JOIN_INDEXING: ["r_[...]", "c_[...]"], GRID_INDEXING: ["mgrid[...]", "ogrid[...]"]}
    names = set()
    for function in functions:
        for name in spelled.get(function) or [function if isinstance(function, str) else name_of(function)]:
            names.add(re.sub(r"^(numpy|np)\.|^ndarray(?=\.)", "", name))
    shown = (name for name in names if not re.search(r"__|^ufunc\.|\.at$|flatiter", name))
    return ", ".join(
        f"`{name}`" for name in sorted(shown, key=lambda name: ("." in name, name[0] == ".", name))
    )


def numpy_reference() -> str:
    homes: dict[str, list[object]] = {special.__name__: list(SCIPY_FORMULAS)}
    for function, ours in IMPLEMENTATIONS.items():
        homes.setdefault(getattr(ours, "func", ours).__module__, []).append(function)
    compiled = (
        [home.rpartition(".")[2], names] for home in sorted(homes) if (names := _numpy_names(homes[home]))
    )
    has_formula = {public_name(function) or function for function in IMPLEMENTATIONS}
    modules: dict[str, tuple[list[str], list[str]]] = {}
    for name in sorted(DATA.keys() - has_formula):
        module, _, function = name.rpartition(".")
        modules.setdefault(module, ([], []))[name not in RULES].append(function)
    foreign = ([f"`{module}`", *map(_names, groups)] for module, groups in sorted(modules.items()))
    refused: dict[tuple[str, str], list[str]] = {}
    for name, reason in REASONS.items():
        refused.setdefault(reason, []).append(name)
    parts = [
        _NUMPY_HEAD,
        "## Compiled",
        _NUMPY_COMPILED,
        _table(["kind", "functions"], compiled),
        "## Run in NumPy or SciPy",
        _NUMPY_FOREIGN.format(methods=_names(DISTRIBUTION_METHODS)),
        _table(["module", "for any extents", "for fixed extents"], foreign),
        "## Refused",
        _table(
            ["functions", "why", "instead"], ([_numpy_names(names), *why] for why, names in refused.items())
        ),
    ]
    return "\n\n".join(parts) + "\n"


PAGES = {
    "numpy-functions.md": numpy_reference,
    "op-reference.md": op_reference,
    "pass-reference.md": pass_reference,
    "model-ops.md": model_reference,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PAGES:
        (DOCS / name).write_text(PAGES[name](), encoding="utf-8")
