import pytest


@pytest.fixture(params=["reference", "cpu"])
def target(request):
    return request.param
