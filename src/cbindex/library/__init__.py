"""A catalogue of photos and videos, with collections of their signatures, in one store."""

from cbindex.library.catalogue import File, Keyframe
from cbindex.library.duplicates import Duplicate
from cbindex.library.hits import Hit
from cbindex.library.ingest import Outcome
from cbindex.library.library import Library

__all__ = ["Duplicate", "File", "Hit", "Keyframe", "Library", "Outcome"]
