"""Decoding and describing a library's files on a cluster. The library itself stays on this machine."""

import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from cbindex.collection.store import PathLike
from cbindex.distributed.cluster import worker_threads
from cbindex.errors import CbindexError, InputError, MediaError
from cbindex.extras import require

_POLL_SECONDS = 0.25  # between looks for Ctrl-C


def add_files(
    client: Any,
    library: Any,
    paths: PathLike | Iterable[PathLike],
    *,
    exclude: PathLike | Iterable[PathLike] = (),
    threads: int | None = None,
    progress: Any = None,
) -> list[Any]:
    """`library.add(paths)`, with the workers of a dask `Client` reading the files, which they find at the same paths.

    `threads` is the number of files under way at once: by default, two for each thread of the cluster.
    """
    from cbindex.library.ingest.readers import READERS  # loads OpenCV, which a sharded collection does without

    readers = [reader._replace(read=partial(_read_remotely, client, reader.read)) for reader in READERS]
    threads = threads or 2 * sum(worker_threads(client).values())
    return list(library.add(paths, exclude=exclude, threads=threads, progress=progress, readers=readers))


def _read_remotely(client: Any, read: Any, path: Path, settings: Any, describe: Any, _threads: int | None) -> Any:
    """A fault of the file has it skipped, as on one machine. A fault of the cluster stops the whole `add`."""
    future = client.submit(_read, read, path, settings, describe, pure=False)
    # Not `result(timeout=)`, whose TimeoutError cannot be told from one that the task raised.
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(_POLL_SECONDS):
        describe.check()
    try:
        return future.result()
    except require("distributed", "distributed").KilledWorker as error:  # dask has tried it on several by now
        raise MediaError(f"{path}: the workers died that tried to read it") from error
    except (OSError, CancelledError) as error:
        if future.status == "error":
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise MediaError(f"{path}: {reason}") from error
        raise CbindexError(f"the cluster dropped the reading of {path} ({error}). Run `add` again to go on") from error


def _read(read: Any, path: Path, settings: Any, describe: Any) -> Any:
    try:
        path.open("rb").close()
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:  # the client has just read it
        raise InputError(f"the cluster could not read {path}: {error}. Every worker needs it at that path") from error
    with threadpool_limits(1, "blas"):
        return read(path, settings, describe, 1)
