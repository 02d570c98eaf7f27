"""The entries that a search has bounded but not yet visited, in best-first or depth-first order.

Only the nearest entry of a block is queued, and the next takes its place when it leaves, so opening a node costs
one push and not one per child. A key is the entry's score and lane in the upper half, and its block in the lower.
"""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.trees.common.blocks import LANES, bits_of, least_tagged, strike
from cbindex.kernels.jit import inline
from cbindex.kernels.memory import address_of, aligned
from cbindex.kernels.structs import Struct

LOWER = (1 << 32) - 1
NOWHERE = -1
_LAST = (1 << 63) - 1


class Frontier(Struct):
    """Its methods take how many items are pending, and return how many then are."""

    depth_first: bool
    scores: Array  # float32 (blocks, 16), filled in by the walk before it calls `add`
    pending: Array  # int64: a min-heap of keys; if depth first, a stack of the open nodes' spans of blocks

    @classmethod
    def empty(cls, blocks: int, depth_first: bool) -> "Frontier":
        return cls(depth_first, aligned((blocks, LANES), np.float32), np.zeros(blocks + 2, np.int64))

    @inline
    def add(self, size: int, first: int, stop: int, limit: np.float32) -> int:
        """Take in the entries of a node, whose blocks have just been scored."""
        pending = self.pending
        if self.depth_first:
            pending[size] = first << 32 | stop
            return size + 1
        for block in range(first, stop):
            key = self._queue_key(block)
            if key <= _last_key(limit):
                place = size
                while place and pending[place - 1 >> 1] > key:
                    pending[place] = pending[place - 1 >> 1]
                    place = place - 1 >> 1
                pending[place] = key
                size += 1
        return size

    @inline
    def take(self, size: int, limit: np.float32) -> tuple[int, int]:
        """Also returns the next entry within `limit`, as 16 * block + lane, or NOWHERE."""
        pending = self.pending
        last = _last_key(limit)
        while self.depth_first and size:
            key = _LAST
            for block in range(pending[size - 1] >> 32, pending[size - 1] & LOWER):
                key = min(key, self._queue_key(block))
            if key <= last:
                strike(address_of(self.scores, key & LOWER), key >> 32 & LANES - 1)
                return size, entry_of(key)
            size -= 1
        if not size or pending[0] > last:
            return 0, NOWHERE
        key = pending[0]
        strike(address_of(self.scores, key & LOWER), key >> 32 & LANES - 1)
        successor = self._queue_key(key & LOWER)
        if successor > last:
            size -= 1
            successor = pending[size]
        pending[size] = _LAST  # so that every parent has two children
        place = 0
        child = 1
        while child < size:
            child += pending[child + 1] < pending[child]
            if pending[child] >= successor:
                break
            pending[place] = pending[child]
            place = child
            child = 2 * child + 1
        pending[place] = successor
        return size, entry_of(key)

    @inline
    def upcoming(self, size: int) -> int:
        """The entry that `take` will probably return next, or NOWHERE."""
        return entry_of(self.pending[0]) if size and not self.depth_first else NOWHERE

    @inline
    def _queue_key(self, block: int) -> int:
        return least_tagged(address_of(self.scores, block)) << 32 | block


@inline
def entry_of(key: int) -> int:
    return (key & LOWER) * LANES + (key >> 32 & LANES - 1)


@inline
def _last_key(limit: np.float32) -> int:
    return (bits_of(limit) | LANES - 1) << 32 | LOWER
