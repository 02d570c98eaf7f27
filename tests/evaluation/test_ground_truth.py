import pytest

from cbindex.errors import InputError
from cbindex.evaluation.ground_truth import from_csv, from_folders, from_groups_of


def table(folder, text):
    (folder / "truth.csv").write_text(text)
    return from_csv(folder / "truth.csv")


def test_files_marked_as_having_no_group_are_no_group(tmp_path):
    truth = table(tmp_path, "path,group,copies\na,1,NA\nb,1,NA\nc,n/a,\nd,n/a,\n")
    pair = {str(tmp_path / "a"), str(tmp_path / "b")}
    assert (truth.relevant, truth.copies) == (dict.fromkeys(pair, pair), {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,group\n", "gives no file a group"),
        ("path,group\na,1\nTotal:,1\n", "line 3: .* totals"),
        ("path,group\na,#REF!\n", "line 2: '#REF!' is no label"),
        ("path,group\na,car\0\n", "line 2: .* is no label"),
        ("query,relevant\na\0,b\n", "line 2: .* is no file name"),
    ],
)
def test_a_faulty_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table(tmp_path, text)


def test_ground_truth_from_folders_and_numbers(tmp_path):
    a3, a4, b7 = (str(tmp_path / name) for name in ("a/2020-3.jpg", "a/2020-4.jpg", "b/2020-7.jpg"))
    assert from_folders([a3, a4, b7]).relevant == {a3: {a3, a4}, a4: {a3, a4}, b7: {b7}}
    assert from_groups_of([a3, a4, b7]).relevant == {a3: {a3}, a4: {a4, b7}, b7: {a4, b7}}
    with pytest.raises(InputError, match=r"cat\.jpg has none"):
        from_groups_of(["cat.jpg"])


@pytest.mark.parametrize(
    "text",
    [
        "path,group,copies\nx/a b.jpg,cat,1\nc.jpg,cat,\n",
        '\ufeffOur labels;;\r\n\r\nLabel; File Name;Copies\r\nCat;"x\\a b.jpg";1\r\n;;\r\ncat ;c.jpg\r\n',
        "query\trelevant\tcopies\nc.jpg\tx/a b.jpg\t1\nc.jpg\tc.jpg\n",
    ],
)
def test_ground_truth_from_csv(tmp_path, text):
    (tmp_path / "truth.csv").write_text(text, encoding="utf-8")
    truth = from_csv(tmp_path / "truth.csv")
    first, second = str(tmp_path / "x/a b.jpg"), str(tmp_path / "c.jpg")
    assert (truth.relevant[second], truth.copies) == ({first, second}, {first: "1"})


@pytest.mark.parametrize(("text", "cause"), [("a.jpg,cat\n", "needs a header"), ("query,relevant\na.jpg\n", "line 2")])
def test_unusable_csv_names_the_cause(tmp_path, text, cause):
    (tmp_path / "truth.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        from_csv(tmp_path / "truth.csv")


def test_a_file_may_be_in_two_groups_and_a_query_counts_one_way(tmp_path):
    a, b, c = (str(tmp_path / name) for name in "abc")
    assert table(tmp_path, "path,group\na,1\nb,1\nb,2\nc,2\n").relevant == {a: {a, b}, b: {a, b, c}, c: {b, c}}
    assert table(tmp_path, "query,relevant\na,b\na,c\n").relevant == {a: {b, c}}
