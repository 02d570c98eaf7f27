"""Run scikit-learn's own installed neighbours tests with cbindex's estimators in the place of its own.

    python -m bench.backend.sklearn_cases [PYTEST OPTIONS]

Only the cases that name one of the three estimators are run.
"""

import inspect
import re
import sys
from types import SimpleNamespace

import pytest
from sklearn import neighbors

import cbindex.sklearn

ESTIMATORS = ("NearestNeighbors", "KNeighborsTransformer", "RadiusNeighborsTransformer")
MODULES = ("test_neighbors", "test_graph", "test_neighbors_pipeline")
EXPECTED_FAILURES = {
    r"test_auto_algorithm\[.*_tree": "reads the private name of the tree that scikit-learn would build",
    r"test_neighbors_metrics\[.*-minkowski": "expects weights to be refused with algorithm='kd_tree'; we take them",
    r"test_unsupervised_inputs": "scikit-learn's brute force, on our rows, may put a row 1e-8 from itself; we say 0",
}


class Substitution:
    """A pytest plugin. It patches the test modules only, so scikit-learn's other estimators stay the reference."""

    def pytest_collection_modifyitems(self, items):
        ours = {name: getattr(cbindex.sklearn, name) for name in ESTIMATORS}
        for module in {item.module for item in items}:
            vars(module).update(ours, neighbors=SimpleNamespace(**vars(neighbors) | ours))
        items[:] = [item for item in items if self.substituted(item, ours)]
        for item in items:
            for pattern, reason in EXPECTED_FAILURES.items():
                if re.match(pattern, item.name):
                    item.add_marker(pytest.mark.xfail(reason=reason))

    @staticmethod
    def substituted(item, ours):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        classes = {name: each for name, each in parameters.items() if getattr(each, "__name__", "") in ours}
        parameters.update({name: ours[each.__name__] for name, each in classes.items()})
        body = inspect.getsource(item.function).partition(f"def {item.function.__name__}")[2]
        return bool(classes or re.search("|".join(ESTIMATORS), body))


if __name__ == "__main__":
    modules = [f"sklearn.neighbors.tests.{name}" for name in MODULES]
    options = ["-q", "-p", "no:cacheprovider", "--override-ini", "addopts=", *sys.argv[1:]]
    sys.exit(pytest.main([*options, "--pyargs", *modules], plugins=[Substitution()]))
