"""The kinds of picture file, told by their content.

Each module has a `pages(file, resources)` that lists a file's `page.Page`s, and leaves in `resources` what must be
closed after them. A new format is such a module, and a line in `pages` below.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO

from cbindex.media.formats import avif, film, heif, jpeg, pdf, pillow, raw, tiff
from cbindex.media.formats.page import Page

_HEAD_BYTES = 32


def pages(file: IO[bytes], resources: ExitStack) -> Sequence[Page]:
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    for module in (jpeg, raw, tiff, avif, heif, pdf, film):  # some RAW files start as TIFF does, and AVIF as HEIF
        if module.SIGNATURE.match(head):
            found: Sequence[Page] = module.pages(file, resources)
            return found
    return pillow.pages(file, resources)
