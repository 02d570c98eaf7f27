import importlib
import sys

import pytest

from cbindex.errors import MissingExtraError


def test_importing_the_server_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    monkeypatch.delitem(sys.modules, "cbindex.server", raising=False)
    with pytest.raises(MissingExtraError, match="server extra"):
        importlib.import_module("cbindex.server")
