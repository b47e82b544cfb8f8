import pytest
from random_graphs import check


# Seed 578 has a fusion whose cut would leave a piece that cannot be one kernel.
@pytest.mark.parametrize("seed", [*range(120), 578])
def test_a_random_graph_matches_numpy(seed):
    check(seed, thorough=seed % 10 == 1)
