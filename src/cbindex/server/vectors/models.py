"""The requests and answers of a store of vectors."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from cbindex.server import limits

RowId: TypeAlias = int | str


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class SparseVector(_Request):
    columns: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(fail_fast=True)
    values: list[float] = Field(fail_fast=True)


Vector: TypeAlias = Annotated[list[float], Field(fail_fast=True)] | SparseVector


class VectorQueries(_Request):
    vectors: list[Vector] = Field(min_length=1, max_length=limits.QUERIES, fail_fast=True)
    recall: float | None = Field(None, gt=0, le=1, description="Search approximately, for this share of the true hits")
    where: dict[str, Any] | None = Field(None, description="A filter on metadata")
    index: str | None = None
    metadata: bool = Field(False, description="Give each hit's metadata too")


class NearestQueries(VectorQueries):
    k: int = Field(10, ge=1, le=limits.K)


class RangeQueries(VectorQueries):
    radius: float


class RowIds(_Request):
    ids: list[RowId] = Field(min_length=1, max_length=limits.WRITTEN_ROWS, fail_fast=True)


class Rows(RowIds):
    vectors: list[Vector] = Field(min_length=1, max_length=limits.WRITTEN_ROWS, fail_fast=True)
    metadata: list[dict[str, Any]] | None = Field(None, fail_fast=True)


@dataclass
class Neighbours:
    """A list for each query, nearest first. An infinite distance is null."""

    ids: list[list[RowId]]
    distances: list[list[float | None]]
    metadata: list[list[dict[str, Any]]] | None
    exact: bool


@dataclass
class Changed:
    rows: int


@dataclass
class StoreInfo:
    kind: Literal["vectors"]
    name: str
    writable: bool
    collections: list[dict[str, Any]]
