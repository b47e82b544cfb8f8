import pytest
import random_writes


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_traces(first):
    assert all(random_writes.check(seed, "reference") for seed in range(first, first + 20))


@pytest.mark.parametrize("seed", range(120, 135))
def test_kernels(seed):
    assert random_writes.check(seed, "cpu")
