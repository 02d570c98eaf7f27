"""Vectorised sums over a float64 query and a stored row.

The order of addition depends on the length alone, so equal rows get equal distances whatever dtype holds them.
"""

import math
from collections.abc import Callable
from types import NoneType
from typing import Any, TypeAlias, get_args

from llvmlite import ir

from cbindex.kernels.elementary import log, power
from cbindex.kernels.elementwise import along
from cbindex.kernels.emit import F64, I64, LIKE, Emitter, Result, Value, Vector, constant, primitive
from cbindex.kernels.jit import inline

KL_FLOOR = 1e-12  # stands in for an empty bin of the row, where the divergence would be infinite

COLUMNS = 32  # that `multiply_upper` sums at a time
LEAST_SAFE = 1e-280  # a smaller sum of powers may have lost terms to underflow
_GAIN = 2.0**600  # brings the square of any float64 that under- or overflows into range, and rounds nothing

Summands: TypeAlias = Callable[..., list[Value]]


@inline
def gain_for(squares: float) -> float:
    """1 if this sum of squares can be trusted; otherwise what to multiply the values by before summing again."""
    if squares < LEAST_SAFE:
        return _GAIN
    return 1.0 if squares < math.inf else 1 / _GAIN


def _read_wide(b: Emitter, values: Value, like: Any, first: Value, lanes: int) -> Value:
    """Some of the values at an address, as float64."""
    size = b.context.get_abi_sizeof(like)
    wide, stored = (Vector(F64, lanes), Vector(like, lanes)) if lanes > 1 else (F64, like)
    widen = b.uitofp if isinstance(like, ir.IntType) else b.fpext if size == 4 else lambda value, _: value
    return widen(b.read(stored, values, b.mul(first, I64(size))), wide)


def _summed(
    result: type[Result], largest: bool = False, numbers: int = 0
) -> Callable[[Summands], Callable[..., Result]]:
    """Make `f(query, row, like, dim, *numbers)` from `terms(b, q, x, *numbers)`; `like` has the row's dtype."""

    count = len(get_args(result)) or 1

    def define(terms: Summands) -> Callable[..., Result]:
        def emit(b: Emitter, query: Value, row: Value, like: Any, dim: Value, *given: Value) -> Value:
            combine = b.greatest if largest else b.fadd
            totals = [Vector(F64, 16)([0.0] * 16)] * count
            start = I64(0)
            for lanes in (16, 4, 1):
                slots = [b.variable(total if lanes == 16 else b.fold(total, combine, lanes)) for total in totals]
                stop = b.and_(dim, I64(-lanes))
                with b.loop(stop, lanes, start) as j:
                    q = _read_wide(b, query, F64, j, lanes)
                    x = _read_wide(b, row, like, j, lanes)
                    spread = (b.splat(number, lanes) if lanes > 1 else number for number in given)
                    for slot, term in zip(slots, terms(b, q, x, *spread), strict=True):
                        b.update(slot, combine, term)
                totals = [b.load(slot) for slot in slots]
                start = stop
            return tuple(totals) if count > 1 else totals[0]

        emit.__name__ = terms.__name__
        return primitive(result, int, int, LIKE, int, *[float] * numbers)(emit)

    return define


def _square(b: Emitter, value: Value) -> Value:
    return b.fmul(value, value)


def _gap(b: Emitter, q: Value, x: Value) -> Value:
    return b.math("fabs", b.fsub(q, x))


def _positive_or(b: Emitter, value: Value, otherwise: float) -> Value:
    return b.select(b.fcmp_ordered(">", value, constant(value, 0.0)), value, constant(value, otherwise))


@_summed(float)
def squared_gaps(b: Emitter, q: Value, x: Value) -> list[Value]:
    return [_square(b, b.fsub(q, x))]


@_summed(float, numbers=1)
def scaled_squared_gaps(b: Emitter, q: Value, x: Value, gain: Value) -> list[Value]:
    return [_square(b, b.fmul(b.fsub(q, x), gain))]


@_summed(float)
def gaps(b: Emitter, q: Value, x: Value) -> list[Value]:
    return [_gap(b, q, x)]


@_summed(float, largest=True)
def widest_gap(b: Emitter, q: Value, x: Value) -> list[Value]:
    return [_gap(b, q, x)]


@_summed(float, numbers=2)
def powered_gaps(b: Emitter, q: Value, x: Value, p: Value, unit: Value) -> list[Value]:
    return [power(b, b.fdiv(_gap(b, q, x), unit), p)]


@_summed(float)
def products(b: Emitter, q: Value, x: Value) -> list[Value]:
    return [b.fmul(q, x)]


@_summed(tuple[float, float, float])
def products_and_norms(b: Emitter, q: Value, x: Value) -> list[Value]:
    return [b.fmul(q, x), _square(b, q), _square(b, x)]


@_summed(tuple[float, float, float], numbers=2)
def scaled_products_and_norms(b: Emitter, q: Value, x: Value, query_gain: Value, row_gain: Value) -> list[Value]:
    q = b.fmul(q, query_gain)
    x = b.fmul(x, row_gain)
    return [b.fmul(q, x), _square(b, q), _square(b, x)]


@_summed(float, numbers=1)
def squared_root_gaps(b: Emitter, q: Value, x: Value, gain: Value) -> list[Value]:
    return [_square(b, b.fmul(b.fsub(b.math("sqrt", q), b.math("sqrt", x)), gain))]


@_summed(float)
def chi_squares(b: Emitter, q: Value, x: Value) -> list[Value]:
    gap = b.fsub(q, x)  # its square could underflow
    return [b.fmul(gap, b.fdiv(gap, _positive_or(b, b.fadd(q, x), 1.0)))]


@_summed(tuple[float, float, float])
def overlap_and_masses(b: Emitter, q: Value, x: Value) -> list[Value]:
    return [b.least(q, x), q, x]


@_summed(float)
def divergences(b: Emitter, q: Value, x: Value) -> list[Value]:
    ratio = b.fdiv(q, _positive_or(b, x, KL_FLOOR))
    return [b.fmul(q, b.select(b.fcmp_ordered("<", ratio, constant(q, math.inf)), log(b, ratio), ratio))]


@_summed(float)
def divergences_by_logs(b: Emitter, q: Value, x: Value) -> list[Value]:
    """As `divergences`, with twice the logarithms, for ratios that float64 cannot hold."""
    gain = constant(q, 2.0**64)  # `log` takes no subnormal numbers
    query_log = log(b, b.fmul(q, gain))
    row_log = log(b, b.fmul(_positive_or(b, x, KL_FLOOR), gain))
    return [b.fmul(q, b.fsub(query_log, row_log))]


@primitive(NoneType, int, int, LIKE, int, int)
def write_gaps(b: Emitter, query: Value, row: Value, like: Any, dim: Value, out: Value) -> None:
    """out = query - row, in float64."""

    def step(first: Value, lanes: int) -> None:
        gaps = b.fsub(_read_wide(b, query, F64, first, lanes), _read_wide(b, row, like, first, lanes))
        b.write(gaps, out, b.mul(first, I64(8)))

    along(b, dim, step)


@primitive(NoneType, int, int, int, int)
def multiply_upper(b: Emitter, values: Value, panels: Value, dim: Value, out: Value) -> None:
    """out = values @ an upper triangular matrix, in float64. The matrix comes as (panels, dim, COLUMNS).

    `out` has room for whole panels. Each of its values is summed in the order of the axes.
    """
    columns = Vector(F64, COLUMNS)
    with b.loop(dim, COLUMNS) as first:
        total = b.variable(columns(None))
        panel = b.add(panels, b.mul(b.mul(first, dim), I64(8)))
        end = b.add(first, I64(COLUMNS))
        with b.loop(b.select(b.icmp_signed("<", end, dim), end, dim)) as j:
            value = b.splat(b.read(F64, values, b.mul(j, I64(8))), COLUMNS)
            b.update(total, b.fadd, b.fmul(value, b.read(columns, panel, b.mul(j, I64(8 * COLUMNS)))))
        b.write(b.load(total), out, b.mul(first, I64(8)))
