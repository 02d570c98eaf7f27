"""Rows as 8-bit codes, cut into levels of up to 64 axes so that a scan can stop after the leading ones.

Each row has its own scale on each level, so nothing is clipped, and a bound on its error, so that by the triangle
inequality |d(q, x) - d(q', x')| <= |q - q'| + |x - x'| a scan of the codes can rule rows out with certainty.
"""

import numpy as np

from cbindex.arrays import Allocator, Array
from cbindex.kernels import simd
from cbindex.kernels.collector import Collector
from cbindex.kernels.jit import inline, kernel, routine
from cbindex.kernels.memory import address_of, aligned, lowest_bit, prefetch_bytes
from cbindex.kernels.shortlist import NO_LIMIT, Score
from cbindex.kernels.simd import BLOCK, PANEL, ROW_TERMS, WIDEST, quantise, score_block
from cbindex.kernels.structs import Struct
from cbindex.paged import expect

RUN = 12  # blocks that `sift` takes at once: one level of them stays in the L1 cache for the next query
UNBOUNDED = np.float32(1e18)  # the error of a row too far out for float32, which makes it pass every test
_PACKED_BYTES = 1 << 27  # of codes that are read in any order: more might not be in memory together
_ROUNDING = np.float32(2e-3)  # float32 scores are off by under (this * the norms) squared


def shape_for(dim: int) -> tuple[int, int]:
    """The levels and the width that hold `dim` axes."""
    levels = -(-dim // WIDEST)
    return levels, -(-dim // (levels * PANEL)) * PANEL


class Coded(Struct):
    """Codes row by row: the form of queries, and of rows on their way into blocks."""

    peak: float  # this and the next two are as `quantise` takes them
    length: float
    offset: int
    codes: Array  # int8 (rows, levels, width), plus `offset`
    terms: Array  # float32 (rows, levels, 2): the scale, and the squared norm of the decoded level
    sums: Array  # int32 (rows, levels)
    errors: Array  # float32 (rows,)
    shares: Array  # float32 (levels,): the share of its limit that a query allows up to each level; 1 loses nothing

    @classmethod
    def empty(cls, count: int, levels: int, width: int, as_rows: bool = False, zeros: Allocator = aligned) -> "Coded":
        return cls(
            peak=simd.ROW_PEAK if as_rows else simd.QUERY_PEAK,
            length=simd.ROW_LENGTH if as_rows else simd.QUERY_LENGTH,
            offset=0 if as_rows else int(simd.QUERY_PEAK),
            codes=np.asarray(zeros((count, levels, width), np.int8)),
            terms=np.asarray(zeros((count, levels, 2), np.float32)),
            sums=np.asarray(zeros((count, levels), np.int32)),
            errors=np.asarray(zeros((count,), np.float32)),
            shares=np.ones(levels, np.float32),
        )

    @classmethod
    def of(cls, values: Array, width: int, as_rows: bool = False) -> "Coded":
        """From float32 (rows, levels * width)."""
        coded = cls.empty(len(values), values.shape[1] // width, width, as_rows)
        encode_rows(coded, 0, values)
        return coded

    @routine
    def encode(self, i: int, values: int) -> None:
        """Set row i from the float32 at an address."""
        _, levels, width = self.codes.shape
        missed = size = np.float32(0)
        for level in range(levels):
            out = address_of(self.codes, i, level)
            scale, norm, error, sums = quantise(
                values + 4 * width * level, width, self.peak, self.length, self.offset, out
            )
            self.terms[i, level, 0] = scale
            self.terms[i, level, 1] = norm
            self.sums[i, level] = sums
            missed += error
            size += norm
        self.errors[i] = np.sqrt(missed) + _ROUNDING * np.sqrt(size * (1 + levels / 16)) + np.float32(1e-15)


@kernel
def encode_rows(coded: Coded, first: int, values: Array) -> None:
    for i in range(len(values)):
        coded.encode(first + i, address_of(values, i))


class Codes(Struct):
    """Codes in blocks of 32 slots, level by level. An empty slot scores +inf."""

    blocks: Array  # uint8 (levels, blocks, 32 * (width + ROW_TERMS)), as `simd` lays them out
    errors: Array  # float32 (blocks,): the greatest of each block

    @classmethod
    def pack(
        cls, coded: Coded, rows: Array | None = None, offsets: Array | None = None, zeros: Allocator = aligned
    ) -> "Codes":
        """Slot s takes coded row rows[s], or none if that is -1. A row's offset is added to all its scores."""
        count, levels, width = coded.codes.shape
        if rows is None:
            rows = np.pad(np.arange(count, dtype=np.int32), (0, -count % BLOCK), constant_values=-1)
        blocks = zeros((levels, len(rows) // BLOCK, BLOCK * (width + ROW_TERMS)), np.uint8)
        expect(blocks, scattered=True)
        codes = cls(blocks, np.zeros(len(rows) // BLOCK, np.float32))
        offsets = np.zeros(count, np.float32) if offsets is None else np.asarray(offsets, np.float32)
        words = np.asarray(blocks).view(np.uint32)
        step = _PACKED_BYTES // (levels * width)
        for first in range(0, max(count, 1), step):
            _pack(coded, coded.codes.view(np.uint32), rows, offsets, codes, words, words.view(np.float32), first, step)
        return codes

    @inline
    def score_all(self, queries: Coded, q: int, levels: int, scores: int) -> np.float32:
        """Write every slot's squared distance, less the returned norm of the query, to the float32 at `scores`."""
        self.score_tile(queries, q, 1, levels, scores)
        norm = np.float32(0)
        for level in range(levels):
            norm += queries.terms[q, level, 1]
        return norm

    @routine
    def score_tile(self, queries: Coded, first: int, count: int, levels: int, scores: int) -> None:
        """The same for several queries, which share each read of a block. Their scores follow one another."""
        width = queries.codes.shape[2]
        _, blocks, size = self.blocks.shape
        for level in range(levels):
            start = address_of(self.blocks, level)
            for block in range(blocks):
                for place in range(count):
                    query = address_of(queries.codes, first + place, level)
                    factor = np.float32(-2) * queries.terms[first + place, level, 0]
                    after = scores + 4 * BLOCK * (blocks * place + block)
                    before = after if level else address_of(_ZEROS)
                    score_block(start + block * size, width, query, factor, before, after, NO_LIMIT)

    @inline
    def sift(
        self, queries: Coded, q: int, first: int, count: int, limit: Score, slope: Score, scores: int, found: Collector
    ) -> tuple[int, np.float32]:
        """Score up to RUN blocks as `score_all` does, but leave a block once `allowance` rules out all its rows.

        Returns a bit for each block that survived every level of `queries`, and the query's norm.
        """
        alive = (1 << count) - 1
        norm = np.float32(0)
        width = queries.codes.shape[2]
        size = self.blocks.shape[2]
        for level in range(queries.codes.shape[1]):
            query = address_of(queries.codes, q, level)
            factor = np.float32(-2) * queries.terms[q, level, 0]
            norm += queries.terms[q, level, 1]
            start = address_of(self.blocks, level, first)
            pending = alive
            alive = 0
            share = queries.shares[level]
            scored = 0
            # A lone query finds no block in the cache, and the next level lies too far off for the CPU to guess.
            is_fetching = len(queries.codes) == 1 and level + 1 < queries.codes.shape[1]
            while pending:
                i = lowest_bit(pending)
                pending &= pending - 1
                after = scores + 4 * BLOCK * i
                most = share * self.allowance(first + i, limit, slope) - norm
                before = after if level else address_of(_ZEROS)
                alive |= score_block(start + i * size, width, query, factor, before, after, most) << i
                scored += 1
                if is_fetching and alive >> i & 1:
                    prefetch_bytes(address_of(self.blocks, level + 1, first + i), size)
            found.read(scored * size)
            if not alive:
                break
        return alive, norm

    @property
    def width(self) -> int:
        return int(self.blocks.shape[2] // BLOCK - ROW_TERMS)

    @inline
    def allowance(self, block: int, limit: Score, slope: Score) -> np.float32:
        """`limit`, widened by the block's error e to limit + e * (slope + e); a slope of 0 ignores errors."""
        error = self.errors[block] if slope else np.float32(0)
        return min(np.float32(limit) + error * (np.float32(slope) + error), NO_LIMIT)


_ZEROS = np.zeros(BLOCK, np.float32)


@kernel
def _pack(
    coded: Coded,
    words: Array,
    rows: Array,
    offsets: Array,
    codes: Codes,
    out: Array,
    floats: Array,
    first: int,
    count: int,
) -> None:
    """Fill the slots of `count` rows from `first` on, and the empty ones."""
    _, levels, groups = words.shape
    for slot in range(len(rows)):
        block = slot // BLOCK
        place = slot % BLOCK
        row = rows[slot]
        if row < 0:
            floats[0, block, BLOCK * (groups + 1) + place] = np.inf
        if not first <= row < first + count:
            continue
        codes.errors[block] = max(codes.errors[block], coded.errors[row])
        for level in range(levels):
            for group in range(groups):
                out[level, block, BLOCK * group + place] = words[row, level, group]
            out[level, block, BLOCK * (groups + 2) + place] = coded.sums[row, level]
            floats[level, block, BLOCK * groups + place] = coded.terms[row, level, 0]
            floats[level, block, BLOCK * (groups + 1) + place] = coded.terms[row, level, 1] + (
                0 if level else offsets[row]
            )
