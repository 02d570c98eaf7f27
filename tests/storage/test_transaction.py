"""A transaction against a dict, and what many writes in one cost."""

import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cbindex
from cbindex.storage import transaction, values
from cbindex.storage.folder import Folder

KEYS = st.sampled_from([prefix + bytes([letter]) for prefix in (b"k/", b"l/") for letter in b"abcd"])
WRITES = st.one_of(
    st.tuples(st.just("put"), KEYS, st.integers(0, 99)),
    st.tuples(st.just("delete"), KEYS, KEYS),
    st.tuples(st.just("bundle"), st.integers(1, 400)),
    st.tuples(st.just("drop"), st.integers(0, 9)),
)
BLOCKS = st.recursive(WRITES, lambda inner: st.tuples(st.sampled_from(["keep", "undo"]), st.lists(inner, max_size=6)))


class UndoError(Exception):
    pass


def listed(keys, read):
    return [(key, read(key).item()) for key in keys]


def perform(folder, step, records, bundles):
    """Returns what the store should hold afterwards."""
    kind, *arguments = step
    with suppress(UndoError), folder.writing() as pending:
        after = dict(records), dict(bundles)
        if kind == "put":
            pending.put(arguments[0], np.array(arguments[1]))
            after[0][arguments[0]] = arguments[1]
        elif kind == "delete":
            pending.delete_range(*arguments)
            after = {key: value for key, value in records.items() if not arguments[0] <= key < arguments[1]}, bundles
        elif kind == "bundle":
            after[1][pending.write_bundle([("x", np.arange(arguments[0]))])] = arguments[0]
        elif kind == "drop" and bundles:
            after[1].pop(dropped := list(bundles)[arguments[0] % len(bundles)])
            pending.drop_bundles([dropped])
        elif kind != "drop":
            for inner in arguments[0]:
                after = perform(folder, inner, *after)
        assert listed(pending.keys(b"l/"), pending.read) == sorted(item for item in after[0].items() if item[0] > b"l/")
        assert pending.keys(b"k/") == sorted(key for key in after[0] if key < b"l/")
        for bundle, size in after[1].items():
            assert np.array_equal(pending.read(values.array_key(bundle, "x")), np.arange(size))
        if kind == "undo":
            raise UndoError
        return after
    return records, bundles


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(BLOCKS, max_size=6))
def test_nested_blocks_keep_or_undo_exactly_their_own_writes(steps):
    folder, records, bundles = Folder(None, readonly=False, create=True), {}, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transaction, "_STAGE_SIZE", 2000)
        for step in steps:
            records, bundles = perform(folder, step, records, bundles)
    keys = [prefix + name.encode() for prefix in (b"k/", b"l/") for name in folder.names(prefix)]
    assert listed(keys, folder.read) == sorted(records.items())
    assert folder.names(values.ARRAYS) == sorted(f"{bundle}/x" for bundle in bundles)
    assert folder.names(values.STAGED) == []


def test_bundles_that_replace_each_other_in_one_transaction_never_reach_the_file():
    with cbindex.Store() as store:
        with store.transaction(), store.transaction():
            previous = []
            for rows in range(1, 600):
                with store._folder.writing() as pending:
                    pending.drop_bundles(previous)
                    previous = [pending.write_bundle([("x", np.ones((rows, 128)))])]
        assert (store.path / "data.mdb").stat().st_size < 1.2 * 600 * 128 * 8


def test_blob_writes_in_one_transaction_take_steps_in_proportion():
    def calls(blobs):
        counted = []
        with cbindex.Store() as store, store.transaction():
            sys.setprofile(lambda *_: counted.append(None))
            for number in range(blobs):
                store.blobs[f"{number % 7}/{number}/a"] = b"x"
                assert len(store.blobs.named(f"{number % 7}/{number}/")) == 1
            sys.setprofile(None)
        return len(counted)

    assert calls(800) < 8.5 * calls(100)
