"""Queries between single-row writes, beside other stores.

    python -m bench.changing.stream SET.npz [--rows N] [--only NAME...]

`mixed` gives 1%, 10% and 50% of the calls to writes, of which half add a row and half delete one. In `window` the rows
are sorted by cluster, each new one pushes out the oldest, and queries come from the clusters that are there. Peers get
the least beam that reaches the recall which cbindex has at the start. Times are in microseconds.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.changing import stores
from cbindex.learning.kmeans import Codebook, kmeans

CONTENDERS = {
    "cbindex": stores.Cbindex,
    "cbindex-reader": stores.CbindexReader,
    "cbindex-http": stores.CbindexHttp,
    "hnswlib": stores.Hnswlib,
    "usearch": stores.Usearch,
    "zvec": stores.Zvec,
    "qdrant-edge": stores.QdrantEdge,
}
SCORED = 500  # queries of a period whose recall is worked out
CLUSTERS = 64


class Period:
    """A run of calls: ("add", id), ("delete", id) or ("search", query). `live` is changed as they change it."""

    def __init__(self, label, calls, rows, live):
        self.label = label
        self.calls = calls
        searches = [place for place, (verb, _) in enumerate(calls) if verb == "search"]
        self.scored = searches[:: max(len(searches) // SCORED, 1)]
        self.bounds = stores.bounds(np.array([calls[place][1] for place in self.scored]), rows, self._masks(live))

    def _masks(self, live):
        scored = set(self.scored)
        states = []
        for place, (verb, argument) in enumerate(self.calls):
            if verb != "search":
                live[argument] = verb == "add"
            elif place in scored:
                states.append(np.packbits(live))
        return (np.unpackbits(state, count=len(live)).view(bool) for state in states)

    def run(self, store, effort, rows):
        """The recall, and the seconds of each search and of each write."""
        searches = []
        writes = []
        answers = {}
        for place, (verb, argument) in enumerate(self.calls):
            if verb == "search":
                seconds, answers[place] = store.timed_search(argument, effort)
                searches.append(seconds)
                continue
            start = time.perf_counter()
            store.add(argument, rows[argument]) if verb == "add" else store.delete(argument)
            writes.append(time.perf_counter() - start)
        scored = zip(self.scored, self.bounds, strict=True)
        recalls = [stores.recall_of(answers[place], self.calls[place][1], rows, bound) for place, bound in scored]
        return np.mean(recalls), searches, writes


def mixed(rows, queries, count, calls):
    random = np.random.default_rng(0)
    live = np.arange(len(rows)) < count
    fresh = iter(range(count, len(rows)))
    doomed = iter(random.permutation(count).tolist())
    periods = [Period("no writes", [("search", query) for query in queries], rows, live)]
    for share in 0.01, 0.1, 0.5:
        made = []
        for draw in random.random(calls):
            if draw >= share:
                made.append(("search", queries[random.integers(len(queries))]))
            else:
                made.append(("add", next(fresh)) if draw < share / 2 else ("delete", next(doomed)))
        periods.append(Period(f"{share:.0%} writes", made, rows, live))
    return rows, periods


def window(rows, queries, count, _):
    """The window moves by half its length."""
    random = np.random.default_rng(0)
    rows = rows[: count + count // 2]
    codebook = Codebook(kmeans(rows, CLUSTERS))
    labels = codebook.assign(rows)[:, 0]
    rows = rows[np.argsort(labels, kind="stable")]
    labels = np.sort(labels)
    topics = codebook.assign(queries)[:, 0]
    live = np.arange(len(rows)) < count

    def topical(oldest):
        return queries[(topics > labels[oldest]) & (topics < labels[oldest + count - 1])]

    periods = [Period("no writes", [("search", query) for query in topical(0)], rows, live)]
    for quarter, steps in enumerate(np.array_split(np.arange(len(rows) - count), 4), 1):
        made = []
        for oldest in steps.tolist():
            if oldest == steps[0] or oldest % 500 == 0:
                asked = topical(oldest)
            made += ("add", oldest + count), ("delete", oldest), ("search", asked[random.integers(len(asked))])
        periods.append(Period(f"quarter {quarter}", made, rows, live))
    return rows, periods


def spread(seconds):
    return "".join(f"{1e6 * value:10,.0f}" for value in np.percentile(seconds or [np.nan], [50, 99, 100]))


def race(names, rows, periods, count):
    wanted = 0.95
    print(f"  {'':14}recall    median       p99     worst    median       p99     worst (searches, then writes)")
    for name in names:
        with TemporaryDirectory() as folder:
            store = CONTENDERS[name](Path(folder), rows[:count])
            effort = stores.least_effort(store, lambda effort: periods[0].run(store, effort, rows)[0] >= wanted)  # noqa: B023
            first_recall = periods[0].run(store, effort, rows)[0]
            wanted = first_recall if name == "cbindex" else wanted
            print(f"{name}: effort {effort}, durable at each write: {store.durable}")
            for period in periods:
                recall, searches, writes = period.run(store, effort, rows)
                print(f"  {period.label:14}{recall:6.3f}{spread(searches)}{spread(writes)}", flush=True)
            store.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--calls", type=int, default=10_000, help="in each mix")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--streams", nargs="+", choices=["mixed", "window"], default=["mixed", "window"])
    options = parser.parse_args()
    with np.load(options.set) as arrays:
        rows = arrays["data"][: 2 * options.rows]
        queries = arrays["queries"]
    stores.compile_kernels(rows)
    for stream in options.streams:
        print(f"== {stream}, {options.rows:,} rows")
        made = {"mixed": mixed, "window": window}[stream](rows, queries, options.rows, options.calls)
        race(options.only, *made, options.rows)


if __name__ == "__main__":
    main()
