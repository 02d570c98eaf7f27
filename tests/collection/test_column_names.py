import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cbindex

ROWS = np.arange(12.0).reshape(4, 3) ** 2
FRAME = pd.DataFrame(ROWS, columns=["red", "green", "blue"])
TURNED = FRAME[["green", "blue", "red"]]  # no mere swap, so that an order differs from its inverse


@pytest.mark.parametrize(
    "table",
    [
        TURNED,
        pa.Table.from_pandas(TURNED),
        TURNED.rename(columns=lambda name: f" {name.title()}"),
        [FRAME.iloc[0], *(TURNED.iloc[row] for row in (1, 2, 3))],
        ROWS,
        pd.DataFrame(ROWS),
    ],
)
@pytest.mark.parametrize("sparse", [False, True])
def test_rows_and_queries_are_matched_by_name(table, sparse, tmp_path):
    with cbindex.create(tmp_path / "s.cbi", 3, sparse=sparse) as collection:
        collection.add(FRAME)
    with cbindex.open(tmp_path / "s.cbi") as collection:
        rows = collection.get(collection.add(table))
        assert np.array_equal(rows.toarray() if sparse else rows, ROWS)
        assert collection.search(table, 2).ids.tolist() == [[0, 4], [1, 5], [2, 6], [3, 7]]
        assert collection.range(TURNED.iloc[2], 0).ids.tolist() == [2, 6]
        assert collection.info()["columns"] == ("red", "green", "blue")


def test_other_names_are_refused():
    with cbindex.create(None, 3, columns=["red", "green", "blue"]) as collection:
        for call in collection.add, collection.search, collection.calibrate:
            with pytest.raises(cbindex.InputError, match=r"missing \['blue'\]; unknown \['alpha'\]"):
                call(FRAME.rename(columns={"blue": "alpha"}))
            with pytest.raises(cbindex.InputError, match="repeated"):
                call(FRAME[["red", "green", "blue", "red"]])
        assert len(collection) == 0


def test_names_come_and_go_with_their_rows():
    with cbindex.Store() as store:
        collection = store.create("colours", 3)
        with pytest.raises(cbindex.InputError):
            collection.add(TURNED, ids=[1, 1, 2, 3])
        with pytest.raises(ZeroDivisionError), store.transaction():
            collection.add(TURNED)
            raise ZeroDivisionError
        assert collection.info()["columns"] is None
        with store.transaction():
            collection.add(FRAME)
            assert np.array_equal(collection.get(collection.add(TURNED)), ROWS)


def test_numbered_columns_are_matched_by_number_until_names_come():
    with cbindex.create(None, 3) as collection:
        for table in pd.DataFrame(ROWS), pd.DataFrame(ROWS)[[1, 2, 0]], FRAME, TURNED:
            assert np.array_equal(collection.get(collection.add(table)), ROWS)


def test_the_columns_of_an_export_go_by_their_numbers_and_name_nothing():
    exported = pd.DataFrame(ROWS).add_prefix("vector")[["vector1", "vector2", "vector0"]]
    with cbindex.create(None, 3) as collection:
        for table in exported, FRAME, exported:
            assert np.array_equal(collection.get(collection.add(table)), ROWS)


def test_names_that_differ_only_in_case_stay_apart():
    with cbindex.create(None, 3, columns=["x", "X", "columns"]) as collection:
        collection.add(pd.DataFrame([[3, 2, 1]], columns=["columns", "X", "x"]))
        assert collection.get(0).tolist() == [1, 2, 3]
