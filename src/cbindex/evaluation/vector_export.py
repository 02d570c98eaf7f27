"""Writing a collection's ids, rows and metadata to a file that `VectorFile` reads back to the same."""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.collection import Collection
from cbindex.collection.metadata.columns import records_of
from cbindex.collection.metadata.keys import value_of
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


class _Field(NamedTuple):
    values: list[Any]
    codes: Array  # each row's place in `values`, or -1


class _Table:
    """Rows in insertion order, a chunk at a time."""

    def __init__(self, view: View) -> None:
        self._view, self.schema, self.ids = view, view.schema, view.ids(None)
        self.holds_bytes = all(entry.dtype == "uint8" for entry in view.manifest.segments)

    def runs(self, values: int) -> Iterator[slice]:
        return slices(len(self.ids), max(1, values // (256 if self.schema.sparse else max(self.schema.width, 32))))

    def rows(self, run: slice) -> Any:
        rows = self._view.get(self.ids[run])
        return rows.tocsr() if isinstance(rows, SparseRows) else rows

    def fields(self, fits: Callable[[_Field], bool]) -> dict[str, _Field]:
        """The columns of metadata: the fields that the format holds faithfully and, as JSON, any others together."""
        fields, others = {}, {}
        for name, column in self._view.columns().items():
            field = _Field(list(map(value_of, column.keys)), column.codes)
            if fits(field) and _PLAIN_NAME.fullmatch(name) and not _TAKEN_NAME.fullmatch(name):
                fields[name] = field
            else:
                others[name] = column
        if others:
            rows = np.arange(len(self.ids))
            records = (record for run in self.runs(_CHUNK) for record in records_of(others, rows[run]))
            fields[OTHER_FIELDS] = _Field(list(map(json.dumps, records)), rows)
        return fields

    def options(self) -> str:
        """The arguments of `Store.create` that make its like, as JSON."""
        given = {name: np.asarray(value).tolist() for name, value in self._view.shelf.metric().options().items()}
        options = vars(self.schema) | {"p": None} | given
        return json.dumps(options)


def _kind(value: Any) -> type:
    kind = type(value)
    plain = kind in (bool, float) or (kind is int and abs(value) < 2**63) or (kind is str and value.isprintable())
    return kind if plain else object


def _is_uniform(field: _Field) -> bool:
    """Whether its values are of one type, which needs no JSON."""
    kinds = set(map(_kind, field.values))
    return len(kinds) == 1 and object not in kinds


def _npz(table: _Table, path: Path) -> None:
    schema, npy = table.schema, np.lib.format
    arrays = {OPTIONS: np.array(table.options()), "ids": table.ids}
    if table.ids.dtype == object:
        arrays["ids"] = table.ids.astype(str)
        if (arrays["ids"].astype(object) != table.ids).any():
            raise InputError("numpy drops the NUL characters that end some of these ids: export to .parquet or .csv")
    fields = table.fields(lambda field: _is_uniform(field) and field.codes.min() >= 0)
    arrays |= {name: np.array(values)[codes] for name, (values, codes) in fields.items()}
    if schema.sparse:  # as scipy.sparse.save_npz has it
        rows = table.rows(slice(None))
        arrays |= {name: np.asarray(getattr(rows, name)) for name in SPARSE_PARTS}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy.write_array(file, array, allow_pickle=False)
        if not schema.sparse:
            with archive.open("data.npy", "w", force_zip64=True) as file:
                shape, kind = (len(table.ids), schema.width), np.dtype(schema.dtype).str
                npy.write_array_header_1_0(file, {"descr": kind, "fortran_order": False, "shape": shape})
                file.writelines(table.rows(run).data for run in table.runs(_CHUNK // 16))


def _csv(table: _Table, path: Path) -> None:
    if table.schema.sparse:
        raise InputError("sparse rows do not fit a CSV file: export to .npz or .parquet")
    fields = table.fields(lambda _: True)
    cells = [(np.array([*map(cell_of, values), ""], object), codes) for values, codes in fields.values()]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(["id", *fields, *(f"{SERIES}{axis}" for axis in range(table.schema.width))])
        labels = csv.writer(file, lineterminator=",")  # numbers need no quoting, and are quicker without the writer
        for run in table.runs(_CHUNK // 64):
            ids, rows = map(cell_of, table.ids[run].tolist()), _shortened(table.rows(run)).tolist()
            for row, *texts in zip(rows, ids, *(each[codes[run]] for each, codes in cells), strict=True):
                labels.writerow(texts)
                file.write(",".join(map(repr, row)) + "\r\n")


def _shortened(rows: Array) -> Array:
    """float32 as float64 of few digits that round back to it. Python prints those faster than numpy prints float32."""
    if rows.dtype != np.float32:
        return rows
    short = wide = rows.astype(np.float64)
    magnitude = np.floor(np.log10(np.abs(wide) + (wide == 0)))
    for digits in 9, 8, 7, 6:
        scale = 10 ** (digits - 1 - magnitude)
        rounded = np.rint(wide * scale) / scale
        with np.errstate(over="ignore"):
            short = np.where(rounded.astype(np.float32) == rows, rounded, short)
    return short


def _parquet(table: _Table, path: Path) -> None:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    fields = {name: (arrow.array(values), codes) for name, (values, codes) in table.fields(_is_uniform).items()}

    def batch(run: slice) -> Any:
        rows, columns = table.rows(run), {"id": arrow.array(table.ids[run])}
        for name, (values, codes) in fields.items():
            columns[name] = values.take(arrow.array(codes[run], mask=codes[run] < 0))
        if table.schema.sparse:
            columns["indices"] = arrow.LargeListArray.from_arrays(rows.indptr, rows.indices.astype(np.int32))
            columns[SERIES] = arrow.LargeListArray.from_arrays(rows.indptr, rows.data)
        else:
            columns[SERIES] = arrow.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
        return arrow.record_batch(columns)

    schema = batch(slice(1)).schema.with_metadata({OPTIONS: table.options()})
    # Real numbers seldom repeat, and Arrow is slow to find that out.
    with parquet.ParquetWriter(path, schema, use_dictionary=table.holds_bytes or list(fields)) as writer:
        for run in table.runs(_CHUNK):
            writer.write_batch(batch(run))


_WRITERS = {".npz": _npz, ".csv": _csv, ".parquet": _parquet}
