"""Optional dependencies, imported when a feature first needs them."""

import importlib
from importlib.util import find_spec
from types import ModuleType

from cbindex.errors import MissingExtraError

_PHOTO_MODULES = ("cv2", "PIL")


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of cbindex brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f'install the {extra} extra, with pip install ".[{extra}]" in a clone of cbindex'
        raise MissingExtraError(f"this needs {module}: {remedy} ({error})") from error


def require_photos() -> None:
    """A package whose modules import OpenCV or Pillow calls this in its `__init__.py`."""
    for module in _PHOTO_MODULES:
        require(module, "photos")


def has_photos() -> bool:
    """Whether OpenCV and Pillow are installed. It imports neither."""
    return all(map(find_spec, _PHOTO_MODULES))
