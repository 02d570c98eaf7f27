"""The exact answers to a problem, and the recall of a contender's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.evaluation.comparison.problem import Problem, Workload
from cbindex.evaluation.comparison.structures import filled_collection, where
from cbindex.threads import slices

_TOLERANCE = 1e-6  # relative: a row this close to the last true hit ties with it
_BLOCK_DISTANCES = 1 << 25  # in one matrix product: more is quicker, and takes more memory
_MOST_HITS = 200_000_000


class Answers(NamedTuple):
    """Query q accepts the rows ids[starts[q]:starts[q + 1]], ties included, and should be given wanted[q] of them."""

    ids: Array
    starts: Array
    wanted: Array

    def recall(self, found: Sequence[Array]) -> float:
        """The share of true hits that were found for the first queries.

        A row counts once and a negative id not at all. Returning more rows than are wanted counts against it.
        """
        right = total = 0
        for query, ids in enumerate(found):
            distinct = {each for each in ids.tolist() if each >= 0}
            right += len(distinct.intersection(self.ids[self.starts[query] : self.starts[query + 1]].tolist()))
            total += max(int(self.wanted[query]), len(distinct))
        return right / total if total else 1.0


def exact_answers(problem: Problem, workload: Workload, cache: Path) -> Answers:
    """Compute them, or read them from the folder `cache`."""
    question = f"k{workload.k}" if workload.radius is None else f"r{workload.radius!r}"
    path = cache / f"answers-{question}-{workload.share!r}.npz"
    if not path.exists():
        by_products = problem.metric in ("l2", "cosine", "dot") and not (problem.sparse or problem.metric_options)
        accepted = []
        wanted = []
        hits = 0
        for ids, count in (_by_products if by_products else _by_scan)(problem, workload):
            accepted.append(ids.astype(np.int32))
            wanted.append(count)
            hits += len(ids)
            if hits > _MOST_HITS:
                raise InputError(f"the queries have over {_MOST_HITS:,} hits: use a smaller radius or fewer queries")
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, ids=np.concatenate(accepted), starts=np.cumsum([0, *map(len, accepted)]), wanted=wanted)
        partial.replace(path)
    with np.load(path) as arrays:
        return Answers(**arrays)


def _by_products(problem: Problem, workload: Workload) -> Iterator[tuple[Array, int]]:
    """Brute force in float64, sharing no code with any contender."""
    passing = np.flatnonzero(problem.draws < workload.share)
    rows = problem.rows[passing].astype(np.float64)
    queries = problem.queries.astype(np.float64)
    if problem.metric == "l2":
        centre = np.median(rows[:: max(1, len(rows) // 1000)], axis=0)  # or the squares would cancel badly
        rows -= centre
        queries -= centre
    elif problem.metric == "cosine":
        for table in rows, queries:
            table /= np.maximum(np.sqrt(np.vecdot(table, table)), 1e-300)[:, None]
    squares = np.vecdot(rows, rows)
    k = min(workload.k, len(rows))

    for run in slices(len(queries), max(1, _BLOCK_DISTANCES // len(rows))):
        for query, distances in zip(queries[run], -queries[run] @ rows.T, strict=True):
            radius = workload.radius
            rounding = 1e-13 * (query @ query)
            if problem.metric == "l2":  # in half squares
                distances += (squares + query @ query) / 2
                radius = radius and radius * abs(radius) / 2
            elif problem.metric == "cosine":
                distances += 1
            last = np.partition(distances, k - 1)[k - 1] if radius is None else radius
            slack = abs(last) * _TOLERANCE + rounding
            wanted = k if radius is None else int((distances <= last + rounding).sum())
            yield passing[distances <= last + slack], wanted


def _by_scan(problem: Problem, workload: Workload) -> Iterator[tuple[Array, int]]:
    """cbindex's exact search, for the metrics and rows that no matrix product serves."""
    with filled_collection(problem, None) as collection:
        for place in range(problem.queries.shape[0]):
            query = problem.queries[place : place + 1]
            last = workload.radius
            if last is None:
                nearest = collection.search(query, workload.k, where=where(workload))[0].distances
                last = float(nearest[-1])
            hits = collection.range(query, last + abs(last) * _TOLERANCE, where=where(workload))[0]
            yield hits.ids, len(nearest) if workload.radius is None else int((hits.distances <= last).sum())
