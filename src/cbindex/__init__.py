"""A similarity index engine for image and video signatures."""

from cbindex.errors import CbindexError

__all__ = ["CbindexError"]
