"""What is public is what `surface.txt` lists, and the manual describes all of it."""

import inspect
import pkgutil
import re
from contextlib import suppress
from pathlib import Path

import pytest
from modules import ROOT
from xdsl.xdsl_opt_main import xDSLOptMain

SOURCES = {path: path.read_text() for path in (ROOT / "cinn_xdsl").rglob("*.py")}


def sections():
    """By kind and owner: the page, and each name with its parameters or an empty string."""
    text = re.sub(r"(?m)^#.*\n", "", Path(__file__).with_name("surface.txt").read_text())
    for kind, owner, page, lines in re.findall(r"(?m)^\[(\w+) (\S+) in (\S+)\]\n([^\[]*)", text):
        yield kind, owner, page, dict(re.findall(r"([\w-]+)(\(.*\))?", lines))


SECTIONS = list(sections())


def each(*kinds):
    chosen = [(owner, names) for kind, owner, _, names in SECTIONS if kind in kinds]
    return pytest.mark.parametrize(("owner", "names"), chosen, ids=[owner for owner, _ in chosen])


def members(kind):
    """With those that its own subclasses add, and those that only an instance has."""
    ours = [each for each in (*kind.__mro__, *kind.__subclasses__()) if each.__module__.startswith("cinn_")]
    assigned = re.findall(r"self\.(\w+)", "".join(map(inspect.getsource, ours)))
    return {*assigned, *(name for each in ours for name in (*vars(each), *inspect.get_annotations(each)))}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in found if p.name != "self"]))


def flags(main, capsys):
    with suppress(SystemExit):
        main(["--help"])
    spellings = re.findall(r"(?m)^  (-\S.*?)(?:  |$)", capsys.readouterr().out)
    return set(re.findall(r"(?<!\S)--?[\w-]+", " ".join(spellings)))


def test_only_the_public_modules_have_all():
    listed = {owner for kind, owner, *_ in SECTIONS if kind == "module"}
    paths = (path.relative_to(ROOT) for path, text in SOURCES.items() if re.search(r"(?m)^__all__", text))
    assert {".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths} == listed


@each("module")
def test_a_module_exports_what_is_listed(owner, names):
    module = pkgutil.resolve_name(owner)
    assert set(module.__all__) == set(names) <= set(dir(module))
    assert all(hasattr(module, name) for name in names) and not hasattr(module, "absent")


@each("class")
def test_a_class_shows_nothing_else(owner, names):
    found = members(pkgutil.resolve_name(owner))
    assert {name for name in found if not name.startswith("_")} <= set(names) <= found


@each("part")
def test_a_class_that_the_compiler_shares_has_its_public_part(owner, names):
    kind = pkgutil.resolve_name(owner)
    assert set(names) <= {*members(kind), *dir(kind)}


@each("module", "class", "part")
def test_parameters(owner, names):
    found, listed = pkgutil.resolve_name(owner), {name: given for name, given in names.items() if given}
    assert {name: parameters(getattr(found, name)) for name in listed} == listed


@each("options")
def test_options(owner, names):
    assert set(pkgutil.resolve_name(owner).__dataclass_fields__) == set(names)


@each("command")
def test_flags(owner, names, capsys):
    of_xdsl = flags(lambda args: xDSLOptMain(args=args), capsys) if "opt" in owner else {"-h", "--help"}
    assert flags(pkgutil.resolve_name(owner), capsys) - (of_xdsl - set(names)) == set(names)


@each("environment")
def test_environment_variables(owner, names):
    reading = (text for text in SOURCES.values() if "os.environ" in text)
    assert set(re.findall(r'"(CINN_\w+)"', "".join(reading))) == set(names)


@pytest.mark.parametrize("page", sorted({page for _, _, page, _ in SECTIONS}))
def test_the_manual_has_every_name(page):
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", (ROOT / "docs" / page).read_text()))
    words = {*re.findall(r"\w+", code), *re.findall(r"--?[\w-]+", code)}
    listed = (name for _, _, its, names in SECTIONS if its == page for name in names)
    assert [name for name in listed if name not in words and not name.startswith("__")] == []
