"""Every error that cbindex raises on purpose."""


class CbindexError(Exception):
    """The base of all cbindex errors."""


class InputError(CbindexError, ValueError):
    """An argument or an input file is not usable. Nothing was written."""


class MissingIdError(InputError, KeyError):
    """No live row has this id."""

    __str__ = InputError.__str__  # KeyError would put the message in quotes


class MediaError(InputError):
    """A file cannot be read as a picture or a video."""


class StoreError(CbindexError):
    """A store cannot be opened, read or written."""


class DamagedStoreError(StoreError):
    """Stored bytes are not the ones that were written."""


class MissingExtraError(CbindexError, ImportError):
    """A feature needs an optional dependency that is not installed."""
