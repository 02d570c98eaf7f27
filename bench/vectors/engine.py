"""The engine's other figures: sparse search, k-means, the cost of a call, adding, starting up and scaling.

python -m bench.vectors.engine PART SETS, where SETS is the folder that make_sets filled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import cbindex
from cbindex.learning.kmeans import Codebook, kmeans


def fastest(work, repeats=3):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def load(sets, name):
    arrays = np.load(sets / f"{name}.npz")
    return arrays["data"], arrays["queries"]


def jittered(rows, count, spread):
    """`count` rows that are not whole numbers: copies of real ones, each moved a little."""
    random, out = np.random.default_rng(0), np.empty((count, rows.shape[1]), np.float32)
    for start in range(0, count, len(rows)):
        part = out[start : start + len(rows)]
        random.standard_normal(dtype=np.float32, out=part)
        part *= spread
        part += rows[: len(part)]
    return out


def bags_of_words(sets, count):
    """Counts of 8,192 words in windows of 500 consecutive SIFT descriptors, each thinned at random."""
    from scipy.sparse import csr_array

    descriptors, random = load(sets, "sift")[0], np.random.default_rng(0)
    words = Codebook(kmeans(descriptors[::2], 8192, iterations=4)).assign(descriptors, threads=None)[:, 0]
    places = random.integers(len(words) - 1000, size=(count, 1)) + random.integers(1000, size=(count, 500))
    rows = csr_array(
        (np.ones(places.size, np.float32), words[places.ravel()], np.arange(count + 1) * 500), (count, 8192)
    )
    rows.sum_duplicates()
    return rows


def inverted(sets, folder):
    from scipy.sparse import csr_matrix
    from sklearn.preprocessing import normalize
    from sparse_dot_topn import sp_matmul_topn

    everything = bags_of_words(sets, 100_200)
    for count in (2000, 100_000):
        rows, queries = everything[:count], everything[-200:]
        postings, unit = csr_matrix(normalize(rows).T), csr_matrix(normalize(queries))
        collection = cbindex.create(folder / f"{count}.cbi", 8192, "cosine", sparse=True)
        collection.add(rows)
        collection.wait()

        def by_scipy(unit=unit, postings=postings):
            return np.argpartition((unit @ postings).toarray(), -10, axis=1)[:, -10:]

        hits = collection.search(queries)
        assert np.allclose(1 - hits.distances[:, 0], (unit @ postings).max(axis=1).toarray().ravel(), atol=1e-5)
        ours = fastest(lambda collection=collection, queries=queries: collection.search(queries, threads=1))
        topn = fastest(lambda unit=unit, postings=postings: sp_matmul_topn(unit, postings, 10, sort=True))
        print(
            f"{count:,} rows: {200 / ours:,.0f} a second, {fastest(by_scipy, 2) / ours:.1f}x scipy, "
            f"{topn / ours:.1f}x sparse_dot_topn"
        )


def clustering(sets, _):
    import faiss

    rows = np.sqrt((rows := load(sets, "sift")[0][:330_000]) / np.maximum(rows.sum(axis=1, keepdims=True), 1))
    kmeans(rows[:40_000], 4096, iterations=1)  # compiles
    start = time.perf_counter()
    theirs = faiss.Kmeans(128, 8192, niter=10, max_points_per_centroid=10**6)
    theirs.train(rows)
    middle = time.perf_counter()
    ours = kmeans(rows, 8192, iterations=10)
    end = time.perf_counter()
    objectives = [faiss.knn(rows[::4], centres, 1)[0].sum() for centres in (ours, theirs.centroids)]
    print(
        f"{end - middle:.1f} s, {(middle - start) / (end - middle):.1f}x Faiss, "
        f"at {objectives[0] / objectives[1]:.4f} of its objective"
    )


def overhead(sets, folder):
    import faiss

    faiss.omp_set_num_threads(1)
    rows, queries = load(sets, "glove")
    collection, index = cbindex.create(folder / "tiny.cbi", 50), faiss.IndexFlatL2(50)
    collection.add(rows[:20])
    index.add(rows[:20])
    single, batch = queries[0], queries[:1]
    calls = {
        "Faiss": lambda: index.search(batch, 10),
        "1-D": lambda: collection.search(single, 10),
        "2-D": lambda: collection.search(batch, 10),
    }
    for name, call in calls.items():
        print(f"{name}: {min(timeit.repeat(call, number=20_000, repeat=7)) / 20_000 * 1e6:.1f} µs")


def resident():
    """Bytes of memory that are not mapped from a file."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("RssAnon:")[1].split()[0])


def peak_during(work):
    """The seconds that `work` takes, and the most memory that it adds."""
    from concurrent.futures import ThreadPoolExecutor, wait

    before, start, peak = resident(), time.perf_counter(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while wait([running], 0.01).not_done:
            peak = max(peak, resident() - before)
        running.result()
    return time.perf_counter() - start, peak


def adding(sets, folder):
    rows = jittered(load(sets, "sift")[0], 1_000_000, 5)
    with cbindex.create(None, 128) as warm:
        warm.add(rows[:20_000])  # compiles
    for name in ("flat", "default"):
        with cbindex.create(folder / name, 128, auto_index=name == "default") as collection:
            if name == "flat":
                collection.create_index("flat")
            seconds, peak = peak_during(lambda collection=collection: collection.add(rows))
        size = (folder / name / "data.mdb").stat().st_size
        print(
            f"{name}: {seconds:.2f} s; {peak / rows.nbytes:.2f}x the rows in added memory, "
            f"{size / rows.nbytes:.2f}x on disk"
        )


def starting(sets, folder):
    rows, queries = load(sets, "sift")
    np.save(folder / "query.npy", queries[0])
    np.save(folder / "rows.npy", rows[:20_000])
    with cbindex.create(folder / "s.cbi", 128) as collection:
        collection.add(jittered(rows, 1_000_000, 5))

    def seconds(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        command = [sys.executable, "-m", "cbindex", *map(str, arguments)]
        return fastest(lambda: subprocess.run(command, env=environment | variables, capture_output=True, check=True), 1)

    search = "search", folder / "s.cbi", folder / "query.npy"
    print(f"--help: {min(seconds('--help') for _ in range(5)):.2f} s")
    print(f"first answer, cold: {seconds(*search, NUMBA_CACHE_DIR=str(folder / 'jit')):.1f} s")
    print(f"first answer, warm: {min(seconds(*search, NUMBA_CACHE_DIR=str(folder / 'jit')) for _ in range(3)):.2f} s")
    add = "add", folder / "new.cbi", folder / "rows.npy"
    print(f"first add, cold: {seconds(*add, NUMBA_CACHE_DIR=str(folder / 'another')):.1f} s")


def scaling(sets, folder):
    """Ten times the rows. There are only 500k real ones, so each is used ten times, with its 16 cells' bins rotated."""
    rows, queries = load(sets, "sift")
    cells = rows.astype(np.uint8).reshape(-1, 4, 4, 8)
    turned = [np.roll(np.rot90(cells, n % 4, (1, 2)), n, axis=3).reshape(-1, 128) for n in range(10)]
    turned[8:] = [each[:, ::-1] for each in turned[8:]]
    with cbindex.create(None, 128) as warm:
        warm.add(rows[:20_000])
        warm.optimize()
    for data in (turned[0], np.concatenate(turned)):
        with cbindex.create(folder / str(len(data)), 128) as collection:
            cpu = time.process_time()
            _, peak = peak_during(
                lambda collection=collection, data=data: (collection.add(data), collection.optimize())
            )
            print(f"{len(data):,} rows: {time.process_time() - cpu:.0f} CPU s to build, {peak / 1e9:.2f} GB of memory")
            bounds = collection.search(queries).distances[:, -1:]
            recall = (collection.search(queries, recall=0.95).distances <= bounds).mean()
            batch = fastest(lambda collection=collection: collection.search(queries, recall=0.95, threads=1))
            single = fastest(lambda collection=collection: [collection.search(query, recall=0.95) for query in queries])
            print(
                f"  recall {recall:.3f}: {batch / len(queries) * 1e6:.1f} µs a query in a batch, "
                f"{single / len(queries) * 1e6:.1f} µs alone"
            )


def main():
    parts = {part.__name__: part for part in (inverted, clustering, overhead, adding, starting, scaling)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("sets", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options.sets, Path(folder))


if __name__ == "__main__":
    main()
