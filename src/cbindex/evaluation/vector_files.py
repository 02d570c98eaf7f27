"""Reading vectors from the files that the field keeps them in, a chunk at a time."""

import json
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.collection.metadata.columns import Records
from cbindex.errors import InputError, MissingExtraError
from cbindex.evaluation.vector_parquet import ParquetTable
from cbindex.evaluation.vector_text import TextLayout, read_text
from cbindex.extras import require
from cbindex.lazy import cached_property
from cbindex.threads import slices

OPTIONS = "cbindex"  # in an export: the array or note that holds the arguments of `Store.create`, as JSON
OTHER_FIELDS = "metadata_json"  # in an export: the fields that have no column of their own
_TEXT_CHUNK, _BINARY_CHUNK = 1 << 24, 1 << 27  # values; a collection indexes a large chunk just once
_READ_BYTES = 1 << 18  # zipfile copies what it reads, which is cheap while that fits the cache
_MOST_EMPTY_ROWS = 1 << 24  # of a sparse matrix: they cost memory, but nothing in its file
_MOST_COMPRESSION = 10_000  # gzip reaches about 1,000
_ROW_NAMES = ("data", "train", "vectors", "embeddings", "base", "x")
_QUERY_NAMES = ("queries", "test", "query")
SPARSE_PARTS = ("format", "shape", "data", "indices", "indptr")
_ANN_BENCHMARKS_METRICS = {"euclidean": "l2", "angular": "cosine", "dot": "dot", "ip": "dot", "hamming": "hamming"}


@dataclass(frozen=True)
class Vectors:
    rows: Array | Sparse  # (n, dim), in the file's dtype; bits are packed under `hamming`
    ids: list[int] | list[str] | None = None
    metadata: Sequence[dict[str, Any]] | None = None


@dataclass(frozen=True)
class _Contents:
    """What a binary file holds. Tables are anything with a shape that can be sliced in order."""

    rows: Any
    queries: Any = None
    columns: Mapping[str, Array] | None = None  # one value a row: "ids", and metadata
    metric: str | None = None
    options: str = "{}"


class VectorFile:
    """A file of vectors, told by its suffix: see `SUFFIXES`. `layout` says what the columns of a table are."""

    def __init__(self, path: str | Path, layout: TextLayout | None = None) -> None:
        self.path, self._layout = Path(path), layout or TextLayout()
        if not is_vector_file(self.path):
            raise InputError(f"{path} is not a vector file: its name should end in {', '.join(SUFFIXES)}")
        if not self.path.is_file():
            raise InputError(f"there is no file {path}")
        self._opener = _OPENERS.get(self.path.suffix.lower())
        self._parquet: ParquetTable | None = None
        self.has_queries = False  # apart from its rows
        metric, options = None, "{}"
        if self._opener:
            with self._contents() as contents:
                metric, options, self.has_queries = contents.metric, contents.options, contents.queries is not None
        with self._complaining():
            if self.path.suffix.lower() == ".parquet":
                self._parquet = ParquetTable(self.path, self._layout)
                options = self._parquet.notes.get(OPTIONS.encode(), b"{}").decode()
            self.options: dict[str, Any] = json.loads(options)  # of the collection that it was exported from
            if not isinstance(self.options, dict):
                raise ValueError(f"its entry {OPTIONS!r} is not one that `cbindex export` wrote")
        self.metric: str | None = self.options.get("metric", metric)  # if the file names one

    def chunks(self, *, queries: bool = False, values: int | None = None) -> Iterator[Vectors]:
        """The rows, in runs of about so many `values`. `queries` prefers the file's queries, if it has any."""
        if self._opener:
            chunks = self._arrays(queries, values or _BINARY_CHUNK)
        elif self._parquet:
            chunks = self._parquet.chunks(values or _TEXT_CHUNK, self.options.get("sparse") and self.options.get("dim"))
        else:
            chunks = read_text(self.path, self._layout, values or _TEXT_CHUNK)
        with self._complaining():
            for rows, ids, metadata in chunks:
                folded = metadata and OTHER_FIELDS in metadata.fields
                yield Vectors(rows, ids, list(map(self._unfolded, metadata)) if folded else metadata)

    def _unfolded(self, record: dict[str, Any]) -> dict[str, Any]:
        if (others := record.pop(OTHER_FIELDS, None)) is None:
            return record
        try:
            return record | dict(json.loads(others))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.path}: {OTHER_FIELDS} must hold JSON objects, not {others!r}") from error

    def _arrays(self, queries: bool, values: int) -> Iterator[tuple[Any, Any, Any]]:
        with self._contents() as contents:
            asked = queries and self.has_queries
            table, columns = (contents.queries, {}) if asked else (contents.rows, dict(contents.columns or {}))
            if len(table.shape) != 2 or table.dtype.kind not in "biuf" or 0 in table.shape:
                raise ValueError(f"expected rows of numbers, not an array of shape {table.shape} and {table.dtype}")
            ids = columns.pop("ids", None)
            width = table.nnz // table.shape[0] + 1 if hasattr(table, "nnz") else table.shape[1]
            for run in slices(table.shape[0], max(1, values // width)):
                yield (
                    np.packbits(table[run] != 0, axis=1) if contents.metric == "hamming" else table[run],
                    None if ids is None else ids[run].tolist(),
                    Records({name: column[run] for name, column in columns.items()}) if columns else None,
                )

    def read(self, *, queries: bool = False) -> Vectors:
        """Everything at once."""
        (everything,) = self.chunks(queries=queries, values=1 << 62)
        return everything

    @contextmanager
    def _contents(self) -> Iterator[_Contents]:
        assert self._opener
        with self._complaining(), contextmanager(self._opener)(self.path) as contents:
            yield contents

    @contextmanager
    def _complaining(self) -> Iterator[None]:
        try:
            yield
        except MissingExtraError:
            raise
        except (ValueError, OSError, MemoryError) as error:
            if isinstance(error, InputError) and str(self.path) in str(error):
                raise
            raise InputError(f"cannot read {self.path}: {error}") from error
        except Exception as error:  # zipfile, numpy, h5py and Arrow raise nearly every kind on a damaged file
            raise InputError(f"cannot read {self.path}: it is damaged, or of another format ({error!r})") from error


def is_vector_file(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES and not Path(path).is_dir()


def dim_of(rows: Any, metric: str) -> int:
    """The `dim` of a collection for these 2-D rows. Under hamming, each column but a bool is eight bits."""
    return int(np.shape(rows)[1]) * (8 if metric == "hamming" and getattr(rows, "dtype", None) != np.bool_ else 1)


def _npy(path: Path) -> Iterator[_Contents]:
    yield _Contents(np.atleast_2d(np.asarray(np.lib.format.open_memmap(path, mode="r"))))


def _npz(path: Path) -> Iterator[_Contents]:
    with zipfile.ZipFile(path) as archive:
        members = (member for member in archive.infolist() if member.filename.endswith(".npy"))
        arrays: dict[str, Any] = {each.filename.removesuffix(".npy"): _Zipped(archive, each) for each in members}
        if {"format", "data", "shape"} <= arrays.keys():
            arrays = {name: each for name, each in arrays.items() if OPTIONS in arrays and name not in SPARSE_PARTS}
            arrays["data"] = _sparse(path)
        options = str(arrays.pop(OPTIONS).whole) if OPTIONS in arrays else "{}"
        yield replace(_by_name(arrays), options=options)


def _sparse(path: Path) -> Sparse:
    from scipy import sparse

    matrix = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # scipy's conversions trust the indices, and write where they point
    if matrix.shape[0] > matrix.nnz + _MOST_EMPTY_ROWS:
        raise ValueError(f"over {_MOST_EMPTY_ROWS:,} of its {matrix.shape[0]:,} rows are empty")
    return sparse.csr_array(matrix)


def _hdf5(path: Path) -> Iterator[_Contents]:
    h5py = require("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        # Links and external storage would let a file name other files on this machine.
        own = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
        arrays = {}
        for name, each in own.items():
            if isinstance(each, h5py.Dataset) and each.shape and not each.external and not each.is_virtual:
                if each.nbytes > _MOST_COMPRESSION * (each.id.get_storage_size() + 100):
                    raise ValueError(f"its array {name} has the shape {each.shape}, but was never filled")
                is_text = h5py.check_string_dtype(each.dtype) and each.ndim == 1
                arrays[name] = each.asstr()[:].astype(str) if is_text else each
        if "distance" in file.attrs and not h5py.check_string_dtype(file.attrs.get_id("distance").dtype):
            raise ValueError("its attribute 'distance' is not text")  # HDF5 can crash in reading a damaged type
        distance = np.asarray(file.attrs.get("distance", "")).astype(str).item()
        if distance and distance not in _ANN_BENCHMARKS_METRICS:
            raise ValueError(f"its distance is {distance}, and only {', '.join(_ANN_BENCHMARKS_METRICS)} are read")
        yield _by_name(arrays, _ANN_BENCHMARKS_METRICS.get(distance))


def _vecs(dtype: str, path: Path) -> Iterator[_Contents]:
    """Each row is its int32 length, then its values."""
    dim, size = int.from_bytes(np.fromfile(path, np.uint8, 4), "little"), path.stat().st_size
    if not dim or size % (4 + dim * np.dtype(dtype).itemsize):
        raise ValueError(f"{size} bytes are not whole rows of {dim} values: the file is cut short or of another format")
    records = np.asarray(np.memmap(path, [("dim", "<i4"), ("values", dtype, (dim,))], "r"))
    if (odd := np.flatnonzero(records["dim"] != dim)).size:
        raise ValueError(f"row {odd[0]} has {records['dim'][odd[0]]} values and row 0 has {dim}")
    yield _Contents(records["values"])


def _bin(dtype: str, path: Path) -> Iterator[_Contents]:
    """The uint32 counts of rows and columns, then the matrix."""
    count, dim = [*np.fromfile(path, "<u4", 2).tolist(), 0, 0][:2]
    expected, size = 8 + count * dim * np.dtype(dtype).itemsize, path.stat().st_size
    if size != expected:
        raise ValueError(f"its header says {count} rows of {dim} values, or {expected} bytes, but it has {size}")
    yield _Contents(np.asarray(np.memmap(path, dtype, "r", offset=8, shape=(count, dim))))


def _by_name(arrays: Mapping[str, Any], metric: str | None = None) -> _Contents:
    """Tell rows, queries, ids and metadata among named arrays."""
    tables = {name.lower(): each for name, each in arrays.items() if len(each.shape) == 2}
    queries = next((tables.pop(name) for name in _QUERY_NAMES if name in tables), None)
    known = [tables[name] for name in _ROW_NAMES if name in tables]
    if not known and len(tables) > 1:
        raise ValueError(f"any of {', '.join(tables)} could be the vectors: name the right one 'data'")
    rows = next(iter(known or tables.values()), queries)
    if rows is None:
        raise ValueError("it holds no 2-D array")
    columns = {}
    for name, each in arrays.items():
        is_ids = name.lower() in ("id", "ids")
        if each.shape == rows.shape[:1]:
            columns["ids" if is_ids else name] = each[:].astype(str) if each.dtype.kind in "SM" else each[:]
        elif is_ids:
            raise ValueError(f"it has {rows.shape[0]} rows, but ids of shape {each.shape}")
    return _Contents(rows, queries, columns, metric)


class _Zipped:
    """An array inside an archive, for slicing from start to end. Only its header is read until then."""

    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        self._file = file = archive.open(member)
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._by_column, self.dtype = read_header(file)
        if self.dtype.hasobject:
            raise ValueError(f"{file.name} holds pickled objects, which could run code: save it as str or float")
        if math.prod(self.shape) * max(self.dtype.itemsize, 1) > member.file_size:
            raise ValueError(f"{file.name} is too short for its shape, {self.shape}")

    @cached_property
    def whole(self) -> Array:
        self._file.seek(0)
        return np.lib.format.read_array(self._file, allow_pickle=False)

    def __getitem__(self, run: slice) -> Array:
        if len(self.shape) != 2 or self._by_column:
            return self.whole[run]
        rows = np.empty((len(range(self.shape[0])[run]), self.shape[1]), self.dtype)
        for part in slices(len(rows), _READ_BYTES // rows[0].nbytes + 1):
            rows[part] = np.frombuffer(self._file.read(rows[part].nbytes), self.dtype).reshape(rows[part].shape)
        return rows


_OPENERS: dict[str, Callable[[Path], Iterator[_Contents]]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".hdf5": _hdf5,
    ".h5": _hdf5,
    ".fvecs": partial(_vecs, "<f4"),
    ".ivecs": partial(_vecs, "<i4"),
    ".bvecs": partial(_vecs, "u1"),
    ".fbin": partial(_bin, "<f4"),
    ".u8bin": partial(_bin, "u1"),
    ".i8bin": partial(_bin, "i1"),
}
SUFFIXES = (*_OPENERS, ".parquet", ".csv", ".tsv")
