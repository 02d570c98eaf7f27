"""The merge policy, as pure functions of segment sizes.

Only neighbours merge, which keeps rows in insertion order.
"""

from collections.abc import Sequence

SEALED = 256  # rows from which a segment gets its indexes; a smaller one is scanned
_RATIO = 4  # a segment stays apart while it has more than this many times the rows of the next
_DEAD_SHARE = 0.3
_MOST_ROWS, _MOST_VALUES, _MOST_SPARSE_BYTES = 1 << 23, 1 << 30, 1 << 28


def row_cap(width: int) -> int:
    """The most rows in a segment. A merge holds them all in memory."""
    return max(min(_MOST_ROWS, _MOST_VALUES // width), 1)


def sparse_row_cap(bytes_per_row: float) -> int:
    """Far lower, since an inverted file is no faster for being in one piece."""
    return max(min(_MOST_ROWS, int(_MOST_SPARSE_BYTES / max(bytes_per_row, 1))), 1)


def merge_groups(live: Sequence[int], cap: int, everything: bool = False) -> list[list[int]]:
    """Which segments should become one, given their live rows. Empty ones are left out."""
    groups: list[tuple[int, list[int]]] = []
    for place, size in enumerate(live):
        members = [place]
        while size and groups and groups[-1][0] + size <= cap:
            if not (everything or groups[-1][0] < SEALED or groups[-1][0] <= _RATIO * size):
                break
            earlier, their_members = groups.pop()
            size, members = size + earlier, their_members + members
        if size:
            groups.append((size, members))
    return [members for _, members in groups]


def too_many_dead(rows: int, dead: int) -> bool:
    return dead > _DEAD_SHARE * rows
