import pytest
from random_graphs import check


@pytest.mark.parametrize("seed", [*range(120), 578])
def test_a_random_graph_matches_numpy(seed):
    check(seed, thorough=seed % 10 == 1, on_gpu=True)
