"""Beam search on a graph of records. The beam holds estimates, and a node is scored properly when it is expanded."""

import math

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.graph.records import MOST_LINKS, SIGNS, TAIL_WEIGHT, TERMS, Records, head_start, node_score
from cbindex.indexes.graph.stop_rule import STRETCH, StopRule
from cbindex.indexes.scoring import QuickProjector, ScoreMap, rerank
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import address_of, aligned, lowest_bit, prefetch_bytes, read
from cbindex.kernels.quantised.codes import RUN, Coded
from cbindex.kernels.quantised.edges import MIDDLE_ENTRY, estimate, fill_tables
from cbindex.kernels.quantised.lists import Lists
from cbindex.kernels.quantised.lookups import ENTRIES, add_entries
from cbindex.kernels.shortlist import NO_LIMIT, Shortlist, whole_blocks
from cbindex.kernels.simd import BLOCK, least_slot
from cbindex.kernels.structs import Struct
from cbindex.lazy import cached_property

_BEAM_PER_LIST = 64
_ENTRIES_PER_LIST = 2
_IN_FLIGHT = 3  # nodes taken at a time: two are fetched while one is expanded


class Network(Struct):
    """Identical rows share a node, so that copies neither crowd out other links nor get cut off."""

    axes: int
    records: Array  # uint8 (nodes, bytes)
    twins: Array  # int32 (rows,): the next row of the same node, or -1; empty if no row has a copy
    nodes: Array  # int32 (rows,)
    entrances: Lists  # nodes to start from

    @cached_property
    def located(self) -> Records:
        return Records.of(self.records)


class Beam(Struct):
    network: Network
    records: Records
    projector: QuickProjector
    score_map: ScoreMap
    shortlist: Shortlist
    width: int
    spreads: float  # see `rerank`
    coded: Coded  # the query
    tables: Array  # uint8 (axes / 4, 16)
    sums: Array  # uint16 (32,)
    list_scores: Array  # float32
    scores: Array  # float32 (RUN * BLOCK,)
    frontier: Shortlist  # nodes by their estimates, unsorted: far more are added than are ever taken
    stop_rule: StopRule
    seen: Array  # uint32: a bit per node
    trail: Array  # int32: every node seen, in order

    @classmethod
    def prepare(cls, network: Network, projector: QuickProjector, score_map: ScoreMap, width: int, k: int) -> "Beam":
        count = len(network.records)
        centres = network.entrances.centres
        return cls(
            network,
            network.located,
            projector,
            score_map,
            Shortlist.empty(1, width),
            width,
            spreads=1.7 + 0.5 * math.log2(max(width / max(k, 5), 1)),
            coded=Coded.empty(1, len(centres.blocks), centres.width),
            tables=aligned((network.axes // 4, ENTRIES), np.uint8),
            sums=aligned((BLOCK,), np.uint16),
            list_scores=aligned((BLOCK * centres.blocks.shape[1],), np.float32),
            scores=aligned((RUN * BLOCK,), np.float32),
            frontier=Shortlist.empty(1, width + max(k, width // 2)),  # a node may be in it several times
            stop_rule=StopRule.prepare(width, k, 0.5 if score_map.length else 0.0),
            seen=np.zeros(count // 32 + 1, np.uint32),
            trail=np.zeros(count + 1, np.int32),
        )

    @inline
    def norm(self, query: int) -> float:
        """The query's share of its squared distances, which scores leave out."""
        centred = self.projector.centred
        axes = self.network.axes
        whole = kept = np.float32(0)
        for j in range(centred.shape[1]):
            whole += centred[0, j] ** 2
        for j in range(axes):
            kept += read(query + 4 * j, centred) ** 2
        return float(kept + TAIL_WEIGHT * (whole - kept))

    @inline
    def is_seen(self, node: int) -> int:
        return int(self.seen[np.uint32(node) >> 5] >> (node & 31) & 1)

    @inline
    def mark(self, node: int, count: int) -> int:
        """Unless the node has been seen, put it on the trail. Returns the trail's length."""
        if self.is_seen(node):
            return count
        self.seen[node >> 5] |= 1 << (node & 31)
        self.trail[count] = node
        return count + 1

    @inline
    def visit(self, node: int, count: int) -> int:
        """As `mark`, and start fetching it."""
        if self.is_seen(node):
            return count
        prefetch_bytes(self.records.locate(node), self.network.records.shape[1])
        return self.mark(node, count)

    @inline
    def enter(self, query: int, count: int, found: Collector) -> int:
        """Visit the nearest unseen nodes of the nearest lists of entry points: more lists for a wider beam."""
        lists = self.network.entrances
        scores = address_of(self.scores)
        self.coded.encode(0, query)
        lists.centres.score_all(self.coded, 0, len(lists.centres.blocks), address_of(self.list_scores))
        wanted = 1 + self.width // _BEAM_PER_LIST
        for _ in range(len(lists.sizes)):
            nearest = least_slot(address_of(self.list_scores), len(self.list_scores))
            self.list_scores[nearest] = np.inf
            first = lists.starts[nearest]
            blocks = min(lists.starts[nearest + 1] - first, RUN)
            lists.codes.sift(self.coded, 0, first, blocks, NO_LIMIT, np.float32(0), scores, found)
            before = count
            for _ in range(min(lists.sizes[nearest], BLOCK * blocks)):
                slot = least_slot(scores, BLOCK * blocks)
                self.scores[slot] = np.inf
                count = self.visit(lists.rows[BLOCK * first + slot], count)
                if count == before + _ENTRIES_PER_LIST:
                    break
            wanted -= count > before
            if not wanted:
                break
        return count

    @inline
    def take_up(self, count: int, wanted: int) -> int:
        """Visit the frontier's best until the trail is `wanted` long, or the rest are beyond the stop rule's limit."""
        frontier = self.frontier
        while count < wanted and frontier.counts[0]:
            last = frontier.counts[0] - 1
            best = least_slot(address_of(frontier.scores), whole_blocks(last + 1))
            node = frontier.items[0, best]
            if frontier.scores[0, best] > self.stop_rule.limit():
                break
            frontier.scores[0, best] = frontier.scores[0, last]
            frontier.items[0, best] = frontier.items[0, last]
            frontier.scores[0, last] = np.inf
            frontier.counts[0] = last
            count = self.visit(node, count)
        return count


@kernel(reassociate=True)
def walk_beam(beam: Beam, found: Collector) -> None:
    network = beam.network
    points = found.queries.points
    hidden = found.queries.hidden
    for q in range(found.size()):
        query = beam.projector.project(points, q, beam.score_map.start(points, q))
        skipped = 0
        for place in range(hidden.shape[1]):
            if hidden[q, place] < len(network.nodes):
                skipped = beam.mark(network.nodes[hidden[q, place]], skipped)
        done = skipped
        count = beam.enter(query, skipped, found)
        step = fill_tables(query, network.axes, address_of(beam.tables))
        beam.shortlist.restart(0)
        beam.frontier.restart(0)
        norm = beam.norm(query)
        beam.stop_rule.restart(norm, beam.score_map.score(q, found.reach(q)) - norm, found.results.k == 0)
        while done < count:
            _expand(beam, found, q, beam.trail[done], query, step)
            done += 1
            beam.stop_rule.update(done - skipped)
            if found.is_hopeless(q):
                break
            count = beam.take_up(count, min(done + _IN_FLIGHT, skipped + STRETCH * beam.width + 256))
        for place in range(count):
            beam.seen[beam.trail[place] >> 5] = 0
        found.count(0, done - skipped)
        found.read(network.records.shape[1], done - skipped)
        rerank(found, q, beam.score_map, beam.shortlist, 0, network.nodes[:0], beam.spreads)


@inline
def _expand(beam: Beam, found: Collector, q: int, node: int, query: int, step: np.float32) -> None:
    """Score a node and shortlist its rows, then put its promising neighbours in the beam."""
    frontier = beam.frontier
    scores = address_of(beam.scores)
    sums = address_of(beam.sums)
    record = beam.records.locate(node)
    axes = beam.network.axes
    score = node_score(record + head_start(axes), query, axes, beam.scores)
    _shortlist(beam, found, q, read(record + 4 * MOST_LINKS, beam.trail), score)
    links = MOST_LINKS
    while links and read(record + 4 * (links - 1), beam.trail) == node:
        links -= 1
    found.count(links, 0)

    add_entries(record + SIGNS, address_of(beam.tables), axes // 8, sums, 0, 0)
    frontier.make_room(0)
    limit = min(frontier.limits[0], beam.stop_rule.limit())
    passing = estimate(record + TERMS, sums, step, np.float32(MIDDLE_ENTRY * axes // 4), score, limit, scores)
    count = np.uint64(frontier.counts[0])
    while passing:
        offset = 4 * lowest_bit(passing)
        passing &= passing - 1
        other = read(record + offset, beam.trail)
        frontier.scores[0, count] = read(scores + offset, beam.scores)
        frontier.items[0, count] = other
        count += np.uint64(1 - beam.is_seen(other))
    frontier.scores[0, count] = np.inf
    frontier.counts[0] = count


@inline
def _shortlist(beam: Beam, found: Collector, q: int, row: int, score: np.float32) -> None:
    """Up to k admitted rows of a node. A range takes all of them, and refines the copies at once."""
    twins = beam.network.twins
    shortlist = beam.shortlist
    k = found.results.k
    copies = 0
    while row >= 0 and (copies < k or not k):
        if found.admits(q, row):
            if k or (not copies and shortlist.counts[0] < shortlist.keep):
                shortlist.make_room(0)
                shortlist.add(0, row, score)
            else:
                found.refine(q, row)
            copies += 1
        row = twins[row] if len(twins) else -1
    if copies:
        beam.stop_rule.admit(score)
