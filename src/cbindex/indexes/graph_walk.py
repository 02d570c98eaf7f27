"""Beam search on a graph of 4-bit records."""

import math

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.scoring import QuickProjector, Ruler, rerank
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.lists import least_slot
from cbindex.kernels.memory import LINE, address_of, aligned, lowest_bit, prefetch, prefetch_bytes, read
from cbindex.kernels.nibbles import (
    BEAM_STEP,
    GROUP,
    MIDDLE,
    append_unseen,
    beam_key,
    insert_key,
    score_records,
    unexpanded,
)
from cbindex.kernels.shortlist import NO_LIMIT, Shortlist, whole_blocks
from cbindex.kernels.simd import BLOCK, QUERY_PEAK, quantise
from cbindex.kernels.structs import Struct

_NODE_BITS = (1 << 28) - 1
_EMPTY = 2.0**127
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
    seen: Array  # uint32: a bit per node
    trail: Array  # int32: every node seen, in order; any valid node beyond
    scores: Array  # float32 (whole blocks of gates,)

    @classmethod
    def prepare(cls, network: Network, projector: QuickProjector, ruler: Ruler, width: int, k: int) -> "Beam":
        count, size = network.records.shape
        ranking = Shortlist.empty(1, max(width // 2, k) + 1), width, 2.5 + 0.5 * math.log2(max(width / max(k, 5), 1))
        keys = aligned((BEAM_STEP + whole_blocks(width),), np.float64)
        keys[:BEAM_STEP] = -np.inf
        seen, trail = np.zeros(count // 32 + 1, np.uint32), np.zeros(count + whole_blocks(len(network.gates)), np.int32)
        scratch = keys, keys.view(np.int64), seen, trail, np.zeros(whole_blocks(len(network.gates)), np.float32)
        return cls(network, projector, ruler, *ranking, aligned((2 * size,), np.int8), *scratch)

    @inline
    def visit(self, nodes: int, number: int, count: int) -> int:
        """Put the unseen of `number` nodes at an address on the trail, and start fetching them. Returns its length."""
        records, seen, trail = self.network.records, self.seen, self.trail
        length = count + append_unseen(nodes, number, address_of(seen), address_of(trail, count))
        for place in range(np.uint64(count), np.uint64(length)):
            node = np.uint32(trail[place])
            seen[node >> np.uint32(5)] |= np.uint32(1) << (node & np.uint32(31))
            prefetch(address_of(records, node))
        for place in range(count, length if records.shape[1] > LINE else 0):
            prefetch_bytes(address_of(records, trail[place]) + LINE, records.shape[1] - LINE)
        return length

    @inline
    def score(self, nodes: int, factor: np.float32, middle: np.float32, limit: np.float32, out: int) -> int:
        records, query = self.network.records, address_of(self.query)
        return score_records(address_of(records), records.shape[1], nodes, query, factor, middle, limit, out)

    @inline
    def enter(self, count: int, factor: np.float32, middle: np.float32) -> int:
        """Put the nodes behind the nearest gates on the trail: more gates for a wider beam."""
        network, scores, starts = self.network, self.scores, self.network.entrance_starts
        for gate in range(len(network.gates)):
            self.trail[count + gate] = network.gates[gate]
        for gate in range(0, len(network.gates), GROUP):
            self.score(address_of(self.trail, count + gate), factor, middle, NO_LIMIT, address_of(scores, gate))
        for gate in range(len(network.gates), len(scores)):
            scores[gate] = np.inf
        for _ in range(min(1 + self.width // _BEAM_PER_GATE, len(network.gates))):
            gate = least_slot(address_of(scores), len(scores))
            scores[gate] = np.inf
            count = self.visit(address_of(network.entrances, starts[gate]), starts[gate + 1] - starts[gate], count)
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
        scale, _, _, sums = quantise(values, len(query), QUERY_PEAK, 1e9, 0, address_of(query))
        factor, middle = np.float32(-2 * scale), np.float32(MIDDLE * (np.int16(sums) + (sums >> 16)))
        count = 0
        for place in range(hidden.shape[1]):
            count = beam.visit(address_of(network.nodes, hidden[q, place]), 1, count)
        count, hops = _explore(beam, count, beam.enter(count, factor, middle), factor, middle)
        for place in range(count):
            beam.seen[np.uint32(beam.trail[place]) >> np.uint32(5)] = 0
        found.count(count + len(network.gates), hops)
        _shortlist(beam, found, q)
        rerank(found, q, beam.ruler, beam.shortlist, 0, network.links[0, :0], beam.spreads)


@inline
def _explore(beam: Beam, scored: int, count: int, factor: np.float32, middle: np.float32) -> tuple[int, int]:
    """Walk from the nodes in trail[scored:count]. Returns the trail's length and the number of nodes expanded.

    One node's neighbours are fetched while the last one's are scored, so that the wait for memory is hidden.
    """
    links, keys, trail, scores = beam.network.links, beam.keys, beam.trail, address_of(beam.scores)
    hops, length, last = 0, -(-beam.width // BEAM_STEP) * BEAM_STEP, np.uint64(BEAM_STEP + beam.width - 1)
    for place in range(BEAM_STEP, len(keys)):
        keys[place] = _EMPTY
    while True:
        fetched, place = count, beam.next_place()
        if place < beam.width:
            beam.words[BEAM_STEP + place] -= 1
            node, hops = beam.words[BEAM_STEP + place] >> 1 & _NODE_BITS, hops + 1
            count = beam.visit(address_of(links, node), links.shape[1] - 1, count)
        elif scored == count:
            return count, hops
        for first in range(scored, fetched, BLOCK):
            passing, limit = 0, np.float32(keys[last])
            for i in range(0, min(fetched - first, BLOCK), GROUP):
                passing |= beam.score(address_of(trail, first + i), factor, middle, limit, scores + 4 * i) << i
            passing &= (1 << min(fetched - first, BLOCK)) - 1
            while passing:
                i = lowest_bit(passing)
                passing &= passing - 1
                node = read(address_of(trail, first + i), trail)
                prefetch_bytes(address_of(links, node), links.strides[0])
                insert_key(address_of(keys, BEAM_STEP), length, beam_key(read(scores + 4 * i, beam.scores), node))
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
