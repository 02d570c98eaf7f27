"""When a walk on a graph stops."""

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.jit import inline
from cbindex.kernels.memory import address_of
from cbindex.kernels.shortlist import NO_LIMIT, whole_blocks
from cbindex.kernels.simd import least_slot
from cbindex.kernels.structs import Struct

STRETCH = 4  # a walk expands from 1 / this to this many times the beam's width
_CLOSING = 1 / 24  # makes the nodes expanded about equal to the width, on rows with a local dimension of 24
# Places in `StopRule.state`. The first holds a place in `nearest`.
_WORST, _ADMITTED, _NORM, _RADIUS, _BOUND, _LIMIT = range(6)


class StopRule(Struct):
    """The greatest estimate that is worth expanding: a little beyond the k-th best node (Al-Jazzazi et al. 2025).

    It closes in as nodes are expanded, so that a typical query stops after about `width`, and an easy one sooner.
    """

    width: int
    depth: int  # k, or a few more
    floor: float  # added to the k-th score, which under `dot` is no distance
    nearest: Array  # float32: the `depth` least scores, negated, padded with +inf
    state: Array  # float64: see _WORST

    @classmethod
    def prepare(cls, width: int, k: int, floor: float) -> "StopRule":
        depth = max(k or 10, 5)
        return cls(width, depth, floor, np.full(whole_blocks(depth), np.inf, np.float32), np.zeros(6))

    @inline
    def restart(self, norm: float, bound: float, is_range: bool) -> None:
        """`norm` turns a score into a squared distance. `bound` is the score of a radius, or of the k-th hit so far."""
        for place in range(self.depth):
            self.nearest[place] = -NO_LIMIT
        self.state[_WORST] = 0
        self.state[_ADMITTED] = 0
        self.state[_NORM] = norm
        self.state[_RADIUS] = bound if is_range else -np.inf
        self.state[_BOUND] = np.inf if is_range else bound
        self.state[_LIMIT] = NO_LIMIT

    @inline
    def admit(self, score: np.float32) -> None:
        self.state[_ADMITTED] += 1
        if -score > self.nearest[int(self.state[_WORST])]:
            self.nearest[int(self.state[_WORST])] = -score
            self.state[_WORST] = least_slot(address_of(self.nearest), len(self.nearest))

    @inline
    def limit(self) -> np.float32:
        return np.float32(self.state[_LIMIT])

    @inline
    def update(self, expanded: int) -> None:
        """Call it after each node. It takes a power, so it acts on every fourth."""
        kth = min(-self.nearest[int(self.state[_WORST])], self.state[_BOUND])
        admitted = self.state[_ADMITTED]
        if expanded % 4 == 0 and STRETCH * expanded >= self.width and admitted >= self.depth:
            depth = self.depth * expanded / admitted  # among all nodes, filtered or not
            ratio = (self.width * (self.width / depth) ** 2 / expanded) ** _CLOSING
            limit = kth + (ratio - 1) * (max(kth + self.state[_NORM], 0) + self.floor)
            self.state[_LIMIT] = min(max(limit, self.state[_RADIUS]), NO_LIMIT)
