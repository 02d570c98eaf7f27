"""The contents of a file of arrays. An array is anything with a shape and a dtype that can be sliced in order."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.columns import Records
from cbindex.collection.metadata.frames import date_field
from cbindex.evaluation.vector_files.contents import FileContents, Vectors
from cbindex.threads import slices

_CHUNK_VALUES = 1 << 27  # arrays are read without parsing, so memory allows larger chunks than of a table
_ROW_NAMES = ("data", "train", "vectors", "embeddings", "base", "x")
_QUERY_NAMES = ("queries", "test", "query")


def from_matrix(rows: Any) -> FileContents:
    return FileContents(partial(_chunks, rows), chunk_values=_CHUNK_VALUES)


def from_named(arrays: Mapping[str, Any], metric: str | None = None, options: str = "{}") -> FileContents:
    """Tell rows, queries, ids and metadata by their names and shapes."""
    matrices = {name.lower(): each for name, each in arrays.items() if len(each.shape) == 2}
    queries = next((matrices.pop(name) for name in _QUERY_NAMES if name in matrices), None)
    known = [matrices[name] for name in _ROW_NAMES if name in matrices]
    if not known and len(matrices) > 1:
        raise ValueError(f"any of {', '.join(matrices)} could be the vectors: name the right one 'data'")
    rows = next(iter(known or matrices.values()), queries)
    if rows is None:
        raise ValueError("it holds no 2-D array")
    ids, fields = _ids_and_fields(arrays, rows.shape[0])
    chunks = partial(_chunks, bits=metric == "hamming")
    return FileContents(
        rows=partial(chunks, rows, ids=ids, fields=fields),
        queries=None if queries is None else partial(chunks, queries),
        metric=metric,
        options=options,
        chunk_values=_CHUNK_VALUES,
    )


def _ids_and_fields(arrays: Mapping[str, Any], count: int) -> tuple[Array | None, dict[str, Array]]:
    """The arrays that have one value a row."""
    ids = None
    fields = {}
    for name, each in arrays.items():
        if name.lower() in ("id", "ids"):
            if each.shape != (count,):
                raise ValueError(f"it has {count} rows, but ids of shape {each.shape}")
            ids = each[:].astype(str) if each.dtype.kind in "SM" else each[:]
        elif each.shape == (count,):
            fields[name] = each[:].astype(str) if each.dtype.kind in "Sm" else each[:]
    return ids, fields


def _chunks(
    matrix: Any, values: int, bits: bool = False, ids: Array | None = None, fields: dict[str, Array] | None = None
) -> Iterator[Vectors]:
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise ValueError(f"expected rows of numbers, not an array of shape {matrix.shape} and {matrix.dtype}")
    count = matrix.shape[0]
    width = matrix.nnz // count + 1 if hasattr(matrix, "nnz") else matrix.shape[1]
    for run in slices(count, max(1, values // width)):
        yield Vectors(
            np.packbits(matrix[run] != 0, axis=1) if bits else matrix[run],
            None if ids is None else ids[run].tolist(),
            Records({name: _field(each[run]) for name, each in fields.items()}) if fields else None,
        )


def _field(values: Array) -> list[Any] | Array:
    return date_field(values) if values.dtype.kind == "M" else values
