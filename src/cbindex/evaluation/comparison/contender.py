"""What the runner needs of anything that it measures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np

from cbindex.arrays import Array
from cbindex.evaluation.comparison.problem import Problem, Workload

Setting: TypeAlias = dict[str, Any]  # search parameters, as JSON


@dataclass
class Contender:
    """A subclass is a dataclass whose fields are its build parameters, and defines at least `build` and `searcher`.

    It is copied to a process of its own, built or loaded once, then asked for one searcher per workload and setting.
    Only `build` and the searchers are timed.
    """

    modules: ClassVar[tuple[str, ...]] = ()  # imported before anything is timed; their versions are recorded

    @property
    def name(self) -> str:
        """Unique within a comparison: by default the class, and the fields that differ from their defaults."""
        own = {each.name: getattr(self, each.name) for each in fields(self) if getattr(self, each.name) != each.default}
        return f"{type(self).__name__}({spelled(own)})".removesuffix("()")

    def refusal(self, problem: Problem, workload: Workload) -> str | None:
        """Why it cannot serve this, if it cannot."""
        return None

    def build(self, problem: Problem, folder: Path, threads: int) -> None:
        """Index the rows under the ids 0, 1, 2... It may write to `folder`, which is empty."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write the index to `folder`, where its bytes are counted."""

    def load(self, problem: Problem, folder: Path) -> bool:
        """Take up what `save` wrote, or return False to be built again."""
        return False

    def close(self) -> None:
        """Let go of the folder."""

    def ladders(self, problem: Problem, workload: Workload) -> Iterable[Iterable[Setting]]:
        """Runs of settings by rising effort. The runner leaves a run once its recall is full or has stopped rising."""
        return [[{}]]

    def prepare(self, queries: Any) -> Any:
        """Put a (batch, dim) array into the form that the searcher takes."""
        return queries

    def searcher(self, workload: Workload, setting: Setting) -> Callable[[Any], Any]:
        """A function from prepared queries to a result of any form."""
        raise NotImplementedError

    def ids(self, result: Any) -> Sequence[Array]:
        """The row numbers in a result, one array per query. Negative ones are filler."""
        return list(np.atleast_2d(result))

    def is_exact(self, result: Any) -> bool:
        """Whether the method promises that this result is exact."""
        return False

    def work(self, result: Any) -> tuple[float, float, float] | None:
        """The rows examined, exact distances computed and nodes read for a result, if they were counted."""
        return None

    def code(self, workload: Workload, setting: Setting) -> str | None:
        """The cbindex calls that apply this setting."""
        return None

    def fingerprint(self, problem: Problem) -> str:
        """Builds and measurements are reused for as long as this stays the same."""
        return repr((self, self.versions()))

    def versions(self) -> dict[str, str]:
        return {package: version(package) for module in self.modules for package in _distributions().get(module, ())}


def spelled(setting: Setting) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in setting.items())


_distributions = cache(packages_distributions)
