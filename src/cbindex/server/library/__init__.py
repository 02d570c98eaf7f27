"""The routes of a library: `pictures.py` searches it, `files.py` lists it, and `duplicates.py` finds its copies."""

from cbindex.extras import require_photos

require_photos()
