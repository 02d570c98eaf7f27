"""The walk that the trees share: best first (Hjaltason and Samet 1995) or depth first (Roussopoulos et al. 1995).

An exact distance costs a cache miss, so k-NN first finds the k least float32 scores and offers only those rows. The
collector's reach then shows whether that was enough. If not, as with many ties, a second pass offers rows as it
meets them, which is also how a range is answered.
"""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.structure import Request, Walk
from cbindex.indexes.trees.common.blocks import (
    KEY_RUN,
    LANES,
    STAGE,
    add_sphere_scores,
    box_scores,
    insert_keys,
    make_keys,
    point_scores,
    score_of,
)
from cbindex.indexes.trees.common.frontier import LOWER, NOWHERE, Frontier
from cbindex.indexes.trees.common.tree import Tree
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import LINE, address_of, aligned, lowest_bit, prefetch, prefetch_bytes
from cbindex.kernels.structs import Struct

_MOST_GATHERED = 512  # past this k, the collector's heap is quicker than a sorted list
_VACANT = 0x7F800000 << 32  # the key of an infinite score


class Walker(Struct):
    tree: Tree
    frontier: Frontier
    limit_share: float  # a node is skipped beyond this share of the limit; under 1 for (1 + epsilon) search
    k: int  # how many rows the first pass gathers; 0 for no first pass
    nearest: Array  # int64 (over k,): ascending keys, each a score and a row
    query: Array  # float32 (1, dim)
    work: Array  # float64 (dim,)
    scores: Array  # float32 (16,): of the block being scanned
    keys: Array  # int64 (16,): likewise

    @inline
    def search(self, found: Collector, q: int, margin: float, gathering: bool, offered: int) -> np.float32:
        """One pass over the tree, which leaves out the first `offered` of `nearest`. Returns its last limit."""
        tree = self.tree
        frontier = self.frontier
        limit = tree.transform.limit(found.reach(q), margin)
        link = tree.root
        size = 0
        blocks = 0
        nodes = 0
        while True:
            nodes += 1
            if link >= 0:
                self._bound_children(link >> 32, link & LOWER, limit)
                size = frontier.add(size, link >> 32, link & LOWER, limit)
            else:
                first, stop = ~link >> 32, ~link & LOWER
                blocks += stop - first
                limit = self._scan(found, q, first, stop, limit, margin, gathering, offered)
            size, entry = frontier.take(size, np.float32(limit * self.limit_share))
            if entry == NOWHERE:
                found.count(LANES * blocks, nodes)
                return limit
            link = tree.links[entry]
            entry = frontier.upcoming(size)
            self._expect(link)
            if entry != NOWHERE:
                self._expect(tree.links[entry])

    @inline
    def _expect(self, link: int) -> None:
        """Start loading a leaf's rows and leading axes."""
        if link >= 0:
            return
        tree = self.tree
        for block in range(~link >> 32, ~link & LOWER):
            prefetch_bytes(address_of(tree.points, block), LINE * min(tree.points.shape[1], STAGE))
            prefetch(address_of(tree.rows, block))

    @inline
    def _bound_children(self, first: int, stop: int, limit: np.float32) -> None:
        tree = self.tree
        query = address_of(self.query)
        p = np.float32(self.tree.transform.p)
        for block in range(first, stop):
            out = address_of(self.frontier.scores, block)
            prefetch_bytes(address_of(tree.links, LANES * block), 8 * LANES)
            within = box_scores(address_of(tree.boxes, block), tree.boxes.shape[1] >> 1, query, p, limit, out)
            if tree.spheres.shape[1] and within:
                axes = tree.spheres.shape[1] - 1
                shrink = np.float32(1 - tree.transform.rounding())
                add_sphere_scores(address_of(tree.spheres, block), axes, query, p, shrink, tree.apart, out)

    @inline
    def _scan(
        self,
        found: Collector,
        q: int,
        first: int,
        stop: int,
        limit: np.float32,
        margin: float,
        gathering: bool,
        offered: int,
    ) -> np.float32:
        tree = self.tree
        nearest = self.nearest
        restricted = found.restricts()
        dim = tree.points.shape[1]
        p = np.float32(tree.transform.p)
        for block in range(first, stop):
            points = address_of(tree.points, block)
            within = point_scores(points, dim, address_of(self.query), p, limit, address_of(self.scores))
            if not within:
                continue
            make_keys(address_of(self.scores), address_of(tree.rows, block), address_of(self.keys))
            lanes = within if restricted or not gathering else 0
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                if not found.admits(q, tree.rows[block, lane]):
                    within ^= 1 << lane
                elif not gathering and not self._holds(self.keys[lane], offered):
                    found.refine(q, tree.rows[block, lane])
            if not gathering:
                limit = tree.transform.limit(found.reach(q), margin)
            elif within:
                insert_keys(address_of(nearest), len(nearest), address_of(self.keys), within)
                limit = min(limit, tree.transform.likely_limit(score_of(nearest[self.k - 1]), margin))
        return limit

    @inline
    def _holds(self, key: int, count: int) -> bool:
        while count and self.nearest[count - 1] > key:
            count -= 1
        return bool(count > 0 and self.nearest[count - 1] == key)

    @inline
    def offer_nearest(self, found: Collector, q: int, limit: np.float32) -> int:
        """Returns how many were within the limit. The farthest goes first, which leaves the hits in heap order."""
        nearest = self.nearest
        count = 0
        while count < len(nearest) and score_of(nearest[count]) <= limit:
            found.expect(nearest[count] & LOWER)
            count += 1
        for place in range(count - 1, -1, -1):
            found.refine(q, nearest[place] & LOWER)
        return count


@kernel
def _walk(walker: Walker, found: Collector) -> None:
    transform = walker.tree.transform
    nearest = walker.nearest
    for q in range(found.size()):
        margin = transform.place(found.queries.points, q, walker.work, walker.query, 0)
        for place in range(len(nearest)):
            nearest[place] = _VACANT
        gathering = walker.k > 0
        offered = 0
        while True:
            limit = walker.search(found, q, margin, gathering, offered)
            if not gathering:
                break
            gathering = False
            offered = walker.offer_nearest(found, q, limit)
            needed = transform.limit(found.reach(q), margin)
            if needed <= limit and needed < score_of(nearest[len(nearest) - 1]):
                break


def limit_share(epsilon: float, p: float) -> float:
    """The share of the limit beyond which (1 + epsilon) search skips a region (Arya et al. 1998)."""
    return 1 / (1 + epsilon) ** 2 if p == 2 else 1 / (1 + epsilon)


def tree_walk(tree: Tree, request: Request, depth_first: bool, epsilon: float) -> Walk:
    dim = tree.points.shape[1]
    k = request.k if request.k <= _MOST_GATHERED and not tree.transform.roots else 0
    nearest = aligned(((k // KEY_RUN + 1) * KEY_RUN,), np.int64)
    walker = Walker(
        tree,
        Frontier.empty(len(tree.boxes), depth_first),
        limit_share(epsilon, tree.transform.p),
        k,
        nearest,
        query=aligned((1, dim), np.float32),
        work=aligned((dim,), np.float64),
        scores=aligned((LANES,), np.float32),
        keys=aligned((LANES,), np.int64),
    )
    return Walk(_walk, walker)
