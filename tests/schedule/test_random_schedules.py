"""Any sequence of primitives is refused or right on each back end, and most legal ones are accepted."""

from collections import Counter

import gpus
import pytest
from random_schedules import try_schedule

KERNELS = "matmul", "stencil_in_place", "chain", "triangular_sum", "lower_triangle"


@pytest.mark.parametrize("name", KERNELS)
def test_random_schedules(name):
    counts = Counter()
    for seed in range(8):
        try_schedule(name, seed, ["cpu", "c"], counts)
    for seed in range(8, 14):
        try_schedule(name, seed, [gpus.TARGET], counts)
    assert counts["legal and accepted"] >= 0.8 * counts["legal"] >= 4, counts
    assert counts["compiled"] >= 0.8 * counts["schedules"], counts
    assert all(counts[primitive] for primitive in ("split", "reorder", "parallel", "vectorize", "bind")), (
        counts
    )
