"""Decoding of photos and videos, as a viewer shows them."""

from cbindex.extras import require_photos

require_photos()
