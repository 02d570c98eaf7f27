import numpy as np

from cbindex.kernels.structs import Struct, stored_as


class Inner(Struct):
    values: np.ndarray = stored_as("numbers")
    scale: float


class Outer(Struct):
    inner: Inner = stored_as("part")
    count: int


def test_a_struct_is_stored_under_its_keys_and_comes_back():
    stored = dict(Outer(Inner(np.arange(3), 0.5), 7).flatten())
    assert list(stored) == ["part.numbers", "part.scale", "count"]
    again = Outer.assemble(stored.__getitem__)
    assert (again.inner.values.tolist(), again.inner.scale, again.count) == ([0, 1, 2], 0.5, 7)
