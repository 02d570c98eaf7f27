"""`Duplicate`: what is reported of two files, be they photos or videos."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Duplicate:
    """Two files that share a picture or footage.

    `relation` is identical (the same bytes), same content, contained (one is part of the other) or shared region;
    for videos, shared segment.
    A coverage is the share of that file that the other shows. Photos have no time ranges.
    """

    a: Path
    b: Path
    relation: str
    a_coverage: float
    b_coverage: float
    a_range: tuple[float, float] | None = None
    b_range: tuple[float, float] | None = None
    segments: list[tuple[tuple[float, float], tuple[float, float]]] | None = None  # each shared stretch, in a and in b
