import csv

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cbindex
from cbindex import cli
from cbindex.evaluation import vector_export
from cbindex.evaluation.vector_files import VectorFile
from cbindex.evaluation.vector_files.layout import TableLayout

ROWS = np.random.default_rng(0).normal(size=(12, 3)) * 10.0 ** np.arange(-6, 6)[:, None]
TEXTS = ["007", "12", "=1+1", " a ", "", "Total", "é;\tb", 'say "hi",\nthen', "NA", "true", "/a b.jpg", "-x"]
VALUES = [1, 1.0, "1", None, True, [1, {"a": 2}], 2**70, -0.5, "null", "@x", float("inf"), "\udc80"]
METADATA = [
    {"text": text, "any": value, "x1": row, "x2": row / 7, "flag": row > 3, "id": -row, "=odd name": text}
    | ({"rare": row, "metadata_json": "mine"} if row % 5 == 1 else {})
    for row, (text, value) in enumerate(zip(TEXTS, VALUES, strict=True))
]
FORMATS = [".npz", ".csv", ".parquet"]


@pytest.fixture
def copied(tmp_path, monkeypatch):
    """Exports a collection a few rows at a time, adds the file to a new store, and checks that the two are equal."""
    monkeypatch.setattr("cbindex.evaluation.vector_files.exported._CHUNK_VALUES", 256)

    def copied(original, suffix, *options):
        file, store = str(tmp_path / f"rows{suffix}"), str(tmp_path / "copy.cbi")
        assert cli.main(["export", str(original.path), file]) == cli.main(["add", store, file, *options]) == 0
        copy, ids = cbindex.open(store), original.ids()
        assert copy.ids().tolist() == ids.tolist()
        assert (copy.get(ids) != original.get(ids)).sum() == 0
        typed = [[repr(sorted(record.items())) for record in each.metadata(ids)] for each in (copy, original)]
        assert typed[0] == typed[1]
        assert copy.info() | {"bytes": 0} == original.info() | {"bytes": 0}
        return copy

    return copied


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("ids", [TEXTS, [str(n) for n in range(12)], [2**63 - 1, -(2**63), *range(10)]])
def test_awkward_ids_and_metadata_come_back(copied, suffix, ids):
    original = cbindex.create(dim=3)
    original.add(ROWS, ids, METADATA)
    original.delete(ids[-1])
    copied(original, suffix)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("dim", "metric", "dtype", "rows"),
    [(3, "cosine", "float64", ROWS), (1, "l2", "float32", ROWS[:1, :1]), (16, "hamming", "uint8", [[0, 1], [255, 7]])],
)
def test_the_metric_and_dtype_come_back(copied, suffix, dim, metric, dtype, rows):
    original = cbindex.create(dim=dim, metric=metric, dtype=dtype)
    original.add(rows)
    copied(original, suffix, *(["--metric", metric, "--dtype", dtype] if suffix == ".csv" else []))


@pytest.mark.parametrize("suffix", [".npz", ".parquet"])
def test_sparse_rows_come_back(copied, suffix):
    original = cbindex.create(dim=3, metric="cosine", sparse=True, idf=True)
    original.add(sparse.csr_array(ROWS * (ROWS > 0)), TEXTS, METADATA)
    copied(original, suffix)


@pytest.mark.parametrize(
    "options", [{"metric": "weighted", "weights": [1, 2, 3]}, {"metric": "mahalanobis", "covariance": np.eye(3) + 1}]
)
def test_a_metrics_parameters_come_back(copied, options):
    original = cbindex.create(dim=3, **options)
    original.add(ROWS)
    np.testing.assert_allclose(copied(original, ".npz").search(ROWS[0]).distances, original.search(ROWS[0]).distances)


def test_no_text_becomes_a_formula_and_no_file_is_lost(tmp_path):
    original, file = cbindex.create(dim=3), tmp_path / "rows.csv"
    original.add(abs(ROWS), TEXTS, [{"=name": text, "text": text} for text in TEXTS])
    command = ["export", str(original.path), str(file)]
    assert [cli.main(command), cli.main(command), cli.main([*command, "--force"])] == [0, 1, 0]
    with file.open(encoding="utf-8", newline="") as lines:
        assert not {cell[0] for row in csv.reader(lines) for cell in row} & set("=+-@\t\r")
    saved, unfit = file.read_bytes(), cbindex.create(dim=3, sparse=True)
    unfit.add(ROWS)
    with pytest.raises(cbindex.InputError, match="sparse rows do not fit"):
        vector_export.export(unfit, file)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], saved)


def test_parquet_as_pandas_saves_it(tmp_path):
    path, days = tmp_path / "a.PARQUET", pd.date_range("2020-01-01", periods=12)
    pd.DataFrame({"embedding": list(ROWS), "day": days, "size": [np.nan, *range(11)]}, index=TEXTS).to_parquet(path)
    first, *rest = VectorFile(path).chunks(values=15)
    np.testing.assert_array_equal(np.vstack([first.rows, *(each.rows for each in rest)]), ROWS)
    assert (first.ids, first.metadata[0]) == (TEXTS[:5], {"day": "2020-01-01"})

    pd.DataFrame(ROWS, columns=["a", "b", "c"]).assign(label=1).to_parquet(path, row_group_size=5)
    np.testing.assert_array_equal(VectorFile(path).read().rows, ROWS)
    assert VectorFile(path, TableLayout("label", ["b"])).read().rows.shape == (12, 2)

    pd.DataFrame({"v": [[1.0, 2], [1.0], [1.0, 2, 3]]}).to_parquet(path)
    with pytest.raises(cbindex.InputError, match="row 1 has 1 values and row 0 has 2"):
        VectorFile(path).read()
    path.write_bytes(b"id,v0\n")
    with pytest.raises(cbindex.InputError, match="cannot read"):
        VectorFile(path)


def test_any_float32_comes_back_from_csv_in_few_digits(copied, tmp_path):
    rows = np.random.default_rng(0).integers(2**32, size=(500, 4), dtype=np.uint32).view(np.float32)
    original = cbindex.create(dim=4, auto_index=False)
    original.add([[0.1, -0.0, 1234.5678, 3e-7], *rows[(abs(rows) < 1e18).all(axis=1)]])
    copied(original, ".csv")
    assert (tmp_path / "rows.csv").read_text().splitlines()[1] == "0,0.1,-0.0,1234.5677,3e-07"


@pytest.mark.parametrize(
    ("options", "note"),
    [({"weights": [1, 2, 3]}, "not keep the metric's weights"), ({"metric": "minkowski", "p": 3}, "--p 3")],
)
def test_a_csv_export_says_what_it_loses(tmp_path, capsys, options, note):
    original = cbindex.create(dim=3, **options)
    original.add(ROWS)
    assert cli.main(["export", str(original.path), str(tmp_path / "rows.csv")]) == 0
    assert note in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".npz", ".parquet"])
@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"metric": "hamming"}], ids=str)
def test_the_names_of_columns_come_back_and_are_matched(copied, tmp_path, suffix, options):
    frame = pd.DataFrame(np.tri(8, dtype=bool), columns=list("abcdefgh"))
    original = cbindex.create(dim=8, **options)
    original.add(frame)
    copied(original, suffix)
    other = cbindex.create(tmp_path / "other.cbi", 8, columns=list("defghabc"), **options)
    assert cli.main(["add", str(other.path), str(tmp_path / f"rows{suffix}")]) == 0
    assert other.search(frame, 1).ids.ravel().tolist() == list(range(8))
