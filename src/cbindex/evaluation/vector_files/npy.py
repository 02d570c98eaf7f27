"""numpy's .npy: a 2-D array, or one vector."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cbindex.evaluation.vector_files.arrays import from_matrix
from cbindex.evaluation.vector_files.contents import FileContents
from cbindex.evaluation.vector_files.layout import TableLayout


def read(path: Path, _: TableLayout) -> Iterator[FileContents]:
    array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    yield from_matrix(np.atleast_2d(array))
