""".fvecs, .ivecs and .bvecs, of the TEXMEX sets: each row is its int32 length, then its values."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cbindex.evaluation.vector_files.arrays import from_matrix
from cbindex.evaluation.vector_files.contents import FileContents
from cbindex.evaluation.vector_files.layout import TableLayout


def read(dtype: str, path: Path, _: TableLayout) -> Iterator[FileContents]:
    dim = int.from_bytes(np.fromfile(path, np.uint8, 4), "little")
    size = path.stat().st_size
    if not dim or size % (4 + dim * np.dtype(dtype).itemsize):
        raise ValueError(f"{size} bytes are not whole rows of {dim} values: the file is cut short or of another format")
    records = np.asarray(np.memmap(path, [("dim", "<i4"), ("values", dtype, (dim,))], "r"))
    if (odd := np.flatnonzero(records["dim"] != dim)).size:
        raise ValueError(f"row {odd[0]} has {records['dim'][odd[0]]} values and row 0 has {dim}")
    yield from_matrix(records["values"])
