"""What is reported of two files, be they photos or videos."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from cbindex.media.images import Box

# docs/duplicates.md says what each of them promises.
Relation: TypeAlias = Literal[
    "identical", "same content", "contained", "altered", "shared region", "shared segment", "unconfirmed"
]
Range: TypeAlias = tuple[float, float]  # seconds


@dataclass(frozen=True)
class Difference:
    """A place where two files differ. `what` is picture, page, footage, order, speed or sound.

    What only one of them has, such as a page or a stretch of footage, has no place in the other.
    Pages count from 1. A region is (left, top, right, bottom), in the displayed file's pixels.
    """

    what: str
    a_page: int | None = None
    b_page: int | None = None
    a_region: Box | None = None
    b_region: Box | None = None
    a_range: Range | None = None
    b_range: Range | None = None

    def swapped(self) -> "Difference":
        return Difference(self.what, self.b_page, self.a_page, self.b_region, self.a_region, self.b_range, self.a_range)


@dataclass(frozen=True)
class Verdict:
    """How the content of two files is related, wherever they lie.

    The fields are those of `Duplicate`, and then three that help to choose which of two photos to keep.
    """

    relation: Relation
    a_coverage: float
    b_coverage: float
    a_range: Range | None = None
    b_range: Range | None = None
    segments: list[tuple[Range, Range]] | None = None
    differences: list[Difference] = field(default_factory=list)
    zoom: float | None = None  # pixels in b for one in a, along a line that both show
    enlarged: bool = False  # the one with more pixels seems to have no more detail
    framed: bool = False  # the one that contains the other adds only a plain margin

    def swapped(self) -> "Verdict":
        return replace(
            self,
            a_coverage=self.b_coverage,
            b_coverage=self.a_coverage,
            a_range=self.b_range,
            b_range=self.a_range,
            segments=self.segments and sorted((b, a) for a, b in self.segments),
            differences=[each.swapped() for each in self.differences],
            zoom=self.zoom and 1 / self.zoom,
        )

    def reported(self, a: Path, b: Path, a_online: bool, b_online: bool) -> "Duplicate":
        where = self.a_coverage, self.b_coverage, self.a_range, self.b_range, self.segments, self.differences
        return Duplicate(a, b, self.relation, *where, a_online, b_online)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Verdict":
        """The inverse of `asdict` and JSON, which has no tuples."""
        segments = record["segments"] and [(tuple(a), tuple(b)) for a, b in record["segments"]]
        differences = [Difference(**_with_tuples(each)) for each in record["differences"]]
        return replace(cls(**_with_tuples(record)), segments=segments, differences=differences)


@dataclass(frozen=True)
class Duplicate:
    """Two files that share a picture or footage.

    A coverage is the share of that file that the other shows. Photos have no time ranges.
    A file is online if it is at its path now, unchanged since it was added.
    """

    a: Path
    b: Path
    relation: Relation
    a_coverage: float
    b_coverage: float
    a_range: Range | None = None
    b_range: Range | None = None
    segments: list[tuple[Range, Range]] | None = None  # each shared stretch, in a and in b
    differences: list[Difference] = field(default_factory=list)
    a_online: bool = True
    b_online: bool = True


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in record.items()}
