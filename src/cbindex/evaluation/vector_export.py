"""Writing a collection's ids, rows and metadata to a file that `VectorFile` reads back to the same."""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.collection import Collection
from cbindex.collection.view import View
from cbindex.errors import InputError
from cbindex.evaluation.vector_files import OPTIONS, OTHER_FIELDS, SPARSE_PARTS
from cbindex.evaluation.vector_text import SERIES, cell_of
from cbindex.extras import require
from cbindex.kernels.sparse import SparseRows
from cbindex.threads import slices

_CHUNK = 1 << 21  # values
_PLAIN_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)
_TAKEN_NAME = re.compile("|".join(["ids?", rf"{SERIES}\d*", "inf(inity)?", OPTIONS, OTHER_FIELDS, *SPARSE_PARTS]), re.I)


def export(collection: Collection, path: str | Path) -> int:
    """Write one commit's rows as .npz, .csv or .parquet, and return their number. A failure leaves `path` as it was."""
    path = Path(path)
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"cannot export to {path}: its name should end in {', '.join(_WRITERS)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot export to {path}: there is no folder {path.parent}")
    with collection.reading() as view, TemporaryDirectory(prefix=".cbindex-", dir=path.parent) as folder:
        if not len(view) or view.schema.payload:
            raise InputError(f"nothing to export: {'the rows have payloads' if len(view) else 'there are no rows'}")
        try:
            write(_Table(view), draft := Path(folder, path.name))
        except UnicodeEncodeError as error:
            raise InputError(f"the id {error.object!r} is not valid Unicode: export to .npz or .csv") from error
        draft.replace(path)
        return len(view)


class _Table:
    """Rows in insertion order, a chunk at a time."""

    def __init__(self, view: View) -> None:
        self._view, self.schema, self.ids = view, view.schema, view.ids(None)

    def runs(self) -> Iterator[Array]:
        size = _CHUNK // (256 if self.schema.sparse else max(self.schema.width, 32))
        return (self.ids[run] for run in slices(len(self.ids), size))

    def rows(self, ids: Array) -> Any:
        rows = self._view.get(ids)
        return rows.tocsr() if isinstance(rows, SparseRows) else rows

    def kinds(self) -> dict[str, set[type | None]]:
        """The types of each field's values. None stands for rows that lack it, and `object` for what needs JSON."""
        kinds: dict[str, set[type | None]] = {}
        counts: dict[str, int] = {}
        for ids in self.runs():
            for name, value in (item for record in self._view.metadata(ids) for item in record.items()):
                kinds.setdefault(name, set()).add(_kind(value))
                counts[name] = counts.get(name, 0) + 1
        return {name: kinds[name] | ({None} if counts[name] < len(self.ids) else set()) for name in kinds}

    def layout(self, fits: Callable[[set[type | None]], bool]) -> dict[str, type]:
        """The columns of metadata: the fields that the format holds faithfully and, as JSON, any others together."""
        kinds = self.kinds()
        own = {
            name: next(kind for kind in each if kind)
            for name, each in kinds.items()
            if fits(each) and _PLAIN_NAME.fullmatch(name) and not _TAKEN_NAME.fullmatch(name)
        }
        return own if len(own) == len(kinds) else own | {OTHER_FIELDS: str}

    def records(self, ids: Array, layout: dict[str, type]) -> list[dict[str, Any]]:
        records = self._view.metadata(ids)
        for record in records if OTHER_FIELDS in layout else ():
            others = {name: record.pop(name) for name in list(record) if name not in layout or name == OTHER_FIELDS}
            record[OTHER_FIELDS] = json.dumps(others)
        return records

    def options(self) -> str:
        """The arguments of `Store.create` that make its like, as JSON."""
        given = {name: np.asarray(value).tolist() for name, value in self._view.shelf.metric().options().items()}
        options = vars(self.schema) | {"p": None} | given
        return json.dumps(options)


def _kind(value: Any) -> type:
    kind = type(value)
    plain = kind in (bool, float) or (kind is int and abs(value) < 2**63) or (kind is str and value.isprintable())
    return kind if plain else object


def _is_uniform(kinds: set[type | None]) -> bool:
    return len(kinds) == 1 and object not in kinds


def _npz(table: _Table, path: Path) -> None:
    layout, schema, npy = table.layout(_is_uniform), table.schema, np.lib.format
    arrays = {OPTIONS: np.array(table.options()), "ids": table.ids}
    if table.ids.dtype == object:
        arrays["ids"] = table.ids.astype(str)
        if (arrays["ids"].astype(object) != table.ids).any():
            raise InputError("numpy drops the NUL characters that end some of these ids: export to .parquet or .csv")
    records = table.records(table.ids, layout) if layout else []
    arrays |= {name: np.array([record[name] for record in records]) for name in layout}
    if schema.sparse:  # as scipy.sparse.save_npz has it
        rows = table.rows(table.ids)
        arrays |= {name: np.asarray(getattr(rows, name)) for name in SPARSE_PARTS}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy.write_array(file, array, allow_pickle=False)
        if not schema.sparse:
            with archive.open("data.npy", "w", force_zip64=True) as file:
                shape, kind = (len(table.ids), schema.width), np.dtype(schema.dtype).str
                npy.write_array_header_1_0(file, {"descr": kind, "fortran_order": False, "shape": shape})
                file.writelines(table.rows(ids).tobytes() for ids in table.runs())


def _csv(table: _Table, path: Path) -> None:
    if table.schema.sparse:
        raise InputError("sparse rows do not fit a CSV file: export to .npz or .parquet")
    layout = table.layout(lambda _: True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", *layout, *(f"{SERIES}{axis}" for axis in range(table.schema.width))])
        for ids in table.runs():
            lines = zip(ids.tolist(), table.records(ids, layout), table.rows(ids).astype(str).tolist(), strict=True)
            writer.writerows(
                [cell_of(id), *(cell_of(record[name]) if name in record else "" for name in layout), *row]
                for id, record, row in lines
            )


def _parquet(table: _Table, path: Path) -> None:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    types = {bool: arrow.bool_(), int: arrow.int64(), float: arrow.float64(), str: arrow.string()}
    layout = table.layout(lambda kinds: _is_uniform(kinds - {None}))

    def batch(ids: Array) -> Any:
        rows, records = table.rows(ids), table.records(ids, layout)
        columns = {"id": arrow.array(ids)}
        columns |= {name: arrow.array([each.get(name) for each in records], types[layout[name]]) for name in layout}
        if table.schema.sparse:
            columns["indices"] = arrow.LargeListArray.from_arrays(rows.indptr, rows.indices.astype(np.int32))
            columns[SERIES] = arrow.LargeListArray.from_arrays(rows.indptr, rows.data)
        else:
            columns[SERIES] = arrow.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
        return arrow.record_batch(columns)

    with parquet.ParquetWriter(path, batch(table.ids[:1]).schema.with_metadata({OPTIONS: table.options()})) as writer:
        for ids in table.runs():
            writer.write_batch(batch(ids))


_WRITERS = {".npz": _npz, ".csv": _csv, ".parquet": _parquet}
