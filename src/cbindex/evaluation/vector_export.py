"""Writing a collection's ids, rows and metadata to a file that `VectorFile` reads back to the same."""

from pathlib import Path
from tempfile import TemporaryDirectory

from cbindex.collection.collection import Collection
from cbindex.errors import InputError
from cbindex.evaluation.vector_files import FORMATS
from cbindex.evaluation.vector_files.exported import ExportedRows


def export(collection: Collection, path: str | Path) -> int:
    """Write one commit's rows as .npz, .csv or .parquet, and return their number. A failure leaves `path` as it was."""
    path = Path(path)
    writers = {suffix: each.write for suffix, each in FORMATS.items() if each.write}
    if (write := writers.get(path.suffix.lower())) is None:
        raise InputError(f"cannot export to {path}: its name should end in {', '.join(writers)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot export to {path}: there is no folder {path.parent}")
    with collection.reading() as view, TemporaryDirectory(prefix=".cbindex-", dir=path.parent) as folder:
        if not len(view) or view.schema.payload:
            raise InputError(f"nothing to export: {'the rows have payloads' if len(view) else 'there are no rows'}")
        draft = Path(folder, path.name)
        try:
            write(ExportedRows(view), draft)
        except UnicodeEncodeError as error:
            raise InputError(f"the id {error.object!r} is not valid Unicode: export to .npz or .csv") from error
        draft.replace(path)
        return len(view)
