"""Searching a library by example."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import numpy as np
from fastapi import FastAPI, Query, Request, UploadFile
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from cbindex.errors import InputError
from cbindex.library import Hit, Library
from cbindex.media.images import Box
from cbindex.server import limits
from cbindex.server.answers import Json
from cbindex.server.library.files import Id, Kind
from cbindex.server.workers import ReadQueue

_NUMBER = r"-?[0-9]{1,9}(\.[0-9]+)?"


class PictureQuery(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    k: int = Field(10, ge=1, le=limits.PICTURE_HITS, description="The most hits, also within a radius")
    keyframe: Id | None = Field(None, description="A stored picture to search with, in place of an upload")
    region: str | None = Field(
        None, pattern=rf"^{_NUMBER}(, ?{_NUMBER}){{3}}$", description="left,top,right,bottom in the query's pixels"
    )
    positive: list[Id] = Field([], max_length=limits.EXAMPLES, description="Keyframes that are relevant")
    negative: list[Id] = Field([], max_length=limits.EXAMPLES, description="Keyframes that are not")
    method: Literal["svm", "rocchio", "any", "all"] | None = Field(
        None, description="How to learn from examples: by default svm, or any for a sparse signature"
    )
    signature: list[str] = Field([], max_length=16, description="Of those that the library keeps")
    index: str | None = None
    radius: float | None = None
    recall: float | None = Field(None, gt=0, le=1)
    distinct: bool = Field(False, description="Leave out copies of better hits")

    @property
    def box(self) -> Box | None:
        if self.region is None:
            return None
        left, top, right, bottom = map(float, self.region.split(","))
        return left, top, right, bottom


@dataclass(frozen=True, kw_only=True)
class ShownHit(Hit):
    """A photo, a page or a shot. `region` and `outline` are in the pixels of a picture of this `size`."""

    kind: Kind
    size: tuple[int, int]
    pages: int | None


@dataclass
class PictureHits:
    hits: list[ShownHit]


def add_routes(app: FastAPI, library: Library, reads: ReadQueue) -> None:
    @app.post("/api/search", response_model=PictureHits)
    async def search(
        request: Request,
        asked: Annotated[PictureQuery, Query()],
        image: UploadFile | None = None,
        positives: list[UploadFile] | None = None,
        negatives: list[UploadFile] | None = None,
    ) -> Json:
        """The photos and shots most like an uploaded `image` or a stored `keyframe`, and like further examples."""
        return await reads.run(request, lambda: _search(library, asked, image, positives or (), negatives or ()))


def _search(
    library: Library,
    asked: PictureQuery,
    image: UploadFile | None,
    positives: Sequence[UploadFile],
    negatives: Sequence[UploadFile],
) -> Json:
    if image is not None and asked.keyframe is not None:
        raise InputError("give an image or a keyframe, not both")
    if max(len(positives) + len(asked.positive), len(negatives) + len(asked.negative)) > limits.EXAMPLES:
        raise InputError(f"give at most {limits.EXAMPLES} positive examples, and as many negative ones")
    if asked.signature and not set(asked.signature) <= set(kept := library.signatures):
        raise InputError(f"this library keeps only the signatures {', '.join(kept)}: see `cbindex add --signature`")
    # As a frame, an upload is read as a picture or not at all: it never reaches a video decoder.
    query = asked.keyframe if image is None else image.file.read()
    if query is None and not positives and not asked.positive:
        raise InputError("upload a picture in the multipart field `image`, or name a `keyframe`")
    collections = [library.collection(name) for name in asked.signature] if len(library) else []
    if asked.index and any(asked.index not in each.indexes for each in collections):
        remedy = f"`cbindex add --signature NAME:index={asked.index}` builds it"
        raise InputError(f"that signature has no index {asked.index!r}: {remedy}")
    hits = library.search(
        None if query is None else library.frame(query, asked.box),
        signature=asked.signature,
        positives=[*asked.positive, *(library.frame(each.file.read()) for each in positives)],
        negatives=[*asked.negative, *(library.frame(each.file.read()) for each in negatives)],
        method=asked.method or ("any" if any(each.sparse for each in collections) else "svm"),
        **asked.model_dump(include={"k", "index", "radius", "recall", "distinct"}),
    )
    return Json(PictureHits([_shown(library, hit) for hit in hits]))


def _shown(library: Library, hit: Hit) -> ShownHit:
    file = library.file(hit.file)
    return ShownHit(**vars(hit), kind=file.kind, size=library.size(hit.keyframe), pages=file.pages)


def warm(library: Library) -> None:
    """Search once in each way, to load or compile what requests will need. An empty library has a stand-in."""
    if (first := next((file for file in library.files() if file.keyframes), None)) is None:
        with TemporaryDirectory() as folder, Library() as stand_in:
            noise = np.random.default_rng(0).integers(256, size=(48, 48, 3), dtype=np.uint8)
            Image.fromarray(noise).resize((192, 192)).save(Path(folder, "noise.png"))
            stand_in.add(folder)
            warm(stand_in)
        return
    query = library.frame(library.thumbnail(first.keyframes[0]))
    hits = library.search(query, distinct=True)
    library.search(query, positives=hits[:1], negatives=hits[-1:])
    for name in library.signatures:
        for index in None, *library.collection(name).indexes:
            library.search(query, signature=name, index=index)
