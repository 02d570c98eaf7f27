"""A similarity index engine for image and video signatures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cbindex.errors import (
    CbindexError,
    DamagedStoreError,
    InputError,
    MediaError,
    MissingExtraError,
    MissingIdError,
    StoreError,
)
from cbindex.extras import has_photos

if TYPE_CHECKING:
    from cbindex.collection.collection import Collection
    from cbindex.collection.hits import Hits
    from cbindex.collection.store import Store, create, open
    from cbindex.kernels.sparse import SparseRows
    from cbindex.library import Library

__version__ = "0.2.0"
__all__ = [
    "CbindexError",
    "Collection",
    "DamagedStoreError",
    "Hits",
    "InputError",
    "Library",
    "MediaError",
    "MissingExtraError",
    "MissingIdError",
    "SparseRows",
    "Store",
    "StoreError",
    "create",
    "open",
]
if not has_photos():  # or `import *` and `help` would fail
    __all__.remove("Library")

# Imported at first use, so that `import cbindex` and `cbindex --help` load no numba.
_HOMES = {
    "Collection": "collection.collection",
    "Hits": "collection.hits",
    "Library": "library",
    "SparseRows": "kernels.sparse",
    "Store": "collection.store",
    "create": "collection.store",
    "open": "collection.store",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cbindex' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"cbindex.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
