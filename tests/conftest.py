import os
import tempfile

import pytest

# A test must not find the user's tuning records, or leave any.
_CACHE = tempfile.TemporaryDirectory(prefix="cinn-cache-")
os.environ["CINN_CACHE_DIR"] = _CACHE.name


@pytest.fixture(autouse=True)
def own_cache_folder(monkeypatch):
    """Nor may it find those of an earlier test."""
    with tempfile.TemporaryDirectory(prefix="cinn-cache-") as folder:
        monkeypatch.setenv("CINN_CACHE_DIR", folder)
        yield


@pytest.fixture(params=["reference", "cpu"])
def target(request):
    return request.param
