"""Points as float32 in blocks of 32, axis by axis, for ruling them out under any Lp norm."""

from collections.abc import Iterable

import numpy as np

from cbindex.arrays import Array
from cbindex.kernels.emit import F32, I64, Emitter, Value, Vector, primitive
from cbindex.kernels.jit import inline
from cbindex.kernels.memory import address_of, aligned
from cbindex.kernels.simd import BLOCK, under
from cbindex.kernels.structs import Struct

_FARTHEST = 1e15  # clipping only brings points together, and keeps their squares finite


@primitive(type(None), int, int, int, int, int)
def _measure_block(b: Emitter, block: Value, query: Value, dim: Value, order: Value, out: Value) -> None:
    """Write the distances of 32 points under the norm of order 1, 2, or 0 for the greatest gap."""
    floats = Vector(F32, BLOCK)
    for known in (0, 1, 2):
        with b.if_then(b.icmp_signed("==", order, I64(known))):
            total = b.variable(floats([0.0] * BLOCK))
            with b.loop(b.mul(dim, I64(4)), 4) as offset:
                values = b.read(floats, block, b.mul(offset, I64(BLOCK)))
                gap = b.fsub(values, b.splat(b.read(F32, query, offset), BLOCK))
                term = b.fmul(gap, gap) if known == 2 else b.math("fabs", gap)
                b.update(total, b.fadd if known else b.greatest, term)
            b.write(b.math("sqrt", b.load(total)) if known == 2 else b.load(total), out)


class Columns(Struct):
    mean: Array  # float64 (dim,)
    scale: float
    blocks: Array  # float32 (blocks, dim, 32): (point - mean) * scale

    @classmethod
    def pack(cls, mean: Array, scale: float, parts: Iterable[Array]) -> "Columns":
        """From runs of float64 points; all but the last are whole blocks."""

        def blocks_of(points: Array) -> Array:
            values = np.clip(points - mean, -_FARTHEST / scale, _FARTHEST / scale) * scale
            padded = np.pad(values.astype(np.float32), ((0, -len(points) % BLOCK), (0, 0)))
            return padded.reshape(-1, BLOCK, len(mean)).transpose(0, 2, 1)

        return cls(mean, scale, np.ascontiguousarray(np.concatenate([blocks_of(part) for part in parts])))

    def query(self, p: float) -> "ColumnsQuery":
        """Under a norm other than 1, 2 or the greatest gap, the best of those bounds it."""
        dim = len(self.mean)
        order, stretch = (1, 1.0) if p == 1 else (0, 1.0) if p > 4 else (2, dim ** max(0.5 - 1 / p, 0))
        gain = self.scale * stretch * (1 + 2e-7 * (dim + 8))
        return ColumnsQuery(self, order, gain, np.zeros(dim, np.float32), np.zeros(1), aligned((BLOCK,), np.float32))


class ColumnsQuery(Struct):
    columns: Columns
    order: int
    gain: float  # from a reach to the distances here, rounded up
    point: Array  # float32 (dim,)
    slack: Array  # float64 (1,): the rounding of this point, and of those near it
    distances: Array  # float32 (32,)

    @inline
    def load(self, points: Array, q: int) -> None:
        self.slack[0] = 1e-18
        for j in range(len(self.point)):
            self.point[j] = min(max((points[q, j] - self.columns.mean[j]) * self.columns.scale, -_FARTHEST), _FARTHEST)
            self.slack[0] += 3e-7 * abs(self.point[j])

    @inline
    def within(self, block: int, reach: float) -> int:
        """A bit for each point of the block that may lie within `reach`."""
        start, out = address_of(self.columns.blocks, block), address_of(self.distances)
        _measure_block(start, address_of(self.point), len(self.point), self.order, out)
        return self.still_within(reach)

    @inline
    def still_within(self, reach: float) -> int:
        """`within` for the same block again."""
        return under(address_of(self.distances), np.float32(min(reach * self.gain + self.slack[0], 1e38)))
