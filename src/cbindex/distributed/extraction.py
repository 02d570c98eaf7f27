"""Decoding and describing a library's files on a cluster. The library itself stays on this machine."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from cbindex.collection.store import PathLike
from cbindex.distributed.cluster import worker_threads
from cbindex.errors import InputError, MediaError
from cbindex.extras import require

_PATIENCE = 0.25  # seconds between looks for Ctrl-C


def add_files(
    client: Any, library: Any, paths: PathLike | Iterable[PathLike], *, threads: int | None = None, progress: Any = None
) -> list[Any]:
    """`library.add(paths)`, with the workers of a dask `Client` reading the files, which they find at the same paths.

    `threads` is the number of files under way at once: by default, two for each thread of the cluster.
    """
    from cbindex.library.ingest.readers import READERS  # loads OpenCV, which a sharded collection does without

    readers = [reader._replace(read=partial(_read_remotely, client, reader.read)) for reader in READERS]
    threads = threads or 2 * sum(worker_threads(client).values())
    return list(library.add(paths, threads=threads, progress=progress, readers=readers))


def _read_remotely(client: Any, read: Any, path: Path, settings: Any, describe: Any, _threads: int | None) -> Any:
    future = client.submit(_read, read, path, settings, describe, pure=False)
    try:
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=_PATIENCE)
            describe.check()
    except require("distributed", "distributed").KilledWorker as error:  # dask has tried it on several by now
        raise MediaError(f"{path}: the workers died that tried to read it") from error
    except OSError as error:  # which would pass for a fault of the file, and have it skipped
        raise InputError(f"the cluster could not read {path}: {error}. Every worker needs it at that path") from error


def _read(read: Any, path: Path, settings: Any, describe: Any) -> Any:
    path.open("rb").close()
    with threadpool_limits(1, "blas"):
        return read(path, settings, describe, 1)
