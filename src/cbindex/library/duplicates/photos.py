"""Copies among photos. The index proposes pairs, geometry aligns them, and their thumbnails must then look alike."""

from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from cbindex.arrays import Array
from cbindex.features.geometry import Match, project
from cbindex.features.pixels import grey
from cbindex.library.catalogue.files import File
from cbindex.library.database import Database
from cbindex.library.duplicates.pairs import Duplicate, Verdict
from cbindex.library.frames import Packed
from cbindex.library.matching.pictures import verify
from cbindex.library.signatures.encoders import RankingRequest
from cbindex.threads import in_parallel
from cbindex.video.copies import relation_of

_CANDIDATES = 100  # proposed for each photo; more find every pair among many versions, and take longer
_FEW_FEATURES = 60  # with fewer, geometry may fail on a true copy, so colour proposes pairs too
_SKEW = 0.02  # cosine of a corner; an edit keeps right angles, a new viewpoint does not. Higher admits both
_BLOCKS = 8  # across and down; more isolate a caption better, but each is noisier
_BY_COLOUR = 8  # photos that colour proposes; each costs a comparison of thumbnails
_FLAT = 1.0  # grey levels of deviation below which a picture or a block has no detail
# Raising these two rejects more second exposures, and also more copies that were heavily edited.
_ALIKE = 0.75  # correlation of one block
_ALIKE_SHARE = 0.6  # of the blocks that have detail


class PhotoExaminer:
    """An `Examiner` of photos. A blank picture is a copy of nothing."""

    kind = "photo"
    name = "photos-0"

    def __init__(self, database: Database) -> None:
        self._database = database

    def propose(
        self, new: Sequence[File], files: Mapping[int, File], threads: int | None
    ) -> Mapping[tuple[int, int], Duplicate]:
        photos = {file.keyframes[0]: file for file in files.values()}
        found = in_parallel(lambda file: list(copies_of(self._database, photos, file.keyframes[0])), new, threads)
        return {ids: pair for copies in reversed(found) for ids, pair in copies if pair.relation != "identical"}

    def judge(self, a: File, b: File, clue: Duplicate) -> Verdict | None:
        return Verdict(clue.relation, clue.a_coverage, clue.b_coverage)

    def has_evidence(self, file: File) -> bool:
        return True

    def identical(self, file: File) -> Verdict | None:
        blank = grey(self._database.catalogue.frame(file.keyframes[0]).preview).std() < _FLAT
        return None if blank else Verdict("identical", 1.0, 1.0)


def copies_of(
    database: Database, photos: dict[int, File], keyframe: int
) -> Iterator[tuple[tuple[int, int], Duplicate]]:
    catalogue = database.catalogue
    file = photos[keyframe]
    frame = catalogue.frame(keyframe)
    if grey(frame.preview).std() < _FLAT:
        return
    for twin in catalogue.files_with(file.digest):
        if twin.id > file.id:
            yield (file.id, twin.id), Duplicate(file.path, twin.path, "identical", 1.0, 1.0)

    def is_other_photo(number: int) -> bool:
        return number in photos and photos[number].digest != file.digest

    features = frame.features
    request = RankingRequest(_CANDIDATES, options={"threads": 1})
    keyframes, _, mirrored = database["asmk"].nearest(frame, request)
    candidates = zip(keyframes.tolist(), [] if mirrored is None else mirrored.tolist(), strict=True)
    matches = dict(verify(catalogue, features, [each for each in candidates if is_other_photo(each[0])]))
    matches = {number: found for number, found in matches.items() if found.verified and _is_edit(found)}
    if len(features) < _FEW_FEATURES:
        for number in filter(
            is_other_photo, database["colour"].nearest(frame, request).keyframes[:_BY_COLOUR].tolist()
        ):
            size = catalogue.frame(number).features.size
            stretch = np.diag([*np.divide(size, features.size), 1])
            matches.setdefault(number, Match(stretch, np.ones((1, 2)), features.size, size, False, np.empty((0, 2))))
    for number, found in matches.items():
        if _look_alike(frame, catalogue.frame(number), found):
            (a, a_coverage), (b, b_coverage) = sorted(
                zip((file, photos[number]), np.round(found.coverages, 3).tolist(), strict=True),
                key=lambda side: side[0].id,
            )
            relation = relation_of(a_coverage, b_coverage, "shared region")
            yield (a.id, b.id), Duplicate(a.path, b.path, relation, a_coverage, b_coverage)


def _is_edit(found: Match) -> bool:
    """Whether the transform takes the common frame's bounding box to a rectangle."""
    (left, top) = found.query_outline.min(axis=0)
    (right, bottom) = found.query_outline.max(axis=0)
    corners = project(found.transform, np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))
    sides = np.roll(corners, -1, axis=0) - corners
    sides /= np.linalg.norm(sides, axis=1, keepdims=True)
    return bool(np.abs(np.vecdot(sides, np.roll(sides, 1, axis=0))).max() < _SKEW)


def _look_alike(a: Packed, b: Packed, found: Match) -> bool:
    """Whether the detail of the aligned thumbnails correlates in most blocks that have any. A caption spoils a few."""
    first = grey(a.preview)
    second = grey(b.preview)
    transform = _scaling(second, found.size) @ found.transform @ np.linalg.inv(_scaling(first, found.query_size))
    if abs(np.linalg.det(transform[:2, :2] / transform[2, 2])) < 1:  # compare at the coarser of the two resolutions
        first, second, transform = second, first, np.linalg.inv(transform)
    zoom = abs(np.linalg.det(transform[:2, :2] / transform[2, 2])) ** 0.5
    second = cv2.GaussianBlur(second, (0, 0), 0.5 * max(zoom**2 - 1, 0.01) ** 0.5)
    size = first.shape[::-1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    common = cv2.warpPerspective(np.ones_like(second), transform, size, flags=flags) > 0.99
    second = cv2.warpPerspective(second, transform, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    left, top, width, height = cv2.boundingRect(common.view(np.uint8))
    if min(width, height) < _BLOCKS:
        return False
    x, y = (cv2.GaussianBlur(each, (0, 0), 1) - cv2.GaussianBlur(each, (0, 0), 3) for each in (first, second))
    xx, yy, xy = (
        cv2.resize(
            (each * common)[top : top + height, left : left + width], (_BLOCKS, _BLOCKS), interpolation=cv2.INTER_AREA
        )
        for each in (x * x, y * y, x * y)
    )
    detailed = np.maximum(xx, yy) > _FLAT**2
    alike = xy[detailed] > _ALIKE * np.sqrt(xx * yy)[detailed]
    return bool(len(alike) >= _BLOCKS // 2 and alike.mean() >= _ALIKE_SHARE)


def _scaling(thumbnail: Array, size: tuple[int, int]) -> Array:
    """From positions in a picture of `size` to the pixel centres of its thumbnail."""
    return np.array([[thumbnail.shape[1] / size[0], 0, -0.5], [0, thumbnail.shape[0] / size[1], -0.5], [0, 0, 1]])
