"""The pairs that a user has marked as no copies."""

from contextlib import suppress

from cbindex.collection.store import Store
from cbindex.errors import MissingIdError
from cbindex.library.catalogue.files import Catalogue, File
from cbindex.library.catalogue.succession import DECISIONS, decision_key


def dismiss(catalogue: Catalogue, a: int, b: int, dismissed: bool = True) -> None:
    """Remember that two files are no copies, for as long as their content stays the same."""
    catalogue.write(decision_key(a, b), dismissed)


def is_dismissed(catalogue: Catalogue, a: int, b: int) -> bool:
    return bool(catalogue.read(decision_key(a, b)))


def dismissed_pairs(store: Store, catalogue: Catalogue) -> list[tuple[File, File]]:
    """Those of which both files are still in the library, by id."""
    pairs = []
    for a, b in sorted(tuple(map(int, name.split("/")[1:])) for name in store.blobs.named(DECISIONS)):
        if is_dismissed(catalogue, a, b):
            with suppress(MissingIdError):
                pairs.append((catalogue.file(a), catalogue.file(b)))
    return pairs
