"""For tests of a library whose files move."""

from itertools import combinations

from cbindex.library.duplicates.decisions import is_dismissed


def dismissed(library):
    """The pairs of paths that are marked as no copies, whether or not they look like copies."""
    pairs = combinations(library.files(), 2)
    return {frozenset((a.path, b.path)) for a, b in pairs if is_dismissed(library._catalogue, a.id, b.id)}


def swap(a, b):
    spare = a.rename(a.with_name("spare"))
    b.rename(a)
    spare.rename(b)
