"""Listing the files under a folder, and dividing them into the batches that are committed together."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# Larger batches need fewer commits, but take more memory, and a kill loses more work.
_BATCH_FILES_PER_THREAD = 64
_BATCH_BYTES_PER_THREAD = 1 << 28


def walk(root: Path, store: Path) -> Iterator[Path]:
    """Files in name order, leaving out hidden ones and the store. A folder that cannot be listed stands for itself."""
    visited = {store}
    pending = [root]
    while pending:
        path = pending.pop()
        try:
            if not path.is_dir():
                yield path
            elif (folder := path.resolve()) not in visited:
                visited.add(folder)
                pending += sorted((each for each in folder.iterdir() if not each.name.startswith(".")), reverse=True)
        except OSError:
            yield path


def batches(paths: Iterable[Path], threads: int) -> Iterator[list[Path]]:
    batch: list[Path] = []
    size = 0
    for path in paths:
        batch.append(path)
        size += path.stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (Path.is_file may raise)
        if len(batch) >= threads * _BATCH_FILES_PER_THREAD or (
            len(batch) >= threads and size >= threads * _BATCH_BYTES_PER_THREAD
        ):
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
