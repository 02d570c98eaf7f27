"""SIMD primitives on blocks of 32 rows of 8-bit codes.

A block holds up to 64 axes of its rows as bytes[width / 4][32][4], each code plus 128, then a float32 scale and a
float32 norm per row. Only `ByteProducts` differs by instruction set; all three forms give the same integers.
"""

from functools import reduce
from types import NoneType

from numpy import float32, int32

from cbindex.kernels import isa
from cbindex.kernels.emit import F32, I8, I16, I32, I64, Emitter, Value, Vector, constant, primitive

BLOCK = 32
PANEL = 16  # columns that `multiply_panel` fills; code widths are multiples of it
PANEL_ROWS = 4

# AVX2 adds products in 16 bits, at twice the speed of widening them. A lane takes half of the axes, and holds their
# sum if the two half-vectors' lengths multiply to under 2**15. Rounding adds at most sqrt(32) / 2 to a length.
ROW_PEAK, ROW_LENGTH = 127.0, 215.0
QUERY_PEAK, QUERY_LENGTH = 64.0, 147.0  # 2 * 255 * 64 fits too, so vpmaddubsw never saturates


class ByteProducts:
    """Running sums of unsigned times signed bytes, four bytes to a 32-bit lane."""

    LANES = 16 if isa.ACTIVE == "avx512" else 8
    BYTES = Vector(I8, 4 * LANES)
    SUMS = Vector(I32, LANES)
    HALVES = Vector(I16, 2 * LANES)

    def __init__(self, b: Emitter, start: Value = None) -> None:
        """`start` holds two int16 that begin each lane's halves, to be multiplied by -128."""
        self.b = b
        halves = b.bitcast(I32(0) if start is None else start, Vector(I16, 2))
        if isa.ACTIVE == "avx2":
            self.slot = b.variable(b.mul(b.pick(halves, [0, 1] * self.LANES), self.HALVES([-128] * 16)))
        else:
            total = b.fold(b.sext(halves, Vector(I32, 2)), b.add)
            self.slot = b.variable(b.splat(b.mul(total, I32(-128)), self.LANES))

    def add(self, unsigned: Value, signed: Value) -> None:
        b, sums = self.b, self.b.load(self.slot)
        unsigned, signed = b.bitcast(unsigned, self.BYTES), b.bitcast(signed, self.BYTES)
        if isa.ACTIVE == "avx512":
            sums = b.llvm("x86.avx512.vpdpbusd.512", self.SUMS, sums, unsigned, signed)
        elif isa.ACTIVE == "avx2":
            sums = b.add(sums, b.llvm("x86.avx2.pmadd.ub.sw", self.HALVES, unsigned, signed))
        else:
            wide = Vector(I32, self.BYTES.count)
            products = b.mul(b.zext(unsigned, wide), b.sext(signed, wide))
            sums = reduce(b.add, (b.pick(products, list(range(i, wide.count, 4))) for i in range(4)), sums)
        b.store(sums, self.slot)

    def total(self) -> Value:
        sums = self.b.load(self.slot)
        if isa.ACTIVE == "avx2":
            return self.b.llvm("x86.avx2.pmadd.wd", self.SUMS, sums, self.HALVES([1] * 16))
        return sums


@primitive(bool, int, int, int, int32, float32, int, int, float32)
def score_block(
    b: Emitter,
    block: Value,
    width: Value,
    query: Value,
    sums: Value,
    factor: Value,
    before: Value,
    after: Value,
    limit: Value,
) -> Value:
    """after = before + norm + factor * scale * (code . query) for a block's rows. Is any under `limit`?

    `before` and `after` are addresses of 32 float32; `sums` is the query's, from `quantise`.
    """
    lanes = ByteProducts.LANES
    floats, parts = Vector(F32, lanes), range(0, 4 * BLOCK, 4 * lanes)
    totals = [ByteProducts(b, sums) for _ in parts]
    with b.loop(width, PANEL) as axis:
        rows, asked = b.add(block, b.mul(axis, I64(BLOCK))), b.add(query, axis)
        for step in range(0, PANEL, 4):
            four = b.splat(b.read(I32, asked, step), lanes)
            for total, part in zip(totals, parts, strict=True):
                total.add(b.read(ByteProducts.BYTES, rows, BLOCK * step + part), four)
    scales, scores = b.add(block, b.mul(width, I64(BLOCK))), []
    for total, part in zip(totals, parts, strict=True):
        product = b.fmul(b.sitofp(total.total(), floats), b.read(floats, scales, part))
        base = b.fadd(b.read(floats, before, part), b.read(floats, scales, 4 * BLOCK + part))
        scores.append(b.math("fmuladd", product, b.splat(factor, lanes), base))
        b.write(scores[-1], after, part)
    return b.icmp_unsigned("!=", b.bits(b.fcmp_ordered("<", reduce(b.least, scores), b.splat(limit, lanes))), I64(0))


@primitive(tuple[float32, float32, float32, int32], int, int, float32, float32, int)
def quantise(b: Emitter, values: Value, width: Value, peak: Value, length: Value, codes: Value) -> tuple[Value, ...]:
    """Write int8 `codes` of at most `peak`, whose halves are no longer than `length`, for float32 `values`.

    Returns the scale, the squared norms of the decoded values and of the error, and the halves' sums as two int16.
    """
    floats, whole = Vector(F32, PANEL), Vector(I32, PANEL)

    def halves(vector: Value) -> Value:
        four = b.fold(vector, b.fadd, 4)
        return b.fadd(b.pick(four, [0, 2]), b.pick(four, [1, 3]))

    largest, energy, norm, error, total = (b.variable(floats([0.0] * PANEL)) for _ in range(5))
    with b.loop(width, PANEL) as axis:
        value = b.read(floats, values, b.mul(axis, I64(4)))
        b.update(largest, b.greatest, b.math("fabs", value))
        b.update(energy, b.fadd, b.fmul(value, value))
    by_peak = b.fdiv(b.fold(b.load(largest), b.greatest), peak)
    by_length = b.fdiv(b.math("sqrt", b.fold(halves(b.load(energy)), b.greatest)), length)
    scale = b.greatest(b.greatest(by_peak, by_length), F32(2.0**-60))
    inverse = b.splat(b.fdiv(F32(1), scale), PANEL)
    with b.loop(width, PANEL) as axis:
        value = b.read(floats, values, b.mul(axis, I64(4)))
        code = b.math("rint", b.fmul(value, inverse))
        b.write(b.trunc(b.fptosi(code, whole), Vector(I8, PANEL)), codes, axis)
        decoded = b.fmul(code, b.splat(scale, PANEL))
        missed = b.fsub(decoded, value)
        b.update(norm, b.fadd, b.fmul(decoded, decoded))
        b.update(error, b.fadd, b.fmul(missed, missed))
        b.update(total, b.fadd, code)
    sums = b.bitcast(b.fptosi(halves(b.load(total)), Vector(I16, 2)), I32)
    return scale, b.fold(b.load(norm), b.fadd), b.fold(b.load(error), b.fadd), sums


@primitive(NoneType, int, int, int, int, int)
def multiply_panel(b: Emitter, rows: Value, dim: Value, panel: Value, out: Value, out_stride: Value) -> None:
    """out[4][16] = rows[4][dim] @ panel[dim][16], in float32. Unlike BLAS, it never starts threads of its own."""
    floats = Vector(F32, PANEL)
    totals = [b.variable(floats([0.0] * PANEL)) for _ in range(PANEL_ROWS)]
    size = b.mul(dim, I64(4))
    with b.loop(size, 4) as offset:
        column = b.read(floats, panel, b.mul(offset, I64(PANEL)))
        for row, total in enumerate(totals):
            value = b.splat(b.read(F32, rows, b.add(offset, b.mul(size, I64(row)))), PANEL)
            b.store(b.math("fmuladd", value, column, b.load(total)), total)
    for row, total in enumerate(totals):
        b.write(b.load(total), out, b.mul(out_stride, I64(row)))


@primitive(int, int, float32)
def under(b: Emitter, scores: Value, limit: Value) -> Value:
    """Bit r is set where scores[r] < limit, for 32 float32."""
    return b.bits(b.fcmp_ordered("<", b.read(Vector(F32, BLOCK), scores), b.splat(limit, BLOCK)))


@primitive(int, int, int, float32)
def count_under(b: Emitter, scores: Value, count: Value, limit: Value) -> Value:
    """How many of `count` float32, a multiple of 32, are under `limit`."""
    whole = Vector(I32, BLOCK)
    total = b.variable(whole([0] * BLOCK))
    with b.loop(b.mul(count, I64(4)), 4 * BLOCK) as offset:
        below = b.fcmp_ordered("<", b.read(Vector(F32, BLOCK), scores, offset), b.splat(limit, BLOCK))
        b.update(total, b.sub, b.sext(below, whole))
    return b.sext(b.fold(b.load(total), b.add), I64)


@primitive(tuple[float32, float32], int, int)
def finite_range(b: Emitter, scores: Value, count: Value) -> tuple[Value, Value]:
    """The least and the greatest of `count` float32, a multiple of 32, leaving out +inf."""
    floats, infinity = Vector(F32, BLOCK), float("inf")
    low, high = b.variable(floats([infinity] * BLOCK)), b.variable(floats([-infinity] * BLOCK))
    with b.loop(b.mul(count, I64(4)), 4 * BLOCK) as offset:
        value = b.read(floats, scores, offset)
        b.update(low, b.least, value)
        finite = b.fcmp_ordered("<", value, constant(value, infinity))
        b.update(high, b.greatest, b.select(finite, value, constant(value, -infinity)))
    return b.fold(b.load(low), b.least), b.fold(b.load(high), b.greatest)
