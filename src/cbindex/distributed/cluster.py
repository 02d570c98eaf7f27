"""Finding shards on the workers' disks, and calling functions on them there.

Calls go through `Client.run`, not through tasks: a task that is tied to a dead worker would wait for it for ever.
"""

import asyncio
import json
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

from cbindex.collection.store import DEFAULT_NAME, Store
from cbindex.distributed.shard import THREADS
from cbindex.errors import CbindexError, InputError, StoreError
from cbindex.extras import require
from cbindex.threads import in_parallel

Work: TypeAlias = Callable[[Store], Any]

_EXTENSION = "cbindex"
_LABEL = "shard"  # the blob that says which shard a store is


class MissingShardError(StoreError):
    """No running worker has a shard, or its worker was lost during a call."""


@dataclass(frozen=True)
class Shard:
    identity: str  # the same for all shards of one collection
    number: int
    count: int
    folder: str  # on its worker


@dataclass(frozen=True)
class _Opaque:
    """dask pickles this whole, where it would walk through a list or dict and convert its items."""

    content: Any


def connect(address: str) -> Any:
    """A dask `Client` of the scheduler at `address`."""
    distributed = require("distributed", "distributed")
    try:
        return distributed.Client(address, set_as_default=False)
    except ValueError as error:
        raise InputError(f"{address!r} is no scheduler's address, such as tcp://HOST:8786: {error}") from error


def worker_threads(client: Any) -> dict[str, int]:
    """The threads of each running worker, by address."""
    if not (threads := dict(client.nthreads())):
        raise StoreError("the cluster has no worker: start one with `dask worker ADDRESS`")
    return threads


class Cluster:
    """The shards under one path. Where they are is looked up again whenever a worker has gone."""

    def __init__(self, client: Any, path: str) -> None:
        self._client = client
        self.path = path
        self._user = uuid4().hex  # under this name, workers keep their shards open for us
        self._identity: str | None = None
        self._places: list[tuple[Shard, str]] = []

    def create(self, count: int | None, design: Mapping[str, Any]) -> None:
        """Make empty shards: one per worker, unless a `count` is given."""
        workers = sorted(worker_threads(self._client))
        if any(self._shards_by_worker().values()):
            raise StoreError(f"there are shards in {self.path} already; open them, or choose another path")
        identity = uuid4().hex
        count = count or len(workers)
        for number in range(count):
            label = {"identity": identity, "number": number, "count": count}
            self._run(workers[number % len(workers)], partial(_make, self.path, label, design))

    def __len__(self) -> int:
        return len(self._places or self._find())

    def _find(self) -> list[tuple[Shard, str]]:
        """Each shard in order, with its worker's address."""
        if not self._places or not {worker for _, worker in self._places} <= self._client.nthreads().keys():
            self._places = self._located()
        return self._places

    def _located(self) -> list[tuple[Shard, str]]:
        held = [(shard, worker) for worker, shards in sorted(self._shards_by_worker().items()) for shard in shards]
        identities = {shard.identity for shard, _ in held} | ({self._identity} if self._identity else set())
        if len(identities) > 1:
            raise StoreError(f"{self.path} holds shards of different collections; move those that do not belong")
        if not held and not self._places:
            raise MissingShardError(f"no running worker has a shard in {self.path}")
        self._identity = identities.pop()
        any_shard, _ = (held or self._places)[0]
        count = any_shard.count
        holders = [[place for place in held if place[0].number == number] for number in range(count)]
        if missing := [self._named(number) for number in range(count) if not holders[number]]:
            raise MissingShardError(f"no running worker has {', '.join(missing)}; start a worker on that disk")
        return [each[number % len(each)] for number, each in enumerate(holders)]  # workers may share a disk

    def _shards_by_worker(self) -> dict[str, list[Shard]]:
        def on(worker: str) -> list[Shard]:
            try:
                return list(self._run(worker, partial(_list, self.path)))
            except MissingShardError:
                return []

        workers = list(self._client.nthreads())
        return dict(zip(workers, in_parallel(on, workers, max(len(workers), 1)), strict=True))

    def attempt(self, work: Mapping[int, Work]) -> dict[int, Any]:
        """Do each shard's work, all at once. Where it fails, the result is the `CbindexError`."""
        places = self._find()

        def on(number: int) -> Any:
            shard, worker = places[number]
            try:
                return self._run(worker, partial(_use, shard, self._user, work[number]))
            except MissingShardError as error:
                return MissingShardError(f"{self._named(number)} did not answer: {error}")
            except CbindexError as error:
                return error

        return dict(zip(work, in_parallel(on, work, max(len(work), 1)), strict=True))

    def ask(self, work: Mapping[int, Work] | Work) -> list[Any]:
        """The results of work for some shards, or of the same for all. If one fails, so does the call."""
        results = self.attempt(work if isinstance(work, Mapping) else dict.fromkeys(range(len(self)), work))
        for result in results.values():
            if isinstance(result, CbindexError):
                raise result
        return list(results.values())

    def tell(self, work: Work) -> None:
        """Do work on those shards that are still open for us and can be reached."""
        self._where_reachable(lambda shard: partial(_use, shard, self._user, work))

    def close(self) -> None:
        self._where_reachable(lambda shard: partial(_release, shard, self._user))
        self._places = []

    def _where_reachable(self, job_for: Callable[[Shard], Callable[[Any], Any]]) -> None:
        if self._client.asynchronous:  # the garbage collector has called from dask's own thread, which cannot wait
            return
        for shard, worker in self._places:
            with suppress(MissingShardError, RuntimeError):  # a worker or client that is gone holds nothing open
                if self._client.status == "running" and worker in self._client.nthreads():
                    self._run(worker, job_for(shard))

    def _run(self, worker: str, job: Callable[[Any], Any]) -> Any:
        try:
            result = self._client.run(_in_worker, _Opaque(job), workers=[worker])[worker].content
        except OSError as error:
            raise MissingShardError(f"the worker at {worker} was lost ({error})") from error
        if isinstance(result, CbindexError):
            raise result
        return result

    def _named(self, number: int) -> str:
        return f"shard {number} ({_folder(self.path, number)})"


def _folder(path: str, number: int) -> Path:
    return Path(path, f"shard-{number}.cbi")


async def _in_worker(job: _Opaque, dask_worker: Any) -> _Opaque:
    """Runs in the worker's own pool, so that its heartbeat goes on."""
    if _EXTENSION not in dask_worker.extensions:  # not added in place, since dask may be looping over them
        dask_worker.extensions = dask_worker.extensions | {_EXTENSION: _OpenShards()}
    loop = asyncio.get_running_loop()
    try:
        return _Opaque(await loop.run_in_executor(dask_worker.executor, job.content, dask_worker))
    except CbindexError as error:
        return _Opaque(error)
    except (OSError, MemoryError) as error:
        return _Opaque(StoreError(f"on the worker {dask_worker.name}: {error!r}"))


def _path_on(path: str, worker: Any) -> str:
    return path.replace("{worker}", str(worker.name))


def _make(path: str, label: dict[str, Any], design: Mapping[str, Any], worker: Any) -> None:
    folder = _folder(_path_on(path, worker), label["number"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Store(folder) as store, store.transaction():
        store.create(DEFAULT_NAME, **design)
        store.blobs[_LABEL] = json.dumps(label).encode()


def _label(store: Store, folder: str) -> Shard:
    if _LABEL not in store.blobs:
        raise StoreError(f"{folder} is a store, but no shard")
    return Shard(**json.loads(store.blobs[_LABEL]), folder=folder)


def _list(path: str, worker: Any) -> list[Shard]:
    shards = []
    for folder in sorted(Path(_path_on(path, worker)).glob("shard-*.cbi")):
        with Store(folder, readonly=True) as store:
            shards.append(_label(store, str(folder)))
    return shards


class _OpenShards:
    """A worker's stores, each open for as long as it has a user. As an extension, it is closed with the worker."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stores: dict[Shard, Store] = {}
        self._users: dict[Shard, set[str]] = {}
        self._calls: Counter[Shard] = Counter()

    def use(self, shard: Shard, user: str, work: Work) -> Any:
        with self._lock:
            if shard not in self._stores:
                self._stores[shard] = _opened(shard)
            store = self._stores[shard]
            self._users.setdefault(shard, set()).add(user)
            self._calls[shard] += 1
        try:
            return work(store)
        finally:
            with self._lock:
                self._calls[shard] -= 1
            self._close_unused()

    def release(self, shard: Shard, user: str) -> None:
        with self._lock:
            self._users.get(shard, set()).discard(user)
        self._close_unused()

    async def close(self) -> None:
        with self._lock:
            self._users.clear()
        await asyncio.to_thread(self._close_unused)

    def _close_unused(self) -> None:
        with self._lock:
            unused = [shard for shard in self._stores if not self._users.get(shard) and not self._calls[shard]]
            stores = list(map(self._stores.pop, unused))
        for store in stores:
            store.close()


def _opened(shard: Shard) -> Store:
    store = Store(shard.folder, create=False)
    if _label(store, shard.folder) != shard:
        raise StoreError(f"{shard.folder} now holds another shard; open the collection again")
    return store


def _use(shard: Shard, user: str, work: Work, worker: Any) -> Any:
    THREADS.set(worker.state.nthreads)
    return worker.extensions[_EXTENSION].use(shard, user, work)


def _release(shard: Shard, user: str, worker: Any) -> None:
    worker.extensions[_EXTENSION].release(shard, user)
