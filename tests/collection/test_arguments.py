"""Arguments that Python or numpy would quietly take for something else."""

from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import pytest

import cbindex

ROWS = np.eye(2)
MASKED = np.ma.array(ROWS, mask=[[0, 1], [0, 0]])
Colour = Enum("Colour", {"RED": "red"}, type=str)


@pytest.fixture
def collection():
    with cbindex.create(None, 2, auto_index=False) as made:
        made.add(ROWS)
        yield made
        assert np.array_equal(made.get(made.ids()), ROWS)


@pytest.mark.parametrize(
    "ids",
    [
        {0: 5, 1: 5},
        {},
        b"\0\1",
        bytearray([0, 1]),
        memoryview(b"\0\1"),
        True,
        np.array([False, True]),
        [0, True],
        [0.0, 1.0],
        np.ma.array([0, 1], mask=[0, 1]),
        np.arange(2).astype("M8[ns]"),
        list(np.arange(2).astype("m8[ns]")),
        pd.DataFrame({0: [5], 1: [5]}),
        None,
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_what_is_no_list_of_ids_is_refused(collection, ids):
    for call in collection.delete, collection.get, collection.metadata, lambda ids: collection.upsert(ROWS * 2, ids):
        with pytest.raises(cbindex.InputError, match="ids"):
            call(ids)


def test_a_set_of_ids_serves_only_where_order_does_not_matter(collection):
    for call in collection.get, collection.metadata, lambda ids: collection.upsert(ROWS, ids):
        with pytest.raises(cbindex.InputError, match="set"):
            call({0, 1})
    collection.add(ROWS, ids=(n for n in (9, 8)))
    assert collection.get(dict.fromkeys([8, 9]).keys()).tolist() == [[0, 1], [1, 0]]
    assert collection.delete({8, 9}) == 2


def test_a_member_of_an_enum_is_its_value():
    with cbindex.create(None, 2) as collection:
        assert collection.add(ROWS[0], [Colour.RED], {"colour": Colour.RED}).tolist() == ["red"]
        assert collection.ids({"colour": "red"}).tolist() == ["red"]


@pytest.mark.parametrize(
    "rows",
    [
        MASKED,
        list(MASKED),
        [[1, 2], MASKED[0]],
        ROWS + 1j,
        np.array([np.complex64(1j), 1], object),
        np.array(["1", "2"], object),
        np.array([np.timedelta64(1), 1], object),
        pd.DataFrame({"x": [1.0], "y": ["007"]}),
        {0: 1.0, 1: 2.0},
        {1.0, 2.0},
        b"12",
        iter(ROWS),
        [10**400, 1],
        [None, 1],
        [[1, [2]], [1, 2]],
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_what_is_no_vector_is_refused(collection, rows):
    for call in collection.add, collection.search, collection.calibrate, lambda rows: collection.range(rows, 1):
        with pytest.raises(cbindex.InputError, match="row"):
            call(rows)


def test_numbers_of_any_type_are_taken(collection):
    for query in np.ma.array([0, 1]), [Decimal(0), 1], pd.Series([0, 1], dtype="Int64"), [False, True]:
        assert collection.search(query, np.int8(1)).ids.tolist() == [1]


@pytest.mark.parametrize(
    "options",
    [
        {"k": True},
        {"k": np.True_},
        {"k": 1.0},
        {"k": "1"},
        {"k": np.array([1, 2])},
        {"threads": True},
        {"recall": True},
    ],
    ids=str,
)
def test_bad_options_of_a_search(collection, options):
    with pytest.raises(cbindex.InputError, match=next(iter(options))):
        collection.search(ROWS, **options)


def test_a_flag_is_no_radius(collection):
    with pytest.raises(cbindex.InputError, match="radius"):
        collection.range(ROWS, True)


@pytest.mark.parametrize(
    "options",
    [
        {"sparse": "no"},
        {"idf": "false", "sparse": True},
        {"auto_index": "off"},
        {"auto_index": None},
        {"p": True, "metric": "minkowski"},
        {"p": np.complex64(2 + 1j), "metric": "minkowski"},
        {"weights": np.array([1j, 1])},
        {"weights": MASKED[0]},
        {"covariance": ROWS + 0j, "metric": "mahalanobis"},
        {"columns": "xy"},
        {"columns": {"x", "y"}},
        {"columns": ["x"]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_options_of_a_collection_leave_no_folder(options, tmp_path):
    with pytest.raises(cbindex.InputError, match=next(iter(options))):
        cbindex.create(tmp_path / "s.cbi", 2, **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["readonly", "create"])
def test_text_is_no_flag_of_a_store(name, tmp_path):
    with pytest.raises(cbindex.InputError, match=name):
        cbindex.Store(tmp_path / "s.cbi", **{name: "false"})


def test_bits_are_not_taken_for_bytes():
    with cbindex.create(None, 16, "hamming") as collection, pytest.raises(cbindex.InputError, match="2 bits"):
        collection.add([[True, False]])
