"""Other libraries as contenders. Each runs through its own fastest call; converting queries for it is not timed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.evaluation.comparison.contender import Contender, Setting
from cbindex.evaluation.comparison.problem import Problem, Workload
from cbindex.extras import require
from cbindex.indexes.structure import geometric


@dataclass
class Peer(Contender):
    """A library for dense float32 rows. Under `cosine` it gets unit vectors, on which L2 ranks alike."""

    metrics: ClassVar[tuple[str, ...]] = ("l2", "cosine", "dot")
    ranges: ClassVar[bool] = False
    filters: ClassVar[bool] = False
    exact: ClassVar[bool] = False
    least_dim: ClassVar[int] = 1  # narrower rows are padded with zeros

    def make(self, points: Array, threads: int) -> Any:
        """The index of these points."""
        raise NotImplementedError

    def read(self, folder: Path) -> Any:
        """The index that `save` wrote, or None."""
        return None

    @property
    def library(self) -> Any:
        return require(self.modules[0], "peers")

    def refusal(self, problem: Problem, workload: Workload) -> str | None:
        if find_spec(self.modules[0].partition(".")[0]) is None:
            return f"{self.modules[0]} is not installed: the peers extra brings it"
        if problem.sparse or problem.metric_options or problem.metric not in self.metrics:
            return f"it is run only on dense rows under {', '.join(self.metrics)}"
        if workload.radius is not None and not self.ranges:
            return "it is not run on range queries"
        return "it is not run with filters" if workload.share < 1 and not self.filters else None

    def build(self, problem: Problem, folder: Path, threads: int) -> None:
        self.problem = problem
        self.index = self.make(self.points(problem.rows), threads)

    def load(self, problem: Problem, folder: Path) -> bool:
        self.problem = problem
        self.index = self.read(folder)
        return self.index is not None

    def prepare(self, queries: Array) -> Array:
        return self.points(queries)

    def is_exact(self, result: Any) -> bool:
        return self.exact

    def points(self, rows: Array) -> Array:
        points = np.ascontiguousarray(rows, np.float32)
        if self.problem.metric == "cosine":
            points = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
        missing = self.least_dim - points.shape[1]
        return np.pad(points, ((0, 0), (0, missing))) if missing > 0 else points

    def space_radius(self, radius: float) -> float:
        """A radius among `points`."""
        return (2 * max(radius, 0)) ** 0.5 if self.problem.metric == "cosine" else radius


def beams(name: str, problem: Problem, workload: Workload) -> Iterable[Iterable[Setting]]:
    """The one ladder of a graph: its beam width, from k upwards."""
    return [({name: width} for width in geometric(workload.k, max(workload.k, min(len(problem), 4096)), 1.25))]


@dataclass
class FaissPeer(Peer):
    modules = ("faiss",)

    def factory(self, points: Array, description: str) -> Any:
        metric = self.library.METRIC_INNER_PRODUCT if self.problem.metric == "dot" else self.library.METRIC_L2
        return self.library.index_factory(points.shape[1], description, metric)

    def untrained(self, points: Array) -> Any:
        raise NotImplementedError

    def parameters(self, setting: Setting, **selector: Any) -> Any:
        """Apply a setting to the index, or return it as Faiss's search parameters."""
        return self.library.SearchParameters(**selector) if selector else None

    def make(self, points: Array, threads: int) -> Any:
        self.library.omp_set_num_threads(threads)
        index = self.untrained(points)
        index.train(points)
        index.add(points)
        return index

    def save(self, folder: Path) -> None:
        self.library.write_index(self.index, str(folder / "index"))

    def read(self, folder: Path) -> Any:
        return self.library.read_index(str(folder / "index"))

    def searcher(self, workload: Workload, setting: Setting) -> Callable[[Array], Any]:
        self.library.omp_set_num_threads(workload.threads)
        # Faiss's own threshold between a direct scan and a matrix product is too high for most batches.
        variables = self.library.cvar
        selector = {}
        vars(self).setdefault("_usual_threshold", variables.distance_compute_blas_threshold)
        variables.distance_compute_blas_threshold = 0 if setting.get("blas", workload.batch >= 20) else 2**31 - 1
        if workload.share < 1:
            bits = np.packbits(self.problem.draws < workload.share, bitorder="little")
            selector["sel"] = self.library.IDSelectorBitmap(bits)
        parameters = self.parameters(setting, **selector)
        if workload.radius is None:
            return partial(self.index.search, k=workload.k, params=parameters)
        threshold = -workload.radius if self.problem.metric == "dot" else self.space_radius(workload.radius) ** 2
        return partial(self.index.range_search, thresh=threshold, params=parameters)

    def close(self) -> None:
        if "_usual_threshold" in vars(self):
            self.library.cvar.distance_compute_blas_threshold = vars(self)["_usual_threshold"]

    def ids(self, result: Any) -> Sequence[Array]:
        return list(result[1]) if len(result) == 2 else np.split(result[2], result[0][1:-1].astype(int))


@dataclass
class FaissFlat(FaissPeer):
    ranges = filters = exact = True

    def untrained(self, points: Array) -> Any:
        return self.factory(points, "Flat")

    def ladders(self, problem: Problem, workload: Workload) -> Iterable[Iterable[Setting]]:
        return [[{"blas": True}]] if workload.batch >= 500 else [[{"blas": False}], [{"blas": True}]]


@dataclass
class FaissHnsw(FaissPeer):
    links: int = 32
    build_beam: int = 200
    codes: str = "Flat"  # or SQ8, which loses nothing on byte rows

    filters = True

    def untrained(self, points: Array) -> Any:
        index = self.factory(points, f"HNSW{self.links},{self.codes}")
        index.hnsw.efConstruction = self.build_beam
        return index

    def ladders(self, problem: Problem, workload: Workload) -> Iterable[Iterable[Setting]]:
        return beams("efSearch", problem, workload)

    def parameters(self, setting: Setting, **selector: Any) -> Any:
        self.index.hnsw.efSearch = setting["efSearch"]
        return self.library.SearchParametersHNSW(**setting, **selector) if selector else None


@dataclass
class Hnswlib(Peer):
    links: int = 16
    build_beam: int = 200

    modules = ("hnswlib",)
    filters = True

    def make(self, points: Array, threads: int) -> Any:
        index = self._empty()
        index.init_index(len(points), M=self.links, ef_construction=self.build_beam, random_seed=self.problem.seed)
        index.add_items(points, num_threads=threads)
        return index

    def save(self, folder: Path) -> None:
        self.index.save_index(str(folder / "index"))

    def read(self, folder: Path) -> Any:
        index = self._empty()
        index.load_index(str(folder / "index"))
        return index

    def ladders(self, problem: Problem, workload: Workload) -> Iterable[Iterable[Setting]]:
        return beams("ef", problem, workload)

    def searcher(self, workload: Workload, setting: Setting) -> Callable[[Array], Any]:
        self.index.set_ef(setting["ef"])
        search = self.index.knn_query
        k = workload.k
        threads = workload.threads
        passes = (self.problem.draws < workload.share).tolist().__getitem__ if workload.share < 1 else None
        return lambda queries: search(queries, k, threads, passes)[0]

    def _empty(self) -> Any:
        return self.library.Index("ip" if self.problem.metric == "dot" else "l2", self.problem.dim)


@dataclass
class SymphonyQg(Peer):
    degree: int = 32
    build_beam: int = 200
    bits: int = 32  # of each stored value: 32, 8 or 4

    modules = ("rabitqlib",)
    least_dim = 64

    def make(self, points: Array, threads: int) -> Any:
        index = self.library.SymqgIndex(
            points.shape[1],
            nbits=self.bits,
            max_degree=self.degree,
            ef_construction=self.build_beam,
            metric="ip" if self.problem.metric == "dot" else "l2",
            seed=self.problem.seed,
        )
        index.add(points, num_threads=threads)
        return index

    def save(self, folder: Path) -> None:
        self.index.save(folder / "index")

    def read(self, folder: Path) -> Any:
        return self.library.SymqgIndex.load(folder / "index")

    def ladders(self, problem: Problem, workload: Workload) -> Iterable[Iterable[Setting]]:
        return beams("ef", problem, workload)

    def searcher(self, workload: Workload, setting: Setting) -> Callable[[Array], Any]:
        search = self.index.search
        k = workload.k
        beam = setting["ef"]
        threads = workload.threads
        if threads == 1:  # its default, and keywords cost its binding time
            return lambda queries: search(queries, k, beam)[0]
        return lambda queries: search(queries, k, beam, num_threads=threads)[0]


@dataclass
class ScikitLearn(Peer):
    algorithm: str = "brute"  # or kd_tree, or ball_tree
    leaf_size: int = 40

    modules = ("sklearn.neighbors", "sklearn")
    metrics = ("l2", "cosine", "l1", "linf")
    ranges = exact = True

    def make(self, points: Array, threads: int) -> Any:
        metric = {"l1": "manhattan", "linf": "chebyshev"}.get(self.problem.metric, "euclidean")
        if self.algorithm == "brute":
            return self.library.NearestNeighbors(algorithm="brute", metric=metric).fit(points)
        tree = {"kd_tree": self.library.KDTree, "ball_tree": self.library.BallTree}[self.algorithm]
        return tree(points, self.leaf_size, metric)  # bare: NearestNeighbors adds much to each call

    def refusal(self, problem: Problem, workload: Workload) -> str | None:
        if self.algorithm != "brute" and workload.threads > 1:
            return "its trees are run on one thread only"
        return super().refusal(problem, workload)

    def searcher(self, workload: Workload, setting: Setting) -> Callable[[Array], Any]:
        methods = ("kneighbors", "radius_neighbors") if self.algorithm == "brute" else ("query", "query_radius")
        search = getattr(self.index, methods[workload.radius is not None])
        size = workload.k if workload.radius is None else self.space_radius(workload.radius)
        return lambda queries: search(queries, size, return_distance=False)

    def ids(self, result: Any) -> Sequence[Array]:
        return list(result)


_BY_LIBRARY: dict[str, Callable[[], list[Peer]]] = {
    "faiss": lambda: [FaissFlat(), FaissHnsw()],
    "hnswlib": lambda: [Hnswlib()],
    "symphonyqg": lambda: [SymphonyQg()],
    "scikit-learn": lambda: [ScikitLearn(algorithm) for algorithm in ("brute", "kd_tree", "ball_tree")],
}


def peers_named(names: Iterable[str] = ()) -> list[Peer]:
    """The contenders of these libraries, or of all that have an adapter."""
    names = [name.lower() for name in names] or list(_BY_LIBRARY)
    if unknown := set(names) - _BY_LIBRARY.keys():
        raise InputError(f"no peer is named {min(unknown)!r}: choose from {', '.join(_BY_LIBRARY)}")
    return [peer for name in names for peer in _BY_LIBRARY[name]()]
