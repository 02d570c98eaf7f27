"""Whether the asked recall holds on real queries, and what its margin costs. This does not depend on load.

python -m bench.vectors.recall SET.npz...
"""

import argparse
from pathlib import Path

import numpy as np

import cbindex

ASKED = (0.8, 0.95, 0.99)
EFFORTS = {"ivf": "mean_probes", "graph": "beam"}


def recall_of(hits, exact):
    return (hits.distances <= exact.distances[:, -1:] * (1 + 1e-9)).mean()


def show(label, collection, queries, k=10, **options):
    """The recall reached for each one asked: in a batch, and one query per call."""
    exact, cells = collection.search(queries, k, **options), []
    for asked in ASKED:
        singles = [collection.search(query, k, recall=asked, **options).distances for query in queries]
        reached = recall_of(collection.search(queries, k, recall=asked, **options), exact)
        alone = (np.array(singles) <= exact.distances[:, -1:] * (1 + 1e-9)).mean()
        cells.append(f"{reached:.3f} {alone:.3f}{' SHORT' * bool(min(reached, alone) < asked - 0.01)}")
    print(f"  {label:24}", " | ".join(cells), flush=True)


def margin(collection, queries, k, index):
    """Rows examined at recall=0.95, over those at the least effort that reaches it."""
    exact, effort = collection.search(queries, k), 1
    while recall_of(hits := collection.search(queries, k, index=index, **{EFFORTS[index]: effort}), exact) < 0.95:
        effort = max(effort + 1, round(effort * 1.1))
    return collection.search(queries, k, index=index, recall=0.95).stats.rows / hits.stats.rows


def measure(rows, queries):
    random = np.random.default_rng(0)
    with cbindex.create(None, rows.shape[1]) as collection:
        collection.add(rows, metadata=[{"draw": draw} for draw in random.integers(1000, size=len(rows)).tolist()])
        collection.optimize()
        for k in (1, 10, 100):
            costs = "/".join(f"{margin(collection, queries, k, index):.1f}" for index in EFFORTS)
            show(f"k={k}, margin {costs}", collection, queries, k)
        for passing in (1, 10, 100, 500):
            show(f"filter {passing / 1000:.1%}", collection, queries[:500], where={"draw": {"<": passing}})
        collection.delete(random.permutation(len(rows))[: 3 * len(rows) // 4])
        collection.wait()
        show("75% deleted", collection, queries)
    with cbindex.create(None, rows.shape[1]) as collection:
        for part in np.array_split(rows, 1000):
            collection.add(part)
        collection.wait()
        show("1,000 adds", collection, queries)
    with cbindex.create(None, rows.shape[1]) as collection:
        collection.add(np.where(random.random((len(rows), 1)) < 0.2, rows[0], rows))
        collection.optimize()
        show("a fifth identical", collection, queries)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    for path in parser.parse_args().sets:
        print(f"{path.stem}: asked {ASKED}; margins are for ivf/graph")
        with np.load(path) as arrays:
            measure(arrays["data"], arrays["queries"])


if __name__ == "__main__":
    main()
