import pytest

from cbindex.library.duplicates.photos import originals


@pytest.fixture
def reads(monkeypatch):
    """The names of the originals that have been decoded for a comparison."""
    names = set()
    read_image = originals.read_image

    def noting(path, *args, **options):
        names.add(path.stem)
        return read_image(path, *args, **options)

    monkeypatch.setattr(originals, "read_image", noting)
    return names
