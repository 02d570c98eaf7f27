"""What `add` reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias


@dataclass(frozen=True)
class Outcome:
    """What `add` did with a path: added, updated, moved, unchanged, linked, partial or skipped.

    The last three have a reason.
    """

    path: Path
    status: str
    reason: str | None = None

    @classmethod
    def linked(cls, path: Path, catalogued: Path) -> "Outcome":
        return cls(path, "linked", f"the same file as {catalogued}")


Progress: TypeAlias = Callable[[Sequence[Outcome], int], None]  # the files just committed, and the number of all
