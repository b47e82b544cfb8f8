import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Of records. Each test has its own."""
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tuning"
