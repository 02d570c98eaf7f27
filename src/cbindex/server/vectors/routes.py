"""Searching and changing a store's collections of vectors."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from fastapi import FastAPI, Request

from cbindex.collection.collection import Collection
from cbindex.collection.hits import Hits
from cbindex.collection.store import Store
from cbindex.errors import InputError, MissingIdError, StoreError
from cbindex.kernels.sparse import SparseRows, starts_of
from cbindex.server import limits
from cbindex.server.answers import Json
from cbindex.server.vectors.models import (
    Changed,
    NearestQueries,
    Neighbours,
    RangeQueries,
    RowIds,
    Rows,
    SparseVector,
    StoreInfo,
    Vector,
    VectorQueries,
)
from cbindex.server.workers import ReadQueue, WriteQueue
from cbindex.threads import slices

_PAIRS_AT_ONCE = 4_000_000  # of query and row: the most hits that a range holds before its limit is checked


def add_routes(app: FastAPI, store: Store, reads: ReadQueue, writes: WriteQueue[Store]) -> None:
    @app.post("/api/collections/{name}/search", response_model=Neighbours)
    async def search(request: Request, name: str, queries: NearestQueries) -> Json:
        """The k nearest rows of each vector. Exact, unless `recall` or an approximate `index` is given."""
        return await reads.run(request, lambda: _answer(_collection(store, name), queries))

    @app.post("/api/collections/{name}/range", response_model=Neighbours)
    async def within(request: Request, name: str, queries: RangeQueries) -> Json:
        """All rows within `radius` of each vector."""
        return await reads.run(request, lambda: _answer(_collection(store, name), queries))

    @app.post("/api/collections/{name}/upsert")
    async def upsert(request: Request, name: str, rows: Rows) -> Changed:
        """Add rows, or replace those with these ids. Either all go in or none does."""
        return await writes.run(request, lambda store: _upsert(_collection(store, name), rows))

    @app.post("/api/collections/{name}/delete")
    async def delete(request: Request, name: str, rows: RowIds) -> Changed:
        """Delete rows. Unknown ids are passed over."""
        return await writes.run(request, lambda store: Changed(_collection(store, name).delete(rows.ids)))

    @app.get("/api/info", response_model=StoreInfo)
    def info() -> Json:
        collections = [store[name].info() for name in store.names]
        return Json(StoreInfo("vectors", store.path.name, writes.enabled, collections))


def _collection(store: Store, name: str) -> Collection:
    try:
        return store[name]
    except StoreError as error:
        if name in store:
            raise
        raise MissingIdError(str(error)) from None


def _upsert(collection: Collection, rows: Rows) -> Changed:
    ids = collection.upsert(_rows(collection, rows.vectors), rows.ids, rows.metadata)
    return Changed(len(ids))


def _rows(collection: Collection, vectors: Sequence[Vector]) -> Any:
    sparse = [each for each in vectors if isinstance(each, SparseVector)]
    if not sparse:
        return vectors
    if len(sparse) < len(vectors) or not collection.sparse:
        raise InputError("`columns` and `values` are for a sparse collection, and then for all vectors of a request")
    if any(len(each.columns) != len(each.values) for each in sparse):
        raise InputError("a sparse vector has as many values as columns")
    starts = starts_of(np.array([len(each.columns) for each in sparse]))
    columns = np.concatenate([np.array(each.columns, np.int32) for each in sparse])
    values = np.concatenate([each.values for each in sparse])
    return SparseRows(collection.dim, starts, columns, values, np.empty((len(values), 0), np.uint8))


def _answer(collection: Collection, queries: NearestQueries | RangeQueries) -> Json:
    results = [one for hits in _batches(collection, queries) for one in (hits if hits.is_batch else [hits])]
    metadata = [collection.metadata(one.ids) for one in results] if queries.metadata else None
    ids = [one.ids.tolist() for one in results]
    distances = [one.distances.tolist() for one in results]
    return Json(Neighbours(ids, distances, metadata, all(one.exact for one in results)))


def _batches(collection: Collection, queries: NearestQueries | RangeQueries) -> Iterator[Hits]:
    vectors = queries.vectors
    options = _options(queries)
    if isinstance(queries, NearestQueries):
        _check_size(len(vectors) * queries.k, "a smaller k")
        alone = len(vectors) == 1 and isinstance(vectors[0], list)  # a collection has a shorter path for that
        yield collection.search(np.array(vectors[0]) if alone else _rows(collection, vectors), queries.k, **options)
        return
    found = 0
    for part in slices(len(vectors), max(1, _PAIRS_AT_ONCE // max(1, len(collection)))):
        hits = collection.range(_rows(collection, vectors[part]), queries.radius, **options)
        found += hits.ids.size
        _check_size(found, "a smaller radius")
        yield hits


def _options(queries: VectorQueries) -> dict[str, Any]:
    return {"recall": queries.recall, "where": queries.where, "index": queries.index}


def _check_size(hits: int, remedy: str) -> None:
    if hits > limits.VECTOR_HITS:
        raise InputError(f"the answer is over the limit of {limits.VECTOR_HITS:,} hits: use fewer vectors or {remedy}")


def warm(store: Store) -> None:
    """Search each collection in each way, which loads or compiles all that a request will need."""
    for collection in map(store.__getitem__, store.names):
        ids = collection.ids()
        ways: list[dict[str, Any]] = [{}, {"recall": 0.9}, *({"index": name} for name in collection.indexes)]
        for count in (1, 64) if len(ids) else ():
            rows = collection.get(ids[:count])
            for way in ways:
                collection.search(rows, **way)
            collection.range(rows[:1], 0.0)
