"""Scoring a library's searches against ground truth."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from cbindex.evaluation.ground_truth import GroundTruth
from cbindex.evaluation.scores import Scores, score
from cbindex.library import Library
from cbindex.library.search.pictures import Weights
from cbindex.threads import in_parallel, slices

_QUERIES_AT_ONCE = 64  # more would keep the threads busier, and report progress less often


def evaluate(
    library: Library,
    truth: GroundTruth,
    signatures: Mapping[str, Weights | None],
    *,
    k: int = 10,
    depth: int = 1000,
    threads: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> dict[str, Scores]:
    """Search with every query of `truth`, once for each of the labelled `signatures`; None is the default search.

    A query that is a photo in the library is read from there, so the originals may be offline. Rankings hold `depth`
    hits. `progress` is told how many more queries are done.
    """
    names = {file.id: os.path.realpath(file.path) for file in library.files()}
    stored = {names[file.id]: file.keyframes[0] for file in library.files() if file.kind == "photo"}
    queries = [query for query, relevant in truth.relevant.items() if relevant - {query}]

    def ranking(signature: Weights | None, query: str) -> tuple[str, list[str]]:
        hits = library.search(stored.get(query, Path(query)), max(depth, k), signature=signature, threads=1)
        return query, list(dict.fromkeys(names[hit.file] for hit in hits))

    def rankings(signature: Weights | None) -> Iterator[tuple[str, list[str]]]:
        for run in slices(len(queries), _QUERIES_AT_ONCE):
            yield from in_parallel(lambda query: ranking(signature, query), queries[run], threads)
            if progress:
                progress(run.stop - run.start)

    return {
        label: score(rankings(signature), truth.relevant, len(names), k=k, copies=truth.copies)
        for label, signature in signatures.items()
    }
