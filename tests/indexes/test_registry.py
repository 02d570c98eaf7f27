import pytest
from oracle import DIM, clustered
from pivots import Pivots

import cbindex
from cbindex.indexes import registry
from cbindex.indexes.structure import Structure


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_a_registered_structure_is_listed_and_skips_rows():
    registry.register(Pivots)
    assert registry.names()[-1] == "pivots"
    with cbindex.create(None, DIM, auto_index=False) as collection:
        collection.add(clustered(2000))
        collection.create_index("pivots", count=12)
        assert collection.search(clustered(1, seed=1), index="pivots").stats.refined < 400


def test_an_entry_point_names_a_structure(tmp_path, monkeypatch):
    (package := tmp_path / "mine-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[cbindex.structures]\npivots = pivots:Pivots\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_plugins", registry._plugins.__wrapped__)
    assert registry.structure_named("pivots") is Pivots


def test_register_refuses_what_is_no_new_structure():
    class Taken(Pivots):
        name = "flat"

    for wrong in (Pivots(), Structure, "pivots"):
        with pytest.raises(cbindex.InputError, match="subclass of Structure that has a name"):
            registry.register(wrong)
    with pytest.raises(cbindex.InputError, match="built-in"):
        registry.register(Taken)
