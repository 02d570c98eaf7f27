"""Finding the queries that lie among deleted or filtered rows, and need the effort for more neighbours than planned.

If a share s of the rows is admitted, a plan for *depth* neighbours reaches to the rank depth / s among all rows. A
query's *demand* is the depth that would reach to its k-th hit.

A *hub* is a row with very many copies. To miss it costs a query all its hits, and the stored rows that measure an
index seldom have it among theirs. So each query is compared with the segment's hubs.
"""

import math

from cbindex.arrays import Array
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.structs import Struct

# A query is looked into once it has met this many times the refused rows that the share explains. Less would spend
# distances on mere chance.
_SUSPECT_RATIO = 1.5
_HOPELESS = 2.5  # times the tolerance, is taken as the demand of a walk that met next to no admitted row
_EVERYTHING = 1e9  # a demand that only an exact search meets
_DEEPER = 4  # the ratio between the depths that have plans


class Demand(Struct):
    share: float
    tolerance: float
    hubs: Array  # int32 (hubs, some of their rows)
    demands: Array  # float64 (capacity,), the greatest on any segment; 0 where it is within the tolerance


def tolerance(k: int, depth: int) -> float:
    """The demand that a plan still meets. Its safety margin covers a little more than it was made for.

    But recall falls with the rank, and a query that is asked again has all its hits near the end of the depth.
    """
    return 1.3 * depth + 3 if depth <= max(k, 10) else 0.8 * depth


def deeper(depth: int, demand: float) -> int:
    """The depth to ask a query again with."""
    return int(depth * _DEEPER ** max(math.ceil(math.log(1.5 * demand / depth, _DEEPER)), 1))


@kernel
def weigh_demand(demand: Demand, found: Collector) -> None:
    """Call it after a segment's walk."""
    refusals = found.refusals
    share = demand.share
    for q in range(found.size()):
        hits = found.results.k or found.results.counts[q]
        refused = refusals.refused[q]
        surplus = share * refused - _SUSPECT_RATIO * (1 - share) * refusals.admitted[q]
        if found.results.k and _misses_hub(demand.hubs, found, q):
            demand.demands[q] = _EVERYTHING
            continue
        if found.is_hopeless(q):
            demand.demands[q] = max(demand.demands[q], _HOPELESS * demand.tolerance)
            continue
        if hits + surplus <= demand.tolerance or not refused:
            continue
        sampled = min(refused, refusals.sample.shape[1])
        nearer = 0
        for place in range(sampled):
            found.expect(refusals.sample[q, place])
        for place in range(sampled):
            nearer += found.is_hit(q, refusals.sample[q, place])
        needed = share * (hits + refused * nearer / sampled)
        if needed > demand.tolerance:
            demand.demands[q] = max(demand.demands[q], needed)


@inline
def _misses_hub(hubs: Array, found: Collector, q: int) -> bool:
    """Had the walk found a hub that is nearer than the k-th hit, its copies would be all the hits."""
    for hub in range(len(hubs)):
        for place in range(hubs.shape[1]):
            if found.admits(q, hubs[hub, place]):
                if found.is_hit(q, hubs[hub, place]) and found.measured[0] < found.results.bounds[q]:
                    return True
                break
    return False
