"""HDF5: named arrays, as in the files of ann-benchmarks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cbindex.evaluation.vector_files.arrays import from_named
from cbindex.evaluation.vector_files.contents import FileContents
from cbindex.evaluation.vector_files.layout import TableLayout
from cbindex.extras import require

_MOST_COMPRESSION = 10_000  # gzip reaches about 1,000
_METRICS = {"euclidean": "l2", "angular": "cosine", "dot": "dot", "ip": "dot", "hamming": "hamming"}


def read(path: Path, _: TableLayout) -> Iterator[FileContents]:
    h5py = require("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        yield from_named(_arrays(h5py, file), _metric(h5py, file))


def _arrays(h5py: Any, file: Any) -> dict[str, Any]:
    """Without links and external storage, which would let a file name other files on this machine."""
    own = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
    arrays = {}
    for name, each in own.items():
        if not isinstance(each, h5py.Dataset) or not each.shape or each.external or each.is_virtual:
            continue
        if each.nbytes > _MOST_COMPRESSION * (each.id.get_storage_size() + 100):
            raise ValueError(f"its array {name} has the shape {each.shape}, but was never filled")
        is_text = h5py.check_string_dtype(each.dtype) and each.ndim == 1
        arrays[name] = each.asstr()[:].astype(str) if is_text else each
    return arrays


def _metric(h5py: Any, file: Any) -> str | None:
    if "distance" in file.attrs and not h5py.check_string_dtype(file.attrs.get_id("distance").dtype):
        raise ValueError("its attribute 'distance' is not text")  # HDF5 can crash in reading a damaged type
    distance = np.asarray(file.attrs.get("distance", "")).astype(str).item()
    if distance and distance not in _METRICS:
        raise ValueError(f"its distance is {distance}, and only {', '.join(_METRICS)} are read")
    return _METRICS.get(distance)
