""".fbin, .u8bin and .i8bin, of the Big ANN sets: the uint32 counts of rows and columns, then the matrix."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cbindex.evaluation.vector_files.arrays import from_matrix
from cbindex.evaluation.vector_files.contents import FileContents
from cbindex.evaluation.vector_files.layout import TableLayout


def read(dtype: str, path: Path, _: TableLayout) -> Iterator[FileContents]:
    count, dim = [*np.fromfile(path, "<u4", 2).tolist(), 0, 0][:2]
    expected = 8 + count * dim * np.dtype(dtype).itemsize
    size = path.stat().st_size
    if size != expected:
        raise ValueError(f"its header says {count} rows of {dim} values, or {expected} bytes, but it has {size}")
    yield from_matrix(np.asarray(np.memmap(path, dtype, "r", offset=8, shape=(count, dim))))
