"""`add`, `search` and `info` for a collection of vectors."""

import argparse
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cbindex
from cbindex.cli.arguments import UsageError, setting
from cbindex.cli.output import Output
from cbindex.errors import InputError

if TYPE_CHECKING:
    from cbindex.evaluation.vector_files import VectorFile
    from cbindex.evaluation.vector_files.contents import Vectors

NAME = "a collection of vectors"
_HITS_TOGETHER = 1 << 20  # larger batches of queries are faster, and hold more hits in memory
_DATE_ORDERS = ("day-first", "month-first", "text")
_SHOWN_COLUMNS = 12
_RANGE_HITS = 500  # that a query is taken to have, in sizing a batch


def add_options(verb: str, group: argparse._ArgumentGroup) -> None:
    add_collection_option(group)
    if verb == "add":
        add_metric_options(group)
        group.add_argument("--dtype", choices=("float32", "float64", "uint8"), help="how a new store keeps its rows")
        group.add_argument("--dates", choices=_DATE_ORDERS, help="how to read a date such as 01/02/2024 in a CSV")
        group.add_argument("--upsert", action="store_true", help="replace the rows whose ids exist")
        group.add_argument("--optimize", action="store_true", help="then finish all indexing, for the fastest searches")
    if verb == "search":
        group.add_argument("--where", type=_filter, metavar="JSON", help='a filter, as in \'{"year": {">=": 2020}}\'')
        group.add_argument(
            "--set", type=setting, action="append", metavar="NAME=VALUE", help="a search parameter of the --index"
        )
    if verb != "info":
        add_layout_options(group)


def add_collection_option(group: argparse._ActionsContainer) -> None:
    group.add_argument("--collection", metavar="NAME", help="which one, if the store holds several")


def add_metric_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--metric", type=str.lower, help="l2, cosine, dot, l1... (default: the data's own, or l2)")
    group.add_argument("--p", type=float, help="the order of the minkowski metric")


def add_layout_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--id-column", metavar="NAME", help="a table's column of ids")
    group.add_argument("--metadata-columns", nargs="*", metavar="NAME", help="a table's columns outside the vector")
    group.add_argument("--decimal", choices=".,", metavar="MARK", help="a CSV's decimal mark: . or ,")


def vector_file(path: Path, args: argparse.Namespace) -> "VectorFile":
    from cbindex.evaluation.vector_files import VectorFile
    from cbindex.evaluation.vector_files.layout import TableLayout

    dates = getattr(args, "dates", "text")  # only `add` uses the metadata
    return VectorFile(path, TableLayout(args.id_column, args.metadata_columns, args.decimal, dates))


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set, so that the others keep the defaults of the function they go to."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def claims(store: Path, inputs: Sequence[Path]) -> bool:
    from cbindex.evaluation.vector_files import is_vector_file

    if store.is_dir() and any(store.iterdir()):
        with cbindex.Store(store, readonly=True) as opened:
            if opened.names or opened.blobs:
                return "vectors" in opened or not opened.blobs
    return any(map(is_vector_file, inputs)) and not any(_is_media(path) for path in inputs if not is_vector_file(path))


def _is_media(path: Path) -> bool:
    from cbindex.library.ingest.readers import READERS

    return path.is_dir() or (path.is_file() and any(reader.accepts(path) for reader in READERS))


def add(args: argparse.Namespace, out: Output) -> None:
    """All files go in together, or nothing does."""
    files = [vector_file(path, args) for path in args.inputs]
    existed = args.store.exists()
    with cbindex.Store(args.store) as store:
        name = args.collection or (store.names[0] if len(store.names) == 1 else "vectors")
        try:
            with store.transaction():
                counts = [_add_file(store, name, file, args) for file in files]
        except BaseException:
            if not existed and not store.names:
                shutil.rmtree(args.store)
            raise
        if args.optimize:
            store[name].optimize()
    done = zip(args.inputs, counts, strict=True)
    out.records({"path": path, "status": "added", "reason": None, "rows": count} for path, count in done)


def search(args: argparse.Namespace, out: Output) -> None:
    with cbindex.open(args.store, readonly=True, name=args.collection) as collection:
        lines = []
        for path in args.inputs:
            for place, (query, hits) in enumerate(_answers(collection, vector_file(path, args), args)):
                label = {"query": place if query is None else query} | ({"file": path} if args.inputs[1:] else {})
                out.record(label | {"hits": hits})
                if not out.as_json:
                    lines += [label | hit for hit in hits] or [label]
        out.table(lines)


def info(args: argparse.Namespace, out: Output) -> None:
    with cbindex.Store(args.store, readonly=True) as store:
        for name in [args.collection] if args.collection else store.names:
            facts = store[name].info()
            if not out.as_json:
                facts = {key: value for key, value in facts.items() if value or key == "rows"}
                facts |= {"columns": _abridged(facts["columns"])} if "columns" in facts else {}
                facts |= {"indexes": list(store[name].indexes) or "none by name"}
            out.fields({"path": args.store} | facts)


def _abridged(names: Sequence[str]) -> list[str]:
    return list(names) if len(names) <= _SHOWN_COLUMNS else [*names[: _SHOWN_COLUMNS - 2], "...", names[-1]]


def _add_file(store: "cbindex.Store", name: str, file: "VectorFile", args: argparse.Namespace) -> int:
    count = 0
    for chunk in file.chunks():
        collection = store[name] if name in store else _create(store, name, file, chunk, args)
        for option, value in given(args, "metric", "p", "dtype").items():
            if value != (held := collection.info()[option]):
                raise InputError(f"{args.store} has the {option} {held}, which cannot be changed to {value}")
        if args.upsert and chunk.ids is None:
            raise InputError(f"--upsert needs ids, and {file.path} has none")
        write = collection.upsert if args.upsert else collection.add
        try:
            count += len(write(chunk.named_rows, chunk.ids, chunk.metadata))
        except InputError as error:
            raise _naming_file(error, file, count) from error
    return count


def _create(
    store: "cbindex.Store", name: str, file: "VectorFile", chunk: "Vectors", args: argparse.Namespace
) -> "cbindex.Collection":
    from cbindex.evaluation.vector_files import dim_of

    metric = args.metric or file.metric or "l2"
    exported = file.options if metric == file.metric else {"dtype": file.options.get("dtype")}
    options = exported | {"dim": dim_of(chunk.rows, metric), "metric": metric, "sparse": hasattr(chunk.rows, "nnz")}
    return store.create(name, **options | given(args, "p", "dtype"))


def _answers(
    collection: "cbindex.Collection", file: "VectorFile", args: argparse.Namespace
) -> Iterator[tuple[Any, list[dict[str, Any]]]]:
    """Each query's id, if it has one, and its hits."""
    options = dict(args.set or ())
    count = 0
    if taken := options.keys() & {"self", "queries", "k", "radius", "index", "recall", "where", "threads"}:
        raise UsageError(f"--set is for the parameters that `cbindex structures NAME` lists, not for {min(taken)}")
    options |= given(args, "index", "recall", "where", "threads")
    for chunk in file.chunks(queries=True, values=_HITS_TOGETHER * collection.dim // max(args.k or 0, _RANGE_HITS)):
        try:
            if args.radius is None:
                found = collection.search(chunk.named_rows, **given(args, "k"), **options)
            else:
                found = collection.range(chunk.named_rows, args.radius, **options)
        except InputError as error:
            raise _naming_file(error, file, count) from error
        ids = list(set(found.ids.ravel().tolist()))
        records = dict(zip(ids, collection.metadata(ids), strict=True))
        for place, hits in enumerate(found):
            pairs = zip(hits.ids[: args.k].tolist(), hits.distances.tolist(), strict=False)
            yield chunk.ids and chunk.ids[place], [_hit(id, distance, records[id]) for id, distance in pairs]
        count += len(found)


def _hit(id: Any, distance: float, metadata: dict[str, Any]) -> dict[str, Any]:
    return {"id": id, "distance": distance} | ({"metadata": metadata} if metadata else {})


def _naming_file(error: InputError, file: "VectorFile", first: int) -> InputError:
    """The engine counts rows within a chunk."""
    return InputError(f"{file.path}{f', counting from row {first}' if first else ''}: {error}")


def _filter(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from None
