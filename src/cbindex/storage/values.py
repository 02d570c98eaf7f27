"""The keys and values of a store. docs/format.md describes them."""

import math
import struct

import numpy as np
import xxhash

from cbindex.arrays import Array
from cbindex.errors import DamagedStoreError, InputError

FORMAT_VERSION = 1
FORMAT_KEY = b"format"
MANIFESTS, BLOBS, ARRAYS, STAGED = b"m/", b"b/", b"a/", b"s/"  # key prefixes
LONGEST_NAME = 500  # bytes; LMDB's keys end at 511

# LMDB starts a large value 16 bytes into a page, so this header puts its data on a cache line.
_HEADER = struct.Struct("<Q7sB4Q")  # checksum, dtype, ndim, shape
_PART = 1 << 30  # a longer array continues under further keys
_STAYS_IN_PLACE = 1 << 16  # a value this large has its own pages, which no later commit moves


def named_key(prefix: bytes, name: str) -> bytes:
    encoded = name.encode(errors="surrogatepass") if isinstance(name, str) else b""
    if not 0 < len(encoded) <= LONGEST_NAME:
        raise InputError(f"a name must be text of 1 to {LONGEST_NAME} bytes, not {name!r}")
    return prefix + encoded


def key_name(key: bytes) -> str:
    return key[2:].decode(errors="surrogatepass")


def bundle_prefix(bundle: str) -> bytes:
    """A bundle is a set of named arrays that are written once and dropped together."""
    return ARRAYS + bundle.encode() + b"/"


def array_key(bundle: str, name: str) -> bytes:
    return bundle_prefix(bundle) + name.encode()


def part_key(key: bytes, part: int) -> bytes:
    return key + b"#%d" % part if part else key


def encode(key: bytes, array: Array) -> list[bytearray]:
    """The value, or for a huge array the values, that hold `array`. The checksum covers the key too."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    header = _HEADER.pack(0, array.dtype.str.encode(), array.ndim, *array.shape, *[0] * (4 - array.ndim))
    values = []
    for part, start in enumerate(range(0, max(len(data), 1), _PART)):
        value = bytearray().join((header, data[start : start + _PART]))
        value[:8] = _checksum(part_key(key, part), memoryview(value))
        values.append(value)
    return values


def decode(key: bytes, values: list[memoryview], copy: bool) -> Array:
    """The verified array. Unless `copy`, a large one is a view, which lives only as long as its snapshot."""
    for part, value in enumerate(values):
        if len(value) < _HEADER.size or value[:8] != _checksum(part_key(key, part), value):
            raise DamagedStoreError(f"the value {key.decode(errors='replace')} fails its checksum")
    _, dtype, ndim, *shape = _HEADER.unpack_from(values[0])
    parts = [np.frombuffer(value, np.uint8, offset=_HEADER.size) for value in values]
    data = np.concatenate(parts) if copy or len(parts) > 1 or len(parts[0]) < _STAYS_IN_PLACE else parts[0]
    dtype = np.dtype(dtype.rstrip(b"\0").decode())
    if len(data) != math.prod(shape[:ndim]) * dtype.itemsize:
        raise DamagedStoreError(f"a part of the value {key.decode(errors='replace')} is missing")
    return np.asarray(data.view(dtype).reshape(shape[:ndim]))


def is_continued(value: memoryview) -> bool:
    return len(value) == _HEADER.size + _PART


def _checksum(key: bytes, value: memoryview) -> bytes:
    return xxhash.xxh3_64_digest(value[8:], seed=xxhash.xxh3_64_intdigest(key))
