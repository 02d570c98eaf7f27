"""Primitives for walking a graph: records of 4-bit codes, and a sorted beam.

A record is whole cache lines. Byte j of a line holds axis j in its low half and axis 64 + j in its high half; the
last 8 bytes of the record are a float32 scale and bias instead, and a query is zero on those axes.
"""

from types import NoneType

import numpy as np
from numpy import float32

from cbindex.arrays import Array
from cbindex.kernels.emit import F32, F64, I8, I16, I32, I64, Emitter, Value, Vector, constant, primitive
from cbindex.kernels.memory import LINE
from cbindex.kernels.simd import ByteProducts

AXES_PER_LINE = 2 * LINE
MIDDLE = 7.5  # a code c stands for (c - MIDDLE) * scale
GROUP = 8  # records scored together
BEAM_STEP = 8  # a beam's length is a multiple of this
_STEP = 0.335  # in deviations: the uniform 16-level quantiser with the least error on Gaussian values (Max 1960)


def coded_axes(lines: int) -> Array:
    """A bool per axis of a record: whether it holds a code."""
    used = np.ones((lines, 2, LINE), bool)
    used[-1, :, -8:] = False
    return used.ravel()


def records_of(values: Array, biases: Array) -> Array:
    """uint8 (rows, lines * 64) from float32 (rows, lines * 128). A record's bias is its squared norm plus `biases`."""
    lines = values.shape[1] // AXES_PER_LINE
    used = coded_axes(lines)
    scales = np.maximum(_STEP * np.sqrt(np.einsum("ij,ij->i", values, values) / used.sum()), 1e-20).astype(float32)
    codes = np.clip(values / scales[:, None] + float32(8), 0, 15).astype(np.uint8)
    decoded = (codes - float32(MIDDLE)) * used
    halves = codes.reshape(len(values), lines, 2, LINE)
    records: Array = (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(len(values), -1)
    norms = np.einsum("ij,ij->i", decoded, decoded) * scales**2
    records.view(float32)[:, -2], records.view(float32)[:, -1] = scales, norms + biases
    return records


@primitive(int, int, int, int, int, float32, float32, float32, int)
def score_records(
    b: Emitter,
    records: Value,
    size: Value,
    nodes: Value,
    query: Value,
    factor: Value,
    middle: Value,
    limit: Value,
    out: Value,
) -> Value:
    """out = bias + factor * scale * (codes . query - middle) for GROUP int32 `nodes`, and a bit for each under `limit`.

    Records have `size` bytes, and the query is int8.
    """
    starts = [b.add(records, b.mul(b.zext(b.read(I32, nodes, 4 * i), I64), size)) for i in range(GROUP)]
    totals, kind = [ByteProducts(b) for _ in starts], ByteProducts.BYTES
    with b.loop(size, LINE) as line:
        asked = b.add(query, b.mul(line, I64(2)))
        for part in range(0, LINE, kind.count):
            low, high = b.read(kind, asked, part), b.read(kind, asked, LINE + part)
            for start, total in zip(starts, totals, strict=True):
                both = b.read(kind, b.add(start, line), part)
                total.add(b.and_(both, constant(both, 15)), low)
                total.add(b.lshr(both, constant(both, 4)), high)
    products = b.fsub(
        b.sitofp(b.sum_each([total.total() for total in totals]), Vector(F32, GROUP)), b.splat(middle, GROUP)
    )
    terms = Vector(I64, GROUP)(None)
    for i, start in enumerate(starts):
        terms = b.insert_element(terms, b.read(I64, b.add(start, size), -8), I32(i))
    scales, biases = (b.pick(b.bitcast(terms, Vector(F32, 2 * GROUP)), list(range(i, 2 * GROUP, 2))) for i in (0, 1))
    scores = b.math("fmuladd", products, b.fmul(scales, b.splat(factor, GROUP)), biases)
    b.write(scores, out)
    return b.bits(b.fcmp_ordered("<", scores, b.splat(limit, GROUP)))


@primitive(int, int, int, int, int)
def append_unseen(b: Emitter, nodes: Value, count: Value, seen: Value, out: Value) -> Value:
    """Copy those of `count` distinct int32 nodes whose bit in `seen` is clear to `out`. Returns how many."""
    taken, start = b.variable(I64(0)), I64(0)
    for step in (8, 1):
        stop = b.and_(count, I64(-step))
        with b.loop(stop, step, start) as first:
            for i in range(step):
                node = b.read(I32, b.add(nodes, b.mul(first, I64(4))), 4 * i)
                word = b.read(I32, seen, b.mul(b.zext(b.lshr(node, I32(5)), I64), I64(4)))
                b.write(node, out, b.mul(b.load(taken), I64(4)))
                clear = b.icmp_unsigned("==", b.and_(word, b.shl(I32(1), b.and_(node, I32(31)))), I32(0))
                b.update(taken, b.add, b.zext(clear, I64))
        start = stop
    return b.load(taken)


@primitive(int, int, int, int)
def squared_gap(b: Emitter, first: Value, second: Value, size: Value) -> Value:
    """The squared distance between two strings of int8, whose `size` is a multiple of 32."""
    total = b.variable(Vector(I32, 16)([0] * 16))
    with b.loop(size, 32) as offset:
        gap = b.sub(*(b.sext(b.read(Vector(I8, 32), side, offset), Vector(I16, 32)) for side in (first, second)))
        wide = b.sext(gap, Vector(I32, 32))
        squares = b.mul(wide, wide)
        b.update(total, b.add, b.add(*(b.pick(squares, list(range(side, 32, 2))) for side in (0, 1))))
    return b.sext(b.fold(b.load(total), b.add), I64)


@primitive(float, float32, int)
def beam_key(b: Emitter, score: Value, node: Value) -> Value:
    """A float64 that orders as the score does, with the node in the bits that float32 leaves over.

    The lowest bit is set, and means that the node has yet to be expanded.
    """
    return b.bitcast(b.or_(b.bitcast(b.fpext(score, F64), I64), b.or_(b.shl(node, I64(1)), I64(1))), F64)


@primitive(NoneType, int, int, float)
def insert_key(b: Emitter, beam: Value, length: Value, key: Value) -> None:
    """Insert into `length` ascending float64, which -inf precedes, without a branch. The last one drops out."""
    floats, key = Vector(F64, BEAM_STEP), b.splat(key, BEAM_STEP)
    with b.loop(length, BEAM_STEP) as done:
        here = b.add(beam, b.mul(b.sub(b.sub(length, done), I64(BEAM_STEP)), I64(8)))
        b.write(b.least(b.read(floats, here), b.greatest(b.read(floats, here, -8), key)), here)


@primitive(int, int)
def unexpanded(b: Emitter, keys: Value) -> Value:
    """Bit i is set where keys[i] has yet to be expanded, for 32 keys."""
    words = b.read(Vector(I64, 32), keys)
    return b.bits(b.icmp_signed("<", b.shl(words, constant(words, 63)), constant(words, 0)))
