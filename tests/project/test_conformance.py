"""A sample of ONNX's node tests, and the script that runs them all."""

import dataclasses
import random
import runpy

import numpy as np
import pytest
from modules import ROOT

pytest.importorskip("onnx")

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "conformance.py"))
run_case = SCRIPT["run_case"]


@pytest.fixture(scope="module")
def cases():
    return {case.name: case for case in SCRIPT["node_cases"]()}


@pytest.mark.parametrize(("target", "count"), [("reference", 150), ("cpu", 25)])
def test_a_sample_passes_or_is_refused(cases, target, count):
    sample = random.Random(count).sample(list(filter(SCRIPT["is_eligible"], cases.values())), count)
    outcomes = {case.name: run_case(case, target) for case in sample}
    assert {name: each for name, each in outcomes.items() if each.verdict in ("wrong", "crashed")} == {}
    assert sum(each.verdict == "passed" for each in outcomes.values()) >= 0.85 * count


@pytest.mark.parametrize("name", ["test_string_concat", "test_cast_FLOAT_to_INT4", "test_bernoulli"])
def test_the_others_are_refused(cases, name):
    assert not SCRIPT["is_eligible"](cases[name])
    assert run_case(cases[name], "reference").verdict == "refused"


@pytest.mark.parametrize(
    "change", [lambda y: y * 1.002, lambda y: y.astype(np.float64), lambda y: y[None], lambda y: y * np.nan]
)
def test_another_value_dtype_or_shape_is_wrong(cases, change):
    case = cases["test_abs"]
    ((inputs, (output,)),) = case.data_sets
    assert run_case(case, "reference").verdict == "passed"
    changed = dataclasses.replace(case, data_sets=[(inputs, [change(output)])])
    assert run_case(changed, "reference").verdict == "wrong"
