"""The wrapper in bench/, called as ann-benchmarks calls it."""

import runpy
import shutil
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.spatial.distance import cdist

WRAPPER = Path(__file__).parents[2] / "bench/backend/ann_benchmarks"
CONFIG = yaml.safe_load((WRAPPER / "config.yml").read_text())


@pytest.fixture
def wrapper(tmp_path, monkeypatch):
    """The names in its module, which lies beside a stand-in for the base class."""
    algorithms = tmp_path / "ann_benchmarks/algorithms"
    shutil.copytree(WRAPPER, algorithms / "cbindex")
    (algorithms / "base").mkdir()
    (algorithms / "base/module.py").write_text("class BaseANN:\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda definition: runpy.run_module(f"{definition['module']}.module")[definition["constructor"]]
    for name in [name for name in sys.modules if name.startswith("ann_benchmarks")]:
        del sys.modules[name]


@pytest.mark.parametrize(("metric", "scipy_metric"), [("euclidean",) * 2, ("angular", "cosine"), ("hamming",) * 2])
def test_a_run(wrapper, metric, scipy_metric):
    points = np.random.default_rng(0).normal(size=(320, 20)).astype(np.float32)
    rows, queries = np.split(points > 0 if metric == "hamming" else points, [300])
    distances = cdist(queries, rows, scipy_metric)
    (definition,) = CONFIG["bit"]["hamming"] if metric == "hamming" else CONFIG["float"]["any"]
    (group,) = definition["run_groups"].values()
    assert group["args"] == []  # a dict, even an empty one, would be passed on as a further argument

    algorithm = wrapper(definition)(*(metric if each == "@metric" else each for each in definition["base_args"]))
    before = algorithm.get_memory_usage()
    algorithm.fit(rows)
    assert algorithm.get_memory_usage() - before >= len(rows) * 3 / 1024
    for arguments in product(*group["query_args"]):
        algorithm.set_query_arguments(*arguments)
        algorithm.batch_query(queries, 5)
        for found in algorithm.res, np.array([algorithm.query(query, 5) for query in queries]):
            assert found.shape == (len(queries), 5)
            assert (np.take_along_axis(distances, found, 1) <= np.sort(distances)[:, 4:5] + 1e-6).mean() >= arguments[0]
    algorithm.done()
