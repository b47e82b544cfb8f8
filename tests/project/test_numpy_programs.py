"""Each program in examples/numpy_programs gives NumPy's results, and changes its arguments as NumPy does."""

import pytest
from program_engines import NAMES, difference, load, outcome


@pytest.mark.parametrize("name", NAMES)
def test_matches_numpy(name):
    jitted, inputs = load(name)
    arguments = inputs(tiny=True)
    expected = outcome(jitted.__wrapped__, arguments)
    assert expected and difference(outcome(jitted, arguments), expected) is None


def test_the_comparison_sees_a_write_that_is_missing_or_slightly_wrong():
    jitted, inputs = load("heat_diffusion")
    eager, arguments = jitted.__wrapped__, inputs(tiny=True)
    expected = outcome(eager, arguments)
    assert "changed arguments" in difference(outcome(lambda u, n: eager(u.copy(), n), arguments), expected)
    assert "off by" in difference(outcome(lambda u, n: eager(u, n, 0.200001), arguments), expected)
