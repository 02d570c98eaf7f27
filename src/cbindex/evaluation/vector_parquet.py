"""Vectors in Parquet: a column of lists, or a column for each axis."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.metadata.columns import ABSENT, Records
from cbindex.errors import InputError
from cbindex.evaluation.tables import column_name
from cbindex.evaluation.vector_text import ID_NAMES, SERIES, TextLayout, likely_vector
from cbindex.extras import require

_VECTOR_NAMES = (SERIES, "vectors", "embedding", "embeddings", "emb")
_PANDAS_INDEX = "__index_level_0__"
_MOST_ROWS = 1 << 30
_BUFFER_BYTES = 1 << 20  # with none, Arrow loads a whole row group


class ParquetTable:
    """Raises ValueError or OSError for a file that cannot be used."""

    def __init__(self, path: Path, layout: TextLayout) -> None:
        self._path, self._parquet = path, require("pyarrow.parquet", "tables")
        with self._open() as file:
            schema, self._count = file.schema_arrow, file.metadata.num_rows
        self.notes: dict[bytes, bytes] = schema.metadata or {}
        names, kinds = schema.names, require("pyarrow", "tables").types
        if unknown := {layout.id_column, *(layout.metadata_columns or ())} - {None, *names}:
            raise InputError(f"it has no column {unknown.pop()!r}; its first are {', '.join(names[:10])}")
        guesses = [name for name in names if column_name(name) in ID_NAMES]
        guesses += [name for name in names if name == _PANDAS_INDEX]
        self._id = layout.id_column or next(iter(guesses), None)
        free = [name for name in names if name != self._id and name not in (layout.metadata_columns or ())]

        def is_number(kind: Any) -> bool:
            return bool(kinds.is_integer(kind) or kinds.is_floating(kind))

        types = dict(zip(names, schema.types, strict=True))
        lists = [name for name in free if types[name].num_fields == 1 and not kinds.is_struct(types[name])]
        lists = [name for name in lists if is_number(types[name].field(0).type)]
        self._listed = bool(lists)
        if lists:
            self._vector = [name for name in lists if column_name(name) in _VECTOR_NAMES] or lists
            if self._vector[1:]:
                raise InputError(f"any of {', '.join(lists)} could be the vectors: name the others --metadata-columns")
        elif layout.metadata_columns is None:
            numeric = {place for place, name in enumerate(free) if is_number(types[name])}
            self._vector = [free[place] for place in likely_vector(free, list(range(len(free))), numeric)]
        else:
            self._vector = free
        if not self._vector or not self._count:
            raise InputError("it holds no rows of numbers")
        self._fields = [name for name in names if name != self._id and name not in self._vector]

    def _open(self) -> Any:
        # Given a name, Arrow would take "s3:..." for a place on the network.
        return self._parquet.ParquetFile(self._path.resolve(), buffer_size=_BUFFER_BYTES, pre_buffer=False)

    def chunks(self, values: int, sparse_dim: int | None) -> Iterator[tuple[Any, Any, Any]]:
        """Runs of about so many `values`, as (rows, ids or None, metadata or None)."""
        fields = [name for name in self._fields if not (sparse_dim and name == "indices")]
        with self._open() as file:
            width = 256 if sparse_dim else self._dense(next(file.iter_batches(1)), 0, None).shape[1]
            first = 0
            for batch in file.iter_batches(min(max(values // max(width, 1), 1), _MOST_ROWS)):
                rows = self._sparse(batch, sparse_dim) if sparse_dim else self._dense(batch, first, width)
                records = Records({name: _field(batch[name]) for name in fields}) if fields else None
                yield rows, _listed(batch[self._id]) if self._id else None, records
                first += len(batch)
        if first != self._count:
            raise InputError(f"it should hold {self._count:,} rows, but {first:,} can be read")

    def _dense(self, batch: Any, first: int, width: int | None) -> Array:
        if not self._listed:
            return np.column_stack([batch[name].to_numpy(zero_copy_only=False) for name in self._vector])
        lists = batch[self._vector[0]]
        lengths = require("pyarrow.compute", "tables").list_value_length(lists).fill_null(0).to_numpy()
        if width is not None and (odd := np.flatnonzero(lengths != width)).size:
            raise InputError(f"row {first + odd[0]} has {lengths[odd[0]]} values and row 0 has {width}")
        return np.asarray(lists.flatten().to_numpy(zero_copy_only=False)).reshape(len(batch), lengths[0])

    def _sparse(self, batch: Any, dim: int) -> Any:
        from scipy import sparse

        values, indices = batch[self._vector[0]], batch["indices"]
        starts = values.offsets.to_numpy()
        parts = values.flatten().to_numpy(), indices.flatten().to_numpy(), starts - starts[0]
        rows = sparse.csr_array(parts, shape=(len(batch), dim))
        rows.check_format()
        return rows


def _is_simple(column: Any) -> bool:
    """Whether numpy holds its values unchanged, which is far quicker than asking Arrow for each."""
    kinds = require("pyarrow", "tables").types
    simple = kinds.is_integer, kinds.is_floating, kinds.is_boolean, kinds.is_string, kinds.is_large_string
    return not column.null_count and any(test(column.type) for test in simple)


def _listed(column: Any) -> Any:
    return column.to_numpy(zero_copy_only=False).tolist() if _is_simple(column) else column.to_pylist()


def _field(column: Any) -> list[Any] | Array:
    """Without nulls and NaN, and with dates and the like as text."""
    if _is_simple(column):
        values: Array = column.to_numpy(zero_copy_only=False)
        return np.where(np.isnan(values), ABSENT, values) if values.dtype.kind == "f" else values
    plain = (int, float, str, list, dict)
    return [
        ABSENT if value is None or value != value else value if isinstance(value, plain) else str(value)
        for value in column.to_pylist()
    ]
