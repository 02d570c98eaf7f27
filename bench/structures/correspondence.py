"""Time the fit of correspondence analysis against prince's, and measure its memory.

    python -m bench.structures.correspondence --rows 100000 --words 1024
    python -m bench.structures.correspondence --rows 100000 --words 10000 --no-peer
    python -m bench.structures.correspondence --counts table.npz

Without --counts (a scipy sparse file), the table is drawn from a topic model. prince needs the dense table in memory
several times over.
"""

import argparse
import resource
import time

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from cbindex.learning.correspondence import fit_correspondence
from cbindex.threads import core_count, slices


def drawn_counts(rows, words, per_row=400, topics=200):
    """Each row mixes four topics, and each topic favours its own words."""
    random = np.random.default_rng(0)
    pools = np.array([random.choice(words, 4096, p=random.dirichlet(np.full(words, 0.2))) for _ in range(topics)])
    blocks = []
    for run in slices(rows, 2000):
        count = run.stop - run.start
        themes = (topics * random.random((count, 4)) ** 2).astype(int).repeat(per_row // 4, axis=1)
        drawn = pools[themes, random.integers(0, 4096, themes.shape)].astype(np.int32)
        places = np.arange(count, dtype=np.int32).repeat(per_row), drawn.ravel()
        blocks.append(sparse.csr_array((np.ones(drawn.size, np.float32), places), (count, words)))
    return sparse.vstack(blocks, format="csr")


def timed(name, fit):
    wall, cpu = time.perf_counter(), time.process_time()
    model = fit()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU; the process has peaked at {peak:.2f} GB")
    return model, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--counts")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--words", type=int, default=1024)
    parser.add_argument("--axes", type=int, default=100)
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()

    counts = sparse.csr_array(sparse.load_npz(args.counts)) if args.counts else drawn_counts(args.rows, args.words)
    counts = counts[counts.sum(axis=1) > 0][:, counts.sum(axis=0) > 0]  # prince fails on an empty row or column
    print(f"{counts.shape[0]:,} x {counts.shape[1]:,}, {counts.nnz:,} entries, {args.axes} axes, {core_count()} cores")
    fit_correspondence(counts[:50], 2)  # compile
    with threadpool_limits(1):
        ours, our_cpu = timed("cbindex", lambda: fit_correspondence(counts, args.axes))
    if not args.no_peer:
        import pandas as pd
        import prince

        frame = pd.DataFrame(counts.toarray())
        with threadpool_limits(1):
            peer, peer_cpu = timed("prince", lambda: prince.CA(args.axes, random_state=0).fit(frame))
        gaps = ours.eigenvalues / peer.eigenvalues_ - 1  # each method can only fall short of a true eigenvalue
        print(
            f"{peer_cpu / our_cpu:.1f}x in CPU time; our eigenvalues are {gaps.min():+.1e} to {gaps.max():+.1e} of its"
        )


if __name__ == "__main__":
    main()
