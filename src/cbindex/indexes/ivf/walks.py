"""The two walks over lists of codes: probing the nearest few, and sweeping all that may hold a hit."""

import math
from bisect import bisect_right

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.scoring import QuickAxes, QuickProjector, Ruler, rerank
from cbindex.indexes.structure import Request, Walk
from cbindex.kernels.codes import RUN, Coded
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.lists import Gather, Itinerary, Lists, Sink
from cbindex.kernels.memory import address_of, aligned, lowest_bit
from cbindex.kernels.shortlist import NO_LIMIT
from cbindex.kernels.simd import BLOCK, least_slot, under
from cbindex.kernels.structs import Struct
from cbindex.learning.axes import TILE, Frame, Projector

IMPRECISIONS = (0.0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)  # those that radii are stored for
_SWEEPERS = 512  # queries that sweep together; each keeps a score for every list
_HASTE = 0.75  # the power of the variance seen so far that a probing walk scales its limit by
_FEW_PROBES = 0.04  # of the lists
_STRETCH = 4  # a query reads at most this many times the mean number of lists
_FIRST_LISTS = 4  # read before the sweep, so that it starts with a tight bound


class Scored(Struct):
    """The levels that a probing walk reads."""

    levels: int
    quick: QuickAxes


class Coding(Struct):
    frame: Frame
    leading: int  # levels that lists are made on
    rough: Scored  # for few probes, where the lists miss more than these levels do
    fine: Scored
    length: float  # see `typical_length`

    def ruler(self, capacity: int) -> Ruler:
        return Ruler(self.frame.centring.scale, self.length, np.zeros(capacity))


class Clusters(Struct):
    lists: Lists
    radii: Array  # float32 (IMPRECISIONS, lists), on the leading levels, errors included
    rebates: Array  # float64 (lists,): what each centre's score was lowered by, at least
    peak_lifts: Array  # float64 (lists,)
    budgets: Array  # float64 (lists,): with budgets[p - 1], stored rows as queries read p lists on average
    floor: float  # see `crowding`

    def itinerary(self, asked: Coded, probes: int, adaptive: bool) -> Itinerary:
        if not adaptive or not 1 < probes < len(self.budgets):
            return Itinerary.prepare(self.lists, asked, probes)
        return Itinerary.prepare(self.lists, asked, _STRETCH * probes, float(self.budgets[probes - 1]), self.floor)


class Refiner(Sink):
    """Gives an exact distance to every row that its codes cannot rule out."""

    ruler: Ruler
    peak_lifts: Array
    scores: Array  # float32 (RUN * BLOCK,)

    @inline
    def limits(self, asked: Coded, q: int, home: int, found: Collector) -> tuple[np.float32, np.float32]:
        """The limit and slope for `Codes.allowance` that lose no row within the query's reach."""
        score, error = min(self.ruler.score(q, found.reach(q)), 1e37), np.float64(asked.errors[q])
        radius = math.sqrt(max(score + self.peak_lifts[home], 0.0))
        limit = score + 1e-5 * abs(score) + error * (2 * radius + error)
        return np.float32(min(limit, 1e38)), np.float32(2 * (radius + error))

    @inline
    def take(self, lists: Lists, asked: Coded, q: int, home: int, first: int, count: int, found: Collector) -> None:
        codes, scores = lists.codes, address_of(self.scores)
        limit, slope = self.limits(asked, q, home, found)
        alive, norm = codes.sift(asked, q, first, count, limit, slope, scores)
        while alive:
            i = lowest_bit(alive)
            alive &= alive - 1
            passing = pending = under(scores + 4 * BLOCK * i, codes.allowance(first + i, limit, slope) - norm)
            slot = BLOCK * (first + i)
            while pending:
                place = lowest_bit(pending)
                pending &= pending - 1
                if found.admits(q, lists.rows[slot + place]):
                    found.expect(lists.rows[slot + place])
                else:
                    passing ^= 1 << place
            while passing:
                found.refine(q, lists.rows[slot + lowest_bit(passing)])
                limit, slope = self.limits(asked, q, home, found)
                passing &= passing - 1 & under(scores + 4 * BLOCK * i, codes.allowance(first + i, limit, slope) - norm)


class Sweep(Struct):
    clusters: Clusters
    projector: Projector
    itinerary: Itinerary
    refiner: Refiner
    probing: bool  # read the itinerary's lists only
    radii: Array  # float32 (lists,)
    gaps: Array  # float32 (_SWEEPERS, centre slots + 16): how far each list is at least; +inf once it is read


def sweeping(
    clusters: Clusters, coding: Coding, request: Request, imprecision: float, probes: int = 0, adaptive: bool = False
) -> Walk:
    frame = coding.frame
    asked = Coded.empty(request.capacity, len(frame.variances), frame.width)
    itinerary = clusters.itinerary(asked, max(probes, 1), adaptive)
    refiner = Refiner(coding.ruler(request.capacity), clusters.peak_lifts, aligned((RUN * BLOCK,), np.float32))
    radii = clusters.radii[bisect_right(IMPRECISIONS, imprecision) - 1]
    gaps = aligned(
        (min(request.capacity, _SWEEPERS), len(itinerary.scores) + 16), np.float32
    )  # padded against aliasing
    return Walk(_sweep, Sweep(clusters, frame.projector(), itinerary, refiner, probes > 0, radii, gaps))


@kernel(reassociate=True)
def _sweep(sweep: Sweep, found: Collector) -> None:
    projector, itinerary, size, points = sweep.projector, sweep.itinerary, found.size(), found.queries.points
    for start in range(0, size, TILE):
        count = min(TILE, size - start)
        for place in range(count):
            projector.load(place, points, start + place, sweep.refiner.ruler.start(points, start + place))
        projector.rotate(count)
        for place in range(count):
            projector.encode(place, itinerary.asked, start + place)
    if sweep.probing:
        for q in range(size):
            itinerary.choose(q)
        itinerary.visit(size, sweep.refiner, found)
        return
    for start in range(0, size, _SWEEPERS):
        _sweep_group(sweep, found, start, min(_SWEEPERS, size - start))


@inline
def _sweep_group(sweep: Sweep, found: Collector, start: int, count: int) -> None:
    clusters, itinerary, gaps, ruler = sweep.clusters, sweep.itinerary, sweep.gaps, sweep.refiner.ruler
    lists, asked, scores = clusters.lists, itinerary.asked, itinerary.scores
    homes = len(lists.sizes)
    for i in range(count):
        q = start + i
        norm = lists.centres.score_all(asked, q, len(lists.centres.blocks), address_of(scores))
        for home in range(homes):
            square = max(np.float32(scores[home] + norm + clusters.rebates[home]), np.float32(0))
            gaps[i, home] = max(math.sqrt(square) - sweep.radii[home] - asked.errors[q], np.float32(0))
        for _ in range(_FIRST_LISTS if found.results.k and homes > 4 * _FIRST_LISTS else 0):
            home = least_slot(address_of(scores), len(scores))
            scores[home] = gaps[i, home] = np.inf
            itinerary.visitors[0] = q
            itinerary.read(home, home, 0, 1, sweep.refiner, found)
    for home in range(homes):
        visitors = 0
        for i in range(count):
            reach = min(ruler.score(start + i, found.reach(start + i)) + clusters.peak_lifts[home], 1e300)
            itinerary.visitors[visitors] = start + i
            visitors += int(float(gaps[i, home]) ** 2 <= reach)
        itinerary.read(home, min(home + 1, homes - 1), 0, visitors, sweep.refiner, found)


class Probe(Struct):
    projector: QuickProjector
    itinerary: Itinerary
    gather: Gather
    ruler: Ruler
    peak_lift: float
    spreads: float  # see `rerank`


def probing(clusters: Clusters, coding: Coding, request: Request, probes: int, adaptive: bool) -> Walk:
    if not request.k:
        return sweeping(clusters, coding, request, 0.0, probes, adaptive)
    capacity, width = request.capacity, coding.frame.width
    scored = coding.rough if probes < _FEW_PROBES * len(clusters.budgets) else coding.fine
    itinerary = clusters.itinerary(Coded.empty(capacity, scored.levels, width), probes, adaptive)
    if not coding.length:  # a row that has used up most of the limit early on will hardly stay under it
        variances = np.cumsum(coding.frame.variances[: scored.levels]) + 1e-30
        itinerary.asked.shares[:] = (variances / variances[-1]) ** (_HASTE if len(coding.frame.panels) else 0)
    gather = Gather.prepare(capacity, min(_finalists(request.k, probes), request.rows))
    projector = scored.quick.projector()
    return Walk(
        _probe,
        Probe(
            projector,
            itinerary,
            gather,
            coding.ruler(capacity),
            float(clusters.peak_lifts.max()),
            0.8 + 0.3 * math.log2(probes),
        ),
    )


def _finalists(k: int, probes: int) -> int:
    """More of them as the effort grows, so that what the leading levels miss does not cap the recall."""
    return round((k + 4) * (1.2 + 0.1 * math.sqrt(probes)))


@kernel(reassociate=True)
def _probe(probe: Probe, found: Collector) -> None:
    itinerary, shortlist, points = probe.itinerary, probe.gather.shortlist, found.queries.points
    for q in range(found.size()):
        itinerary.asked.encode(q, probe.projector.project(points, q, probe.ruler.start(points, q)))
        itinerary.choose(q)
        shortlist.restart(q)
        # Hits from earlier segments already rule out most of this one.
        score, error = min(probe.ruler.score(q, found.reach(q)), 1e37), 2 * itinerary.asked.errors[q]
        shortlist.limits[q] = min(score + error * (2 * math.sqrt(max(score + probe.peak_lift, 0.0)) + error), NO_LIMIT)
    itinerary.visit(found.size(), probe.gather, found)
    for q in range(found.size()):
        rerank(found, q, probe.ruler, shortlist, q, itinerary.lists.rows, probe.spreads)
