"""Searching just the rows that a filter lists, on the codes in their nodes: a sixth of the bytes of the rows."""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.graph.records import head_start, node_score
from cbindex.indexes.graph.walk import Network
from cbindex.indexes.scoring import QuickProjector, ScoreMap, rerank
from cbindex.indexes.structure import Walk
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import address_of, prefetch, prefetch_bytes
from cbindex.kernels.shortlist import Shortlist
from cbindex.kernels.structs import Struct

_RUN = 512  # rows that pass the filter, then have their nodes looked up, and then are scored
_LOOKAHEAD = 12
# A walk's effort has been measured; this has none, so it is generous. Only plausible candidates get a distance anyway.
_KEPT_PER_HIT = 12
_SPREADS = 3.0


class NodeScan(Struct):
    network: Network
    projector: QuickProjector
    score_map: ScoreMap
    shortlist: Shortlist
    rows: Array  # int32 (_RUN,)
    heads: Array  # int64 (_RUN,): addresses


def scan_nodes(network: Network, projector: QuickProjector, score_map: ScoreMap, k: int) -> Walk:
    shortlist = Shortlist.empty(1, _KEPT_PER_HIT * max(k, 5))
    room = np.zeros(_RUN, np.int32), np.zeros(_RUN, np.int64)
    return Walk(_scan_nodes, NodeScan(network, projector, score_map, shortlist, *room))


@kernel(reassociate=True)
def _scan_nodes(scan: NodeScan, found: Collector) -> None:
    points = found.queries.points
    for q in range(found.size()):
        query = scan.projector.project(points, q, scan.score_map.start(points, q))
        scan.shortlist.restart(0)
        place = 0
        while place < found.listed():
            count, place = found.next_listed(scan.rows, place)
            _score_run(scan, query, count)
            found.count(count, 0)
        rerank(found, q, scan.score_map, scan.shortlist, 0, scan.rows[:0], _SPREADS)


@inline
def _score_run(scan: NodeScan, query: int, count: int) -> None:
    network = scan.network
    shortlist = scan.shortlist
    for i in range(count):
        scan.heads[i] = address_of(network.records, network.nodes[scan.rows[i]]) + head_start(network.axes)
    for i in range(-_LOOKAHEAD, count):
        if i + _LOOKAHEAD < count:
            prefetch_bytes(scan.heads[i + _LOOKAHEAD], network.axes + 8)
            prefetch(scan.heads[i + _LOOKAHEAD] + network.axes + 7)  # a head may start within a line
        if i >= 0:
            score = node_score(scan.heads[i], query, network.axes, shortlist.scores)
            if score < shortlist.limits[0]:
                shortlist.make_room(0)
                shortlist.add(0, scan.rows[i], score)
