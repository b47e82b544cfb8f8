import gpus
import pytest
from random_graphs import check


# Seed 349 loads a half under a condition. In 361, threads exchange only one value of a variance's state.
@pytest.mark.parametrize("seed", [*range(120), 349, 361])
def test_a_random_graph_matches_numpy(seed):
    check(seed, thorough=seed % 10 == 1, target=gpus.TARGET)
