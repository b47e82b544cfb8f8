import os
import tempfile

import pytest

# A test must not find the user's tuning records, or leave any.
_CACHE = tempfile.TemporaryDirectory(prefix="cinn-cache-")
os.environ["CINN_CACHE_DIR"] = _CACHE.name


@pytest.fixture(params=["reference", "cpu"])
def target(request):
    return request.param
