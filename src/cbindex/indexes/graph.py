"""`graph`: a proximity graph on 4-bit codes of the leading principal axes, for one query at a time."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.graph_build import WIDTH, clusters_of, entrances, link
from cbindex.indexes.graph_walk import Beam, Network, walk_beam
from cbindex.indexes.parameters import Parameters, parameter
from cbindex.indexes.scoring import QuickAxes, Ruler, lifts, typical_length
from cbindex.indexes.structure import Points, Request, Structure, Walk, Work, geometric
from cbindex.kernels.memory import LINE, aligned
from cbindex.kernels.nibbles import AXES_PER_LINE, coded_axes, records_of
from cbindex.kernels.structs import Struct
from cbindex.learning.axes import Centring, Frame, principal_axes, spread_evenly
from cbindex.metrics.metric import Metric
from cbindex.threads import in_parallel, slices

_MOST_LINES = 4
_KEPT_VARIANCE = 0.9
_TAIL_WEIGHT = 0.5  # of a row's squared length on the dropped axes, in its score: neighbours share about half of it
_WIDEST_BEAM = 4096
_CHUNK = 2048


class GraphCoding(Struct):
    linking: Frame  # the leading axes in falling levels, for finding neighbours
    recording: Frame  # the same, evenly mixed, for the records
    quick: QuickAxes  # those of `recording`
    length: float  # see `typical_length`


class Graph(Structure):
    """A proximity graph, walked by beam search on 4-bit codes and re-ranked from the stored rows."""

    degree: int = parameter(31, "the most links of a node", least=4, most=127)
    candidates: int = parameter(48, "near rows that a node's links are chosen from", least=4, most=1024)
    probes: int = parameter(8, "clusters that those are sought in", least=1)
    alpha: float = parameter(1.1, "above 1, keeps more of the links that a nearer one shadows", least=1, most=2)

    class Search(Parameters):
        beam: int | None = parameter(None, "how many of the best nodes are kept and expanded", least=1)

    name: ClassVar[str] = "graph"
    Arrays, Model, effort = Network, GraphCoding, "beam"

    def serves(self, metric: Metric) -> bool:
        return metric.is_euclidean or metric.is_dot

    def fit(self, points: Points, random: np.random.Generator) -> GraphCoding:
        sample = points[points.sample(max(min(4 * points.dim, 8192), 4096), random)]
        centring, centred = Centring.fit(sample)
        variances, axes = principal_axes(centred, min(_MOST_LINES * AXES_PER_LINE, points.dim))
        needed = np.searchsorted(np.cumsum(variances), _KEPT_VARIANCE * (centred**2).sum() / len(centred)) + 1
        lines = next((n for n in range(1, _MOST_LINES) if coded_axes(n).sum() >= needed), _MOST_LINES)
        used = coded_axes(lines)
        mixed = np.zeros((points.dim, len(used)))
        mixed[:, used] = spread_evenly(axes[:, : used.sum()], used.sum(), random)
        linking = Frame.of_axes(centring, axes[:, : len(used)], variances, WIDTH, random)
        return GraphCoding(
            linking,
            Frame.of_matrix(centring, mixed, WIDTH),
            QuickAxes.of(centring, mixed),
            typical_length(sample, points.metric),
        )

    def build(self, points: Points, model: GraphCoding, random: np.random.Generator) -> Network:
        values, records = _encode(points, model)
        hashes = records.view(np.uint64) @ (
            random.integers(2**63, size=records.shape[1] // 8, dtype=np.uint64) | np.uint64(1)
        )
        _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
        centres, homes = clusters_of(values, random)
        order = np.lexsort((firsts, homes[firsts]))  # nodes that lie together are stored together
        rows, nodes = firsts[order], np.argsort(order).astype(np.int32)[groups]
        values, homes = values[rows], homes[rows]
        links, ordered = (
            aligned((len(rows), self.degree + 1), np.int32),
            aligned((len(rows), records.shape[1]), np.uint8),
        )
        links[:, :-1], links[:, -1] = (
            link(values, centres, homes, self.degree, self.candidates, self.probes, self.alpha),
            rows,
        )
        np.take(records, rows, axis=0, out=ordered)
        twins = _twins(nodes) if len(rows) < len(nodes) else np.empty(0, np.int32)
        return Network(ordered, links, twins, nodes, *entrances(values, centres, homes, random))

    def walk(self, arrays: Network, model: GraphCoding, search: Search, request: Request) -> Walk:
        width = min(max(search.beam or 0, request.k), len(arrays.links))
        ruler = Ruler(model.quick.centring.scale, model.length, np.zeros(request.capacity))
        return Walk(walk_beam, Beam.prepare(arrays, model.quick.projector(), ruler, width, request.k))

    def efforts(self, arrays: Network, rows: int, k: int) -> Iterator[int]:
        return geometric(max(k, 4), max(min(len(arrays.links), _WIDEST_BEAM), k, 4))

    def nanoseconds(self, arrays: Network, work: Work, batch: int) -> float:
        lines: int = arrays.records.shape[1] // LINE
        return 1500 + work.rows * (6 + 6 * lines) + work.nodes * (60 + 0.4 * work.nodes)


def _encode(points: Points, coding: GraphCoding) -> tuple[Array, Array]:
    """The values to link by, and each row's record."""
    linking, centring = coding.linking, coding.linking.centring
    values = np.empty((len(points), len(linking.variances) * WIDTH), np.float32)
    records = np.empty((len(points), len(coding.recording.variances) * WIDTH // 2), np.uint8)

    def encode_part(part: slice) -> None:
        block = points[part]
        values[part], mixed = linking.project(block), coding.recording.project(block)
        with np.errstate(over="ignore"):
            centred = (block - centring.mean) * centring.scale
            tails = np.clip(np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", mixed, mixed), 0, 1e30)
        records[part] = records_of(mixed, _TAIL_WEIGHT * tails - lifts(block, centring.scale, coding.length))

    in_parallel(encode_part, slices(len(points), _CHUNK))
    return values, records


def _twins(nodes: Array) -> Array:
    """For each row, the next row of the same node, or -1."""
    order, twins = np.argsort(nodes, kind="stable"), np.full(len(nodes), -1, np.int32)
    same = nodes[order[1:]] == nodes[order[:-1]]
    twins[order[:-1][same]] = order[1:][same]
    return twins
