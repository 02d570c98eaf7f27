"""Input past a limit of docs/limits.md is refused, within little memory and CPU."""

import io
import multiprocessing
import resource
import struct
import zlib
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from oracle import DIM, clustered
from PIL import Image

import cbindex
from cbindex.media.images import read_image

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
    pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's /proc"),
]
SPARE_MEMORY = 400 << 20
QUERIES = clustered(2000, seed=1)


def png_that_claims(width, height):
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "PNG")
    data = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def nested(depth):
    return reduce(lambda inner, _: {"$not": inner}, range(depth), {"a": 1})


TOO_MUCH = {
    "dense dim": (lambda _: cbindex.create(None, 65_537), "65,536"),
    "dense dim, with weights": (lambda _: cbindex.create(None, 10**12, "mahalanobis", covariance=[[1]]), "65,536"),
    "sparse dim": (lambda _: cbindex.create(None, 2**31, sparse=True), "2,147,483,647"),
    "idf dim": (lambda _: cbindex.create(None, 2**26 + 1, sparse=True, idf=True), "67,108,864"),
    "payload": (lambda _: cbindex.create(None, 8, "asmk", sparse=True, payload=257), "256"),
    "magnitude": (lambda c: c.search(np.full(DIM, 1e151)), r"1e\+150"),
    "k": (lambda c: c.search(QUERIES, 10**12), "100,000,000 hits"),
    "range": (lambda c: c.range(QUERIES, 1e9, threads=1), "100,000,000 hits"),
    "filter depth": (lambda c: c.search(QUERIES[0], where=nested(17)), "16 deep"),
    "filter depth, by far": (lambda c: c.ids(nested(5000)), "16 deep"),
    "filter values": (lambda c: c.ids({"time": range(10**12)}), "10,000,000 values"),
    "fields": (lambda c: c.add(QUERIES[0], metadata=[dict.fromkeys(map(str, range(1025)))]), "1024"),
    "name": (lambda _: cbindex.create(None, 2, name="n" * 501), "500 bytes"),
    "pixels": (lambda _: read_image(png_that_claims(25_000, 10_001)), "250,000,000"),
    "pixels, by far": (lambda _: read_image(png_that_claims(2**31 - 1, 2**31 - 1)), "limit"),
}


@pytest.fixture(scope="module")
def collection():
    with cbindex.create(None, DIM, auto_index=False) as collection:
        collection.add(clustered(60_000))
        collection.search(QUERIES[0], where=nested(16))  # so that children inherit compiled kernels
        collection.range(QUERIES[:2], 1.0)
        yield collection


@pytest.mark.parametrize("case", TOO_MUCH)
def test_too_much_is_refused(collection, case):
    attempt, limit = TOO_MUCH[case]

    def capped():
        memory = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + SPARE_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        with pytest.raises(cbindex.InputError, match=limit):
            attempt(collection)

    (child := multiprocessing.get_context("fork").Process(target=capped)).start()
    child.join()
    assert child.exitcode == 0
