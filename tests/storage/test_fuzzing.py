"""Any filter, any manifest and any damaged record give the right answer or one of our own errors."""

import json
import lzma
import os
from contextlib import suppress
from pathlib import Path

import lmdb
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cbindex
from cbindex.collection.segments.manifest import Manifest

LONG = int(os.environ.get("CBINDEX_STRESS", "1"))  # bench.reliability.stress multiplies the runs
SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
WORDS = st.sampled_from(["$or", "$and", "$not", "in", "not in", "<", "==", "a", "b", "schema", "segments", "built"])
ODDITIES = st.sampled_from([b"x", 1j, np.array(3), np.eye(2), np.float32(1), range(10**30), {1}, object(), "\ud800"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | WORDS


def nests(leaves):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=8
    )


@pytest.fixture(scope="module")
def collection():
    fields = [None, True, 1, 1.0, -np.inf, 10**30, "a", ["a", 1, [None]], {"a": 1}]
    with cbindex.create(None, 1) as collection:
        collection.add(np.ones((len(fields) + 1, 1)), metadata=[{}, *({"a": each} for each in fields)])
        yield collection


@settings(SEEDED, max_examples=300 * LONG)
@given(st.dictionaries(WORDS, nests(SCALARS | ODDITIES), max_size=2) | nests(SCALARS))
def test_any_filter_is_refused_or_splits_the_rows_with_its_negation(collection, where):
    try:
        failing = collection.ids({"$not": where})
    except cbindex.InputError:
        return
    assert sorted([*collection.ids(where), *failing]) == list(range(10))


@settings(SEEDED, max_examples=100 * LONG)
@given(nests(SCALARS).map(lambda value: json.dumps(value).encode()) | st.binary())
def test_junk_is_no_manifest(junk):
    with pytest.raises(cbindex.DamagedStoreError):
        Manifest.decode(np.frombuffer(junk, np.uint8))


@settings(SEEDED, max_examples=100 * LONG)
@given(st.data(), nests(SCALARS))
def test_a_manifest_with_one_entry_replaced_is_read_or_refused(collection, data, value):
    fields = inner = json.loads(collection._manifest.encode().tobytes())
    while True:
        key = data.draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner))))
        if not (isinstance(inner[key], dict | list) and inner[key] and data.draw(st.booleans())):
            break
        inner = inner[key]
    inner[key] = value
    with suppress(cbindex.DamagedStoreError):
        assert isinstance(Manifest.decode(np.frombuffer(json.dumps(fields).encode(), np.uint8)), Manifest)


def test_any_damaged_value_of_a_library_is_found_and_changes_no_answer(tmp_path):
    sound, random = (
        lzma.decompress((Path(__file__).parent / "formats/library-1.xz").read_bytes()),
        np.random.default_rng(0),
    )

    def answers():
        with cbindex.Library(tmp_path, readonly=True) as library:
            return list(library.files()), [library.search(number) for number in range(library.keyframe_count)]

    (tmp_path / "data.mdb").write_bytes(sound)
    expected = answers()
    with lmdb.open(str(tmp_path)) as raw, raw.begin() as transaction:
        stored = dict(transaction.cursor())
    for key, value in list(stored.items()) * min(LONG, 10):
        damaged, place = bytearray(value), random.integers(len(value))
        damaged[place] ^= 1 << random.integers(8)
        (tmp_path / "data.mdb").write_bytes(sound)
        with lmdb.open(str(tmp_path), sync=False) as raw, raw.begin(write=True) as transaction:
            transaction.put(key, damaged if random.integers(4) else value[:place])
        with suppress(cbindex.DamagedStoreError):
            assert answers() == expected
        with suppress(cbindex.DamagedStoreError), cbindex.Store(tmp_path, readonly=True) as store:
            assert store.check(), key
