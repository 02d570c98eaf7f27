"""The pairs that a user has marked as no copies."""

from contextlib import suppress

from cbindex.collection.store import Store
from cbindex.errors import MissingIdError
from cbindex.library.catalogue.files import Catalogue, File

_PREFIX = "not-a-copy/"


def dismiss(catalogue: Catalogue, a: int, b: int, dismissed: bool = True) -> None:
    """Remember that two files are no copies, for as long as their content stays the same."""
    catalogue.write(_key(a, b), dismissed)


def is_dismissed(catalogue: Catalogue, a: int, b: int) -> bool:
    return bool(catalogue.read(_key(a, b)))


def dismissed_pairs(store: Store, catalogue: Catalogue) -> list[tuple[File, File]]:
    """Those of which both files are still in the library, by id."""
    pairs = []
    for a, b in sorted(tuple(map(int, name.split("/")[1:])) for name in store.blobs.named(_PREFIX)):
        if is_dismissed(catalogue, a, b):
            with suppress(MissingIdError):
                pairs.append((catalogue.file(a), catalogue.file(b)))
    return pairs


def _key(a: int, b: int) -> str:
    return f"{_PREFIX}{min(a, b)}/{max(a, b)}"
