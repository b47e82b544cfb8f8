import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The folder of the models that `export.py` saved."""
    folder = tmp_path_factory.mktemp("paddle")
    with tarfile.open(Path(__file__).with_name("models.tar.xz")) as archive:
        for member in archive:
            (path := folder / member.name).parent.mkdir(exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(params=["json", "pdmodel"])
def suffix(request):
    return request.param
