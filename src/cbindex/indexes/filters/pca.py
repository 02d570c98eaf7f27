"""`pca`: exact filtering on the leading principal axes (Hotelling 1933), where distances can only shrink."""

import math
from typing import ClassVar

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.candidates import PendingRows
from cbindex.indexes.parameters import Parameters, parameter
from cbindex.indexes.structure import Points, Request, Structure, Walk
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import kernel
from cbindex.kernels.memory import address_of, aligned, lowest_bit
from cbindex.kernels.quantised.codes import RUN, UNBOUNDED, Coded, Codes, shape_for
from cbindex.kernels.simd import BLOCK, under
from cbindex.kernels.structs import Struct
from cbindex.learning.axes import Centring, CoordinateFrame, Projector, principal_axes, spread_evenly
from cbindex.learning.lines import frame_of
from cbindex.threads import in_parallel, slices

_SAMPLE = 8192
_CHUNK = 4096
_MOST_AXES = 1024
_GROWTH = 8


class PcaCodes(Struct):
    frame: CoordinateFrame
    axes: int
    rounding: float  # how far float32 can move a projection, as a share of the centred point's length
    codes: Codes


class Pca(Structure):
    """Rows are ruled out by their distance on the leading axes, and the rest refined by rising bound."""

    axes: int | None = parameter(None, "how many axes to keep; by default, as variance says", least=1, most=_MOST_AXES)
    variance: float = parameter(0.95, "the share of the variance to keep", least=0, most=1)

    name: ClassVar[str] = "pca"
    Arrays = PcaCodes

    def build(self, points: Points, model: None, random: np.random.Generator) -> PcaCodes:
        centring, centred = Centring.fit(points[points.sample(_SAMPLE, random)])
        variances, axes = principal_axes(centred, self.axes or _MOST_AXES)
        enough = int(np.searchsorted(np.cumsum(variances), self.variance * (centred**2).sum(axis=1).mean())) + 1
        axes = axes[:, : self.axes or enough]
        levels, width = shape_for(axes.shape[1])
        parts = [spread_evenly(axes[:, level * width : (level + 1) * width], width, random) for level in range(levels)]
        frame = frame_of(centring, np.hstack(parts), levels)
        rounding = 1e-6 * math.sqrt(points.dim * levels * width)
        coded = Coded.empty(len(points), levels, width, as_rows=True)

        def encode(part: slice) -> None:
            block = points[part]
            frame.project(block, None, coded, part.start)
            lengths = np.linalg.norm(block - centring.mean, axis=1) * centring.scale
            coded.errors[part] += np.minimum(rounding * lengths, UNBOUNDED)

        in_parallel(encode, slices(len(points), _CHUNK))
        return PcaCodes(frame, axes.shape[1], rounding, Codes.pack(coded))

    def walk(self, arrays: PcaCodes, model: None, search: Parameters, request: Request) -> Walk:
        frame = arrays.frame
        scores = aligned((RUN * BLOCK,), np.float32)
        asked = Coded.empty(1, len(frame.variances), frame.width)
        return Walk(_search, Filter(arrays, request.rows, frame.projector(), asked, PendingRows.empty(), scores))


class Filter(Struct):
    reduced: PcaCodes
    rows: int
    projector: Projector
    asked: Coded
    pending: PendingRows
    scores: Array  # float32 (RUN * BLOCK,)


@kernel(reassociate=True)
def _search(state: Filter, found: Collector) -> None:
    projector = state.projector
    codes = state.reduced.codes
    pending = state.pending
    scores = address_of(state.scores)
    scale = state.reduced.frame.centring.scale
    blocks = len(codes.errors)
    for q in range(found.size()):
        projector.load(0, found.queries.points, q, 1.0)
        projector.rotate(1)
        projector.encode(0, state.asked, 0)
        square = 0.0
        block = 0
        for j in range(projector.centred.shape[1]):
            square += np.float64(projector.centred[0, j]) ** 2
        error = state.asked.errors[0] + state.reduced.rounding * math.sqrt(square)
        while block < blocks:
            radius = min(found.reach(q) * scale * (1 + 1e-5) + error, 1e19)
            last = min(_GROWTH * block + RUN, blocks)
            limit = np.float32(radius * radius)
            slope = np.float32(2 * radius)
            while block < last and not pending.is_full():
                count = min(RUN, last - block)
                alive, norm = codes.sift(state.asked, 0, block, count, limit, slope, scores)
                while alive:
                    i = lowest_bit(alive)
                    alive &= alive - 1
                    passing = under(scores + 4 * BLOCK * i, codes.allowance(block + i, limit, slope) - norm)
                    while passing:
                        place = BLOCK * i + lowest_bit(passing)
                        passing &= passing - 1
                        if found.admits(q, BLOCK * block + place):
                            gap = math.sqrt(max(state.scores[place] + norm, 0.0)) - error - codes.errors[block + i]
                            pending.waiting.add(0, BLOCK * block + place, max(gap, 0.0))
                block += count
            pending.refine(found, q, scale * (1 + 1e-5), 0.0, 1.0)
        found.count(state.rows, 0)
