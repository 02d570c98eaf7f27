"""`cbindex serve` on loopback, for a quiet machine. Once its library is built, a measure takes under two minutes.

    python -m bench.server DATA WORK MEASURE...

DATA and WORK are those of bench.photos, whose `fill` builds the library for `large`.
"""

import http.client
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from urllib.parse import urlsplit

import numpy as np
import psutil

import cbindex
from bench.arguments import parser_listing, run_on_photos

COMMAND = [sys.executable, "-m", "cbindex"]
BOUNDARY = "cbindex-benchmark-boundary"


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([*COMMAND, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(store, *options):
    """The server's process, and a function that makes a keep-alive connection to it."""
    with running("serve", store, "--port", "0", "--json", *options, stdout=subprocess.PIPE) as server:
        address = urlsplit(json.loads(server.stdout.readline())["url"]).netloc
        yield psutil.Process(server.pid), lambda: closing(http.client.HTTPConnection(address, timeout=40))


def upload(path, parameters="k=10"):
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="query"\r\n\r\n'
    body = head.encode() + path.read_bytes() + f"\r\n--{BOUNDARY}--\r\n".encode()
    return "POST", f"/api/search?{parameters}", body, {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}


def json_request(path, **body):
    return "POST", f"/api/collections/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"}


def send(connection, request):
    """Its status and its milliseconds."""
    start = time.perf_counter()
    connection.request(*request)
    answer = connection.getresponse()
    answer.read()
    return answer.status, 1000 * (time.perf_counter() - start)


def ask(connect, requests, seconds):
    """One client, which sends requests in turn until they or the seconds run out."""
    end, results = time.monotonic() + seconds, []
    with connect() as connection:
        for request in requests:
            try:
                results.append(send(connection, request))
            except (OSError, http.client.HTTPException) as error:
                results.append((type(error).__name__, np.nan))
                connection.close()
            if results[-1][0] == 503:
                time.sleep(1)  # as its Retry-After says
            if time.monotonic() > end:
                break
    return results


def report(label, results):
    print(f"{label}: statuses {dict(Counter(status for status, _ in results))}")
    for status in {200, 503} & {status for status, _ in results}:
        median, tail = np.percentile([taken for each, taken in results if each == status], [50, 99])
        print(f"  {status}: median {median:.2f} ms, 99th percentile {tail:.2f} ms", flush=True)


def queries(sets):
    """Photos that are in the library, and photos that are not."""
    return [upload(path) for pair in zip(sets.others[::25], sets.unrelated, strict=False) for path in pair]


def small_library(sets, options):
    name = "others" if options.photos >= len(sets.others) else f"others-{options.photos}"
    with sets.library(name, sets.others[: options.photos]) as library:
        return library.path


def one_client(store, sets, options):
    with cbindex.Library(store, readonly=True) as library:
        label = f"{library.keyframe_count:,} keyframes"
    with serving(store) as (_, connect):
        report(label, ask(connect, queries(sets), options.seconds))


def small(sets, options):
    """Image queries at 1,000 keyframes. The target is a median under 150 ms."""
    one_client(small_library(sets, options), sets, options)


def large(sets, options):
    """Image queries at 100,000 keyframes. The target is a median under 250 ms."""
    one_client(sets.work / "large", sets, options)


def crowd(label, clients, server, connect, requests, seconds):
    """Memory is what the server holds for itself, without the mapped store."""
    memory = []
    with ThreadPoolExecutor(clients) as pool:
        turns = (islice(cycle(requests), first, None) for first in range(clients))
        asking = [pool.submit(ask, connect, turn, seconds) for turn in turns]
        for _ in range(6):
            time.sleep(seconds / 6)
            held = server.memory_info()
            memory.append((held.rss - held.shared) >> 20)
    report(f"{clients} clients {label}", [result for client in asking for result in client.result()])
    print(f"  memory over time, MiB: {memory}")


def busy(sets, options):
    """32 clients while `add` runs. The target is no error and steady memory."""
    shutil.rmtree(store := sets.work / "growing", ignore_errors=True)
    shutil.copytree(small_library(sets, options), store)
    with (
        serving(store) as (server, connect),
        cbindex.Library(store, readonly=True) as library,
        running("add", store, *sets.unrelated, sets.data / "dvd", "--quiet", stdout=subprocess.DEVNULL) as adding,
    ):
        before = len(library)
        crowd("while adding", 32, server, connect, queries(sets), options.seconds)
        state = "was still running" if adding.poll() is None else f"had ended with status {adding.returncode}"
        print(f"  the library went from {before} to {len(library)} files, and add {state}")


def overload(sets, options):
    """200 clients. The target is a quick 503 for those that cannot be served."""
    with serving(small_library(sets, options)) as (server, connect):
        crowd("at once", 200, server, connect, queries(sets), options.seconds / 2)


def vectors(sets, options):
    """What HTTP adds to one query of 128 values. The target is under 1.5 ms."""
    random = np.random.default_rng(0)
    asked = random.normal(size=(2000, 128)).astype(np.float32)
    requests = [json_request("vectors/search", vectors=[query], k=10) for query in asked.tolist()]
    with cbindex.create(dim=128) as collection:
        collection.add(random.normal(size=(options.rows, 128)).astype(np.float32))
        collection.wait()
        with serving(collection.path) as (_, connect):
            report("over HTTP", results := ask(connect, requests, options.seconds))
        direct = []
        for query in asked[: len(results)]:
            start = time.perf_counter()
            collection.search(query, 10)
            direct.append(1000 * (time.perf_counter() - start))
    added = np.median([taken for _, taken in results]) - np.median(direct)
    print(f"the library call: median {np.median(direct):.2f} ms; HTTP adds {added:.2f} ms")


MEASURES = {measure.__name__: measure for measure in (small, large, busy, overload, vectors)}


def main():
    parser = parser_listing(__doc__, MEASURES)
    parser.add_argument("--seconds", type=float, default=30, help="the longest that clients keep asking")
    parser.add_argument("--photos", type=int, default=1000, help="in the small library")
    parser.add_argument("--rows", type=int, default=20_000, help="in the store of vectors")
    run_on_photos(parser, MEASURES)


if __name__ == "__main__":
    main()
