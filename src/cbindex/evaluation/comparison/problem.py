"""What a comparison asks of its contenders: the data, and the way it is queried."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from cbindex.arrays import Array, Sparse
from cbindex.errors import InputError
from cbindex.lazy import cached_property
from cbindex.threads import slices

_PCA_SAMPLE = 50_000  # rows: more would give slightly truer axes, slowly
_DRAW_STEPS = 10_000  # more would allow narrower filters, and make the field slower to store


@dataclass(frozen=True)
class Workload:
    """One way of querying. A contender is built once for all workloads."""

    k: int = 10
    radius: float | None = None  # a range query, in place of k
    batch: int = 1  # queries per call
    threads: int = 1
    share: float = 1.0  # of the rows, that pass a random filter

    def __post_init__(self) -> None:
        if min(self.k, self.batch, self.threads) < 1 or not 0 < self.share <= 1:
            raise InputError("k, batch and threads must be at least 1, and a filter's share above 0 and at most 1")

    def __str__(self) -> str:
        parts = [
            f"k = {self.k}" if self.radius is None else f"radius {self.radius:g}",
            "one query per call" if self.batch == 1 else f"batches of {self.batch:,}",
            "one thread" if self.threads == 1 else f"{self.threads} threads",
        ]
        return ", ".join(parts if self.share == 1 else [*parts, f"a filter that passes {100 * self.share:g}%"])


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows to index and queries that are not among them: (n, dim) arrays, dense or CSR."""

    rows: Array | Sparse
    queries: Array | Sparse
    metric: str = "l2"
    name: str = "data"
    metric_options: dict[str, Any] | None = None  # p, weights, covariance or idf, as for `cbindex.create`
    seed: int = 0
    filtered: bool = False  # whether any workload filters, so that contenders must store `draws`

    def __post_init__(self) -> None:
        if self.rows.ndim != 2 or self.queries.shape[1:] != self.rows.shape[1:] or 0 in self.rows.shape:
            raise InputError(f"rows of shape {self.rows.shape} do not go with queries of shape {self.queries.shape}")

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def dim(self) -> int:
        return int(self.rows.shape[1])

    @property
    def sparse(self) -> bool:
        return not isinstance(self.rows, np.ndarray)

    @cached_property
    def draws(self) -> Array:
        """A random number per row. A filter passes the rows whose draw is under its share."""
        return np.asarray(self._shuffled() * _DRAW_STEPS // len(self) / _DRAW_STEPS)

    @cached_property
    def digest(self) -> str:
        """Names the problem in caches."""
        digest = xxhash.xxh64(repr((self.metric, self.seed, self.rows.shape, self.rows.dtype)).encode())
        tables: list[Any] = [self.rows, self.queries, *(self.metric_options or {}).values()]
        for table in tables:
            for part in (table.indptr, table.indices, table.data) if hasattr(table, "indptr") else (table,):
                digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()

    def subset(self, count: int) -> "Problem":
        """A random `count` of the rows."""
        if count > len(self):
            raise InputError(f"cannot sweep to {count:,} rows: the data has {len(self):,}")
        return replace(self, rows=self.rows[self._shuffled() < count]) if count < len(self) else self

    def reduced(self, dim: int) -> "Problem":
        """Rows and queries on the leading `dim` principal axes."""
        if dim == self.dim:
            return self
        if self.sparse or self.metric not in ("l2", "l1", "linf", "cosine", "dot") or self.metric_options:
            raise InputError("a sweep over dimensions needs dense rows under l2, l1, linf, cosine or dot")
        if dim > self.dim:
            raise InputError(f"cannot sweep to {dim} dimensions: the data has {self.dim}")
        sample = self.rows[:: max(1, len(self) // _PCA_SAMPLE)].astype(np.float64)
        centre = sample.mean(axis=0) * (self.metric not in ("cosine", "dot"))  # those depend on the origin
        sample -= centre
        axes = np.linalg.eigh(sample.T @ sample)[1][:, : -dim - 1 : -1]
        rows, queries = (
            np.concatenate([(table[run] - centre) @ axes for run in slices(len(table), 8192)], dtype=np.float32)
            for table in (self.rows, self.queries)
        )
        return replace(self, rows=rows, queries=queries)

    def _shuffled(self) -> Array:
        return np.random.default_rng([self.seed, 1]).permutation(len(self))
