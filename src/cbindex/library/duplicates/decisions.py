"""The pairs that a user has marked as no copies."""

from cbindex.library.catalogue.files import Catalogue


def dismiss(catalogue: Catalogue, a: int, b: int, dismissed: bool = True) -> None:
    """Remember that two files are no copies, for as long as their content stays the same."""
    catalogue.write(_key(a, b), dismissed)


def is_dismissed(catalogue: Catalogue, a: int, b: int) -> bool:
    return bool(catalogue.read(_key(a, b)))


def _key(a: int, b: int) -> str:
    return f"not-a-copy/{min(a, b)}/{max(a, b)}"
