"""The op and pass references say what the code says."""

import runpy

import pytest
from modules import ROOT

from cinn_xdsl.passes.registry import load_pass, pass_names

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "write_references.py"))


@pytest.mark.parametrize("name", SCRIPT["PAGES"])
def test_the_page_is_current(name):
    written = (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert written == SCRIPT["PAGES"][name](), "run python scripts/write_references.py"


def test_every_op_and_pass_has_a_description():
    assert [op.name for op in SCRIPT["all_ops"]() if not SCRIPT["describe_op"](op)] == []
    assert [name for name in pass_names() if not SCRIPT["describe_pass"](load_pass(name))] == []
