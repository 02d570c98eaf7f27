"""Beam search on a graph of 4-bit records."""

import math

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.scoring import QuickProjector, Ruler, rerank
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.lists import least_slot
from cbindex.kernels.memory import address_of, aligned, lowest_bit, prefetch_bytes
from cbindex.kernels.nibbles import BEAM_STEP, MIDDLE, beam_key, insert_key, score_record, unexpanded
from cbindex.kernels.shortlist import Shortlist, whole_blocks
from cbindex.kernels.simd import QUERY_PEAK, quantise
from cbindex.kernels.structs import Struct

_NODE_BITS = (1 << 28) - 1
_EMPTY = 2.0**200
_BEAM_PER_GATE = 48


class Network(Struct):
    """Identical rows share a node, so that copies neither crowd out other links nor get cut off."""

    records: Array  # uint8 (nodes, lines * 64)
    links: Array  # int32 (nodes, degree + 1): the neighbours, padded with the node itself, then its first row
    twins: Array  # int32 (rows,): the next row of the same node, or -1; empty if no row has a copy
    nodes: Array  # int32 (rows,)
    gates: Array  # int32
    entrance_starts: Array  # int64 (gates + 1,)
    entrances: Array  # int32


class Beam(Struct):
    network: Network
    projector: QuickProjector
    ruler: Ruler
    shortlist: Shortlist
    width: int
    spreads: float  # see `rerank`
    query: Array  # int8 (lines * 128,)
    keys: Array  # float64 (BEAM_STEP + whole blocks,): -inf, then the beam
    words: Array  # `keys` as int64
    seen: Array  # a bit per node
    trail: Array  # int32: every node seen, in order
    gate_scores: Array  # float32 (whole blocks,)

    @classmethod
    def prepare(cls, network: Network, projector: QuickProjector, ruler: Ruler, width: int, k: int) -> "Beam":
        count, size = network.records.shape
        keys = aligned((BEAM_STEP + whole_blocks(width),), np.float64)
        keys[:BEAM_STEP] = -np.inf
        query, seen = aligned((2 * size,), np.int8), np.zeros(count // 32 + 1, np.uint32)
        trail = np.empty(count + network.links.shape[1], np.int32)
        gate_scores = np.full(whole_blocks(len(network.gates)), np.inf, np.float32)
        return cls(
            network,
            projector,
            ruler,
            Shortlist.empty(1, max(width // 2, k) + 1),
            width,
            2.5 + 0.5 * math.log2(width / max(k, 5)),
            query,
            keys,
            keys.view(np.int64),
            seen,
            trail,
            gate_scores,
        )

    @inline
    def visit(self, node: int, count: int) -> int:
        """Put a node on the trail unless it is there. Returns the trail's length."""
        word = self.seen[node >> 5]
        self.seen[node >> 5], self.trail[count] = word | 1 << (node & 31), node
        return int(count + 1 - (word >> (node & 31) & 1))

    @inline
    def score(self, node: int, factor: np.float32, middle: np.float32) -> np.float32:
        records = self.network.records
        return score_record(address_of(records, node), records.shape[1], address_of(self.query), factor, middle)

    @inline
    def enter(self, count: int, factor: np.float32, middle: np.float32) -> int:
        """Put the nodes behind the nearest gates on the trail: more gates for a wider beam."""
        network, scores = self.network, self.gate_scores
        for gate in range(len(network.gates)):
            scores[gate] = self.score(network.gates[gate], factor, middle)
        for _ in range(min(1 + self.width // _BEAM_PER_GATE, len(network.gates))):
            gate = least_slot(address_of(scores), len(scores))
            scores[gate] = np.inf
            for place in range(network.entrance_starts[gate], network.entrance_starts[gate + 1]):
                prefetch_bytes(address_of(network.records, network.entrances[place]), network.records.shape[1])
                count = self.visit(network.entrances[place], count)
        return count

    @inline
    def next_place(self) -> int:
        """Of the best node that has yet to be expanded; `width` or more if there is none."""
        for first in range(0, self.width, 32):
            waiting = unexpanded(address_of(self.keys, BEAM_STEP + first))
            if waiting:
                return first + lowest_bit(waiting)
        return self.width


@kernel(reassociate=True)
def walk_beam(beam: Beam, found: Collector) -> None:
    network, points, hidden, query = beam.network, found.queries.points, found.queries.hidden, beam.query
    for q in range(found.size()):
        values = beam.projector.project(points, q, beam.ruler.start(points, q))
        scale, _, _, sums = quantise(values, len(query), QUERY_PEAK, 1e9, address_of(query))
        factor, middle = np.float32(-2 * scale), np.float32(MIDDLE * (np.int16(sums) + (sums >> 16)))
        count = 0
        for place in range(hidden.shape[1]):
            count = beam.visit(network.nodes[hidden[q, place]], count)
        count, hops = _explore(beam, count, beam.enter(count, factor, middle), factor, middle)
        for place in range(count):
            beam.seen[beam.trail[place] >> 5] = 0
        found.count(count + len(network.gates), hops)
        _shortlist(beam, found, q)
        rerank(found, q, beam.ruler, beam.shortlist, 0, network.links[0, :0], beam.spreads)


@inline
def _explore(beam: Beam, scored: int, count: int, factor: np.float32, middle: np.float32) -> tuple[int, int]:
    """Walk from the nodes in trail[scored:count]. Returns the trail's length and the number of nodes expanded.

    One node's neighbours are fetched while the last one's are scored, so that the wait for memory is hidden.
    """
    records, links, keys, trail = beam.network.records, beam.network.links, beam.keys, beam.trail
    hops, length = 0, -(-beam.width // BEAM_STEP) * BEAM_STEP
    for place in range(BEAM_STEP, len(keys)):
        keys[place] = _EMPTY
    while True:
        fetched, place = count, beam.next_place()
        if place < beam.width:
            beam.words[BEAM_STEP + place] -= 1
            node, hops = beam.words[BEAM_STEP + place] >> 1 & _NODE_BITS, hops + 1
            for j in range(links.shape[1] - 1):
                count = beam.visit(links[node, j], count)
            for j in range(fetched, count):
                prefetch_bytes(address_of(records, trail[j]), records.shape[1])
        elif scored == count:
            return count, hops
        for j in range(scored, fetched):
            key = beam_key(beam.score(trail[j], factor, middle), trail[j])
            if key < keys[BEAM_STEP + beam.width - 1]:
                prefetch_bytes(address_of(links, trail[j]), links.strides[0])
                insert_key(address_of(keys, BEAM_STEP), length, key)
        scored = fetched


@inline
def _shortlist(beam: Beam, found: Collector, q: int) -> None:
    """The admitted rows of the beam's best nodes. A range takes all copies of a row at once."""
    network, shortlist, k = beam.network, beam.shortlist, found.results.k
    shortlist.restart(0)
    for place in range(BEAM_STEP, BEAM_STEP + beam.width):
        if beam.keys[place] == _EMPTY:
            break
        row, copies = network.links[beam.words[place] >> 1 & _NODE_BITS, -1], 0
        while row >= 0 and (not k or (copies < k and shortlist.counts[0] < shortlist.scores.shape[1])):
            if found.admits(q, row):
                if k or not copies:
                    shortlist.add(0, row, beam.keys[place])
                else:
                    found.refine(q, row)
                copies += 1
            row = network.twins[row] if len(network.twins) else -1
