import pytest

from cbindex.errors import InputError
from cbindex.evaluation.ground_truth import from_csv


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
