"""Any sequence of primitives is either refused with a ScheduleError, or gives NumPy's answer."""

import random
from functools import partial

import numpy as np
import pytest
from random_scripts import FUNCTIONS, add_scripts, assert_matches, random_step, unscheduled

import cinn_xdsl as cinn
from cinn_xdsl.base.target import Target
from cinn_xdsl.passes.pipelines import run_pipeline

SHAPE = 11, 13


def is_accepted_and_right(name, seed):
    generator = random.Random(f"{name} {seed}")
    module = unscheduled(name, generator.choice([SHAPE, SHAPE, ("n", SHAPE[1]), ("n", "m")]), Target.host())
    add_scripts(
        module, lambda schedule: [partial(random_step, schedule, generator)] * generator.randint(4, 20)
    )
    script = str(module)
    try:
        run_pipeline(module, verify=True)
    except cinn.ScheduleError:
        return False
    x = np.random.default_rng(seed).standard_normal(SHAPE)
    assert_matches(cinn.compile(module, opt_level=0)(x), FUNCTIONS[name](x), script)
    return True


@pytest.mark.parametrize("name", FUNCTIONS)
def test_random_scripts(name):
    assert sum(is_accepted_and_right(name, seed) for seed in range(6)) >= 2
