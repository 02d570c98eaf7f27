"""SIMD primitives on blocks of 16 points or regions, stored as float32[axes][16].

A *score* is an Lp distance, squared if p is 2. Each primitive branches on p, so that a walk compiles once.
"""

from collections.abc import Callable
from types import NoneType

from numpy import float32

from cbindex.kernels.emit import F32, F64, I1, I32, I64, Emitter, Value, Vector, constant, primitive
from cbindex.kernels.memory import LINE

LANES = 16
KEY_RUN = 12  # keys that `insert_keys` holds in registers
STAGE = 8  # axes between two looks at whether a whole block is already beyond the limit
_FLOATS = Vector(F32, LANES)
_WHOLES = Vector(I32, LANES)
_INFINITY = float("inf")

Gap = Callable[[Value], Value]  # from an axis to the 16 differences along it


def _line(b: Emitter, block: Value, axis: Value, kind: Vector = _FLOATS) -> Value:
    return b.read(kind, block, b.mul(axis, I64(LINE)))


def _spread(b: Emitter, values: Value, axis: Value) -> Value:
    return b.splat(b.read(F32, values, b.mul(axis, I64(4))), LANES)


def _positive(b: Emitter, values: Value) -> Value:
    """Zero where negative or NaN."""
    return b.greatest(values, constant(values, 0.0))


def _within(b: Emitter, scores: Value, limit: Value) -> Value:
    return b.bits(b.fcmp_ordered("<=", scores, b.splat(limit, LANES)))


def _scores(b: Emitter, gap: Gap, axes: Value, p: Value, limit: Value) -> Value:
    """If every lane passes `limit` early, these are the scores of the leading axes alone."""
    total = b.variable(_FLOATS([0.0] * LANES))

    def accumulate(step: Callable[[Value, Value], Value]) -> None:
        with b.loop(axes, STAGE) as first:
            end = b.add(first, I64(STAGE))
            with b.loop(b.select(b.icmp_signed("<", end, axes), end, axes), 1, first) as axis:
                b.update(total, step, gap(axis))
            with (
                b.if_then(b.icmp_signed("<", end, axes)),
                b.if_then(b.icmp_signed("==", _within(b, b.load(total), limit), I64(0))),
            ):
                b.branch(done)
        b.branch(done)

    def any_order() -> None:
        """Gaps are divided by the widest, so that no power overflows."""
        widest = b.variable(_FLOATS([1e-30] * LANES))
        with b.loop(axes) as axis:
            b.update(widest, b.greatest, b.math("fabs", gap(axis)))
        with b.loop(axes) as axis:
            share = b.fdiv(b.math("fabs", gap(axis)), b.load(widest))
            b.update(total, b.fadd, b.math("pow", share, b.splat(p, LANES)))
        b.store(b.fmul(b.load(widest), b.math("pow", b.load(total), b.splat(b.fdiv(F32(1), p), LANES))), total)
        b.branch(done)

    done = b.append_basic_block()
    steps = {
        2.0: lambda sums, gaps: b.math("fmuladd", gaps, gaps, sums),
        1.0: lambda sums, gaps: b.fadd(sums, b.math("fabs", gaps)),
        _INFINITY: lambda sums, gaps: b.greatest(sums, b.math("fabs", gaps)),
    }
    for order, step in steps.items():
        with b.if_then(b.fcmp_ordered("==", p, F32(order)), likely=order == 2):
            accumulate(step)
    any_order()
    b.position_at_end(done)
    return b.load(total)


def _report(b: Emitter, scores: Value, limit: Value, out: Value) -> Value:
    b.write(scores, out)
    return _within(b, scores, limit)


@primitive(int, int, int, int, float32, float32, int)
def point_scores(b: Emitter, block: Value, axes: Value, query: Value, p: Value, limit: Value, out: Value) -> Value:
    """Write the scores of a block of points to `out`. Returns a bit for each that is within `limit`."""
    scores = _scores(b, lambda axis: b.fsub(_spread(b, query, axis), _line(b, block, axis)), axes, p, limit)
    return _report(b, scores, limit, out)


@primitive(int, int, int, int, float32, float32, int)
def box_scores(b: Emitter, block: Value, axes: Value, query: Value, p: Value, limit: Value, out: Value) -> Value:
    """As `point_scores`, for the MinDist of boxes. Each axis has a line of lows, then a line of highs."""

    def gap(axis: Value) -> Value:
        asked = _spread(b, query, axis)
        line = b.add(axis, axis)
        nearest = b.greatest(b.least(asked, _line(b, block, b.add(line, I64(1)))), _line(b, block, line))
        return b.fsub(asked, nearest)

    return _report(b, _scores(b, gap, axes, p, limit), limit, out)


@primitive(NoneType, int, int, int, float32, float32, bool, int)
def add_sphere_scores(
    b: Emitter, block: Value, axes: Value, query: Value, p: Value, shrink: Value, apart: Value, out: Value
) -> None:
    """Raise the scores at `out` to the MinDist of spheres, or add it to them if the two span axes `apart`.

    A line of radii follows the centres. An axis on which a centre is NaN is ignored. `shrink` covers rounding.
    """

    def gap(axis: Value) -> Value:
        return _positive(b, b.math("fabs", b.fsub(_spread(b, query, axis), _line(b, block, axis))))

    squared = b.fcmp_ordered("==", p, F32(2))
    before = b.read(_FLOATS, out)
    scores = _scores(b, gap, axes, p, F32(_INFINITY))
    to_centre = b.fmul(b.select(squared, b.math("sqrt", scores), scores), b.splat(shrink, LANES))
    outside = _positive(b, b.fsub(to_centre, _line(b, block, axes)))
    scores = b.select(squared, b.fmul(outside, outside), outside)
    b.write(b.select(apart, b.fadd(before, scores), b.greatest(before, scores)), out)


@primitive(int, int, int, int, int, int, float32, float32, int)
def cell_scores(
    b: Emitter, block: Value, bits: Value, grid: Value, axes: Value, query: Value, p: Value, limit: Value, out: Value
) -> Value:
    """As `box_scores`, for cells whose numbers are packed in lines of uint32, `bits` (a power of two) to an axis.

    `grid` holds three float32 per axis: the middle of cell 0, the step, and half a cell's width.
    """
    mask = b.splat(b.trunc(b.sub(b.shl(I64(1), bits), I64(1)), I32), LANES)

    def gap(axis: Value) -> Value:
        place = b.mul(axis, bits)
        words = _line(b, block, b.lshr(place, I64(5)), _WHOLES)
        cells = b.and_(b.lshr(words, b.splat(b.trunc(b.and_(place, I64(31)), I32), LANES)), mask)
        origin, step, half = (_spread(b, grid, b.add(b.mul(axis, I64(3)), I64(i))) for i in range(3))
        offsets = b.math("fmuladd", b.sitofp(cells, _FLOATS), step, b.fsub(origin, _spread(b, query, axis)))
        return _positive(b, b.fsub(b.math("fabs", offsets), half))

    return _report(b, _scores(b, gap, axes, p, limit), limit, out)


@primitive(int, float32)
def bits_of(b: Emitter, score: Value) -> Value:
    """Scores are never negative, so their bits sort as they do."""
    return b.zext(b.bitcast(score, I32), I64)


@primitive(float32, int)
def score_of(b: Emitter, key: Value) -> Value:
    """The score whose bits are the upper half of `key`."""
    return b.bitcast(b.trunc(b.lshr(key, I64(32)), I32), F32)


@primitive(int, int)
def least_tagged(b: Emitter, scores: Value) -> Value:
    """The bits of the least of 16 scores, with its lane in place of the last four."""
    tagged = b.or_(b.and_(b.read(_WHOLES, scores), _WHOLES([-LANES] * LANES)), _WHOLES(list(range(LANES))))
    return b.zext(b.llvm(f"vector.reduce.umin.v{LANES}i32", I32, tagged), I64)


@primitive(NoneType, int, int)
def strike(b: Emitter, scores: Value, lane: Value) -> None:
    """Set one of 16 scores to infinity. A lone or masked store would stall the read that follows."""
    chosen = b.icmp_signed("==", _WHOLES(list(range(LANES))), b.splat(b.trunc(lane, I32), LANES))
    held = b.read(_FLOATS, scores)
    b.write(b.fadd(held, b.select(chosen, constant(held, _INFINITY), constant(held, 0.0))), scores)


@primitive(NoneType, int, int, int)
def make_keys(b: Emitter, scores: Value, rows: Value, out: Value) -> None:
    """Write 16 int64 keys, each with a score's bits above an int32 row."""
    halves = [lane + side for lane in range(LANES) for side in (0, LANES)]
    b.write(b.pick(b.read(_WHOLES, rows), halves, b.read(_WHOLES, scores)), out)


@primitive(NoneType, int, int, int, int)
def insert_keys(b: Emitter, kept: Value, count: Value, keys: Value, chosen: Value) -> None:
    """Merge the `keys` whose bits are set in `chosen` into `count` ascending ones, and drop as many of the greatest.

    A run of kept keys stays in registers, and what falls off its end replaces the key, for the next run. Keys are
    compared as float64, which orders them alike and has a minimum in every instruction set.
    """
    doubles = Vector(F64, 4)
    offsets = range(0, 8 * KEY_RUN, 32)
    with b.loop(b.mul(count, I64(8)), 8 * KEY_RUN) as start:
        run = b.add(kept, start)
        slots = [b.variable(b.read(doubles, run, offset)) for offset in offsets]
        left = b.variable(chosen)
        again = b.append_basic_block()
        done = b.append_basic_block()
        b.branch(again)
        b.position_at_end(again)
        place = b.mul(b.cttz(b.load(left), I1(1)), I64(8))
        key = b.read(F64, keys, place)
        held = [b.load(slot) for slot in slots]
        b.write(b.greatest(b.extract_element(held[-1], I32(3)), key), keys, place)
        for slot, earlier, these in zip(slots, [doubles([0.0] * 4), *held], held, strict=False):
            b.store(b.least(b.greatest(b.pick(earlier, [3, 4, 5, 6], these), b.splat(key, 4)), these), slot)
        b.update(left, b.and_, b.sub(b.load(left), I64(1)))
        b.cbranch(b.icmp_signed("!=", b.load(left), I64(0)), again, done)
        b.position_at_end(done)
        for slot, offset in zip(slots, offsets, strict=True):
            b.write(b.load(slot), run, offset)
