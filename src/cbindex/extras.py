"""Optional dependencies, imported when a feature first needs them."""

import importlib
from types import ModuleType

from cbindex.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of cbindex brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'this needs {module}: install the {extra} extra, with pip install ".[{extra}]" in a clone of cbindex'
        ) from error
