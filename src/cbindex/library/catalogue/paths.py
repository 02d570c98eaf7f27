"""How the paths in a catalogue relate to what is on disk now."""

import os
from pathlib import Path

from cbindex.library.catalogue.files import File


def absolute(path: str | os.PathLike[str]) -> Path:
    """The one spelling under which a path is catalogued. A link to a file keeps its own name."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def is_gone(file: File) -> bool:
    """Whether a file was deleted or moved away, as opposed to being on a drive that is not there."""
    try:
        if file.path.exists():
            return False
        folder = next(parent for parent in file.path.parents if parent.exists())
        return folder.stat().st_dev == file.stamp.device
    except OSError:
        return False
