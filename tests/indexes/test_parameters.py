import numpy as np
import pytest

from cbindex import InputError
from cbindex.indexes.parameters import Parameters, parameter


class Settings(Parameters):
    size: int | None = parameter(None, "", least=2, most=8)
    share: float = parameter(0.5, "", least=0)
    order: str = parameter("up", "", choices=("up", "down"))


def test_takes_the_ends_of_a_range_and_numpy_numbers():
    assert Settings.from_options({"size": np.int8(2), "share": 0}, "it") == Settings(2, 0.0, "up")
    assert Settings.from_options({"size": 8}, "it").size == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1}, "at least 2"),
        ({"size": 9}, "at most 8"),
        ({"size": 2.5}, "type int"),
        ({"size": True}, "type int"),
        ({"share": None}, "type float"),
        ({"share": np.nan}, "at least 0"),
        ({"order": "left"}, "one of up, down"),
        ({"sise": 2}, "no parameter 'sise'; it takes size, share, order"),
    ],
)
def test_names_what_is_wrong(options, message):
    with pytest.raises(InputError, match=message):
        Settings.from_options(options, "it")
