import pytest

import cinn_xdsl as cinn
from cinn_xdsl.runtime import threads


@pytest.fixture
def set_num_threads():
    """`cinn.set_num_threads`, undone after the test."""
    before = threads.get_num_threads()
    yield cinn.set_num_threads
    cinn.set_num_threads(before)
