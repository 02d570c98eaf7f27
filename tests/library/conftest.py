import pytest
from pictures import save_scenes

import cbindex


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return save_scenes(tmp_path_factory.mktemp("photos"), range(24))


@pytest.fixture(scope="session")
def library(photos):
    """Shared: tests may search it and build signatures, but not add or remove."""
    with cbindex.Library() as library:
        library.add(photos[0].parent)
        yield library


@pytest.fixture
def empty(tmp_path):
    with cbindex.Library(tmp_path / "library.cbi") as library:
        yield library
