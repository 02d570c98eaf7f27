"""A search reads in place. RLIMIT_DATA caps all that a process allocates, but not the files that it maps."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import clustered
from scipy.spatial.distance import cdist

import cbindex

ALLOWED = 16 << 20  # bytes, beyond what Python and the loaded kernels hold

CAPPED_SEARCH = f"""
import resource
import numpy as np, psutil, pytest, cbindex

def search(store):
    with cbindex.open(store, readonly=True) as collection:
        return [collection.search(np.load("queries.npy"), recall=recall, threads=1) for recall in (None, 0.9)]

search("small")
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + {ALLOWED},) * 2)
pytest.raises(MemoryError, np.ones, {4 * ALLOWED}, np.uint8)
exact, quick = search("large")
assert exact.exact and not quick.exact
np.save("found.npy", [exact.distances, quick.distances])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere RLIMIT_DATA leaves out most allocations")
def test_searches_rows_of_five_times_the_allowed_memory(tmp_path):
    rows, queries = clustered(5 * ALLOWED // (4 * 256), 256), clustered(20, 256, seed=1)
    np.save(tmp_path / "queries.npy", queries)
    for name, part in ("small", rows[:10_000]), ("large", rows):
        with cbindex.create(tmp_path / name, 256) as collection:
            collection.add(part)
    source = str(Path(cbindex.__file__).parents[1])
    subprocess.run(
        [sys.executable, "-c", CAPPED_SEARCH], cwd=tmp_path, env=os.environ | {"PYTHONPATH": source}, check=True
    )
    exact, quick = np.load(tmp_path / "found.npy")
    nearest = np.sort(cdist(queries, rows))[:, :10]
    assert exact == pytest.approx(nearest)
    assert (quick <= exact[:, -1:]).mean() >= 0.85
