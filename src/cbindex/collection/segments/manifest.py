"""A collection's manifest: the one small record that says which bundles of arrays make it up."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.schema import Schema
from cbindex.errors import DamagedStoreError
from cbindex.indexes.registry import structure_named
from cbindex.indexes.structure import Structure

AUTOMATIC = "auto:"  # starts the name of an index that the engine keeps for itself


def to_json(value: Any) -> Array:
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), np.uint8)


def from_json(array: Array) -> Any:
    return json.loads(array.tobytes())


@dataclass(frozen=True)
class Built:
    """The bundles of one index on one segment."""

    arrays: str
    model: str | None
    calibration: str | None


@dataclass(frozen=True)
class SegmentEntry:
    bundle: str
    rows: int
    dtype: str  # as stored: whole numbers from 0 to 255 are kept as uint8
    shift: int  # a chunk holds 2**shift rows
    id_range: list[int] | None  # the least and the greatest, if ids are integers
    consecutive: bool  # ids count up from the least, and are not stored
    dead: int = 0
    graves: str | None = None  # a bundle with a bit per dead row
    built: dict[str, Built] = field(default_factory=dict)

    @property
    def live(self) -> int:
        return self.rows - self.dead


@dataclass(frozen=True)
class IndexEntry:
    structure: str
    parameters: dict[str, Any]
    lazy: bool = False  # built by `optimize`, rather than as rows arrive
    model: str | None = None
    fitted_rows: int = 0

    def recipe(self) -> Structure:
        return structure_named(self.structure)(**self.parameters)


@dataclass(frozen=True)
class Manifest:
    schema: Schema
    metric: str  # a bundle with the metric's arrays
    indexes: dict[str, IndexEntry]
    segments: list[SegmentEntry] = field(default_factory=list)  # in insertion order
    text_ids: bool | None = None  # settled by the first row
    next_id: int = 0
    queries: str | None = None  # a bundle with the queries given to `calibrate`

    def encode(self) -> Array:
        return to_json(asdict(self))

    @classmethod
    def decode(cls, array: Array) -> "Manifest":
        try:
            fields = from_json(array)
            fields["schema"] = Schema(**fields["schema"])
            fields["indexes"] = {name: IndexEntry(**entry) for name, entry in fields["indexes"].items()}
            fields["segments"] = [
                SegmentEntry(**entry | {"built": {name: Built(**built) for name, built in entry["built"].items()}})
                for entry in fields["segments"]
            ]
            return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise DamagedStoreError(f"a collection's manifest cannot be read: {error!r}") from error

    def bundles(self) -> set[str]:
        names = {self.metric, self.queries, *(index.model for index in self.indexes.values())}
        for segment in self.segments:
            names |= {segment.bundle, segment.graves}
            names.update(
                name for built in segment.built.values() for name in (built.arrays, built.model, built.calibration)
            )
        return {name for name in names if name}
