"""Logarithms and powers of float32 or float64 vectors. LLVM's own call the C library once for each lane."""

import math
from typing import Any, NamedTuple

import numpy as np

from cbindex.kernels.emit import F32, I32, I64, Emitter, Value, Vector, constant

_MOST_MULTIPLIED = 32  # the largest whole power that is taken by multiplying


class _Format(NamedTuple):
    dtype: Any
    word: Any
    fraction: int  # bits
    bias: int
    log_terms: int  # of each series, so that the rest is lost in rounding
    exp_terms: int


_SINGLE = _Format(np.float32, I32, 23, 127, 4, 8)
_DOUBLE = _Format(np.float64, I64, 52, 1023, 10, 14)


def _format(value: Value) -> _Format:
    return _SINGLE if getattr(value.type, "element", value.type) == F32 else _DOUBLE


def _shaped(like: Value, element: Any) -> Any:
    return Vector(element, like.type.count) if isinstance(like.type, Vector) else element


def _polynomial(b: Emitter, x: Value, coefficients: list[float]) -> Value:
    total = constant(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = b.math("fmuladd", total, x, constant(x, coefficient))
    return total


def log(b: Emitter, x: Value) -> Value:
    """The natural logarithm of finite x, to a relative 3 epsilons. x counts as at least the least normal."""
    form = _format(x)
    bits = b.bitcast(b.greatest(x, constant(x, 2.0 ** (1 - form.bias))), _shaped(x, form.word))
    # x = m * 2**exponent, with m between the roots of 1/2 and of 2.
    start = constant(bits, int(form.dtype(0.5**0.5).view(f"i{form.word.width // 8}")))
    above = b.sub(bits, start)
    exponent = b.sitofp(b.trunc(b.ashr(above, constant(bits, form.fraction)), _shaped(x, I32)), x.type)
    m = b.bitcast(b.add(b.and_(above, constant(bits, 2**form.fraction - 1)), start), x.type)
    s = b.fdiv(b.fsub(m, constant(x, 1.0)), b.fadd(m, constant(x, 1.0)))  # log m = 2 atanh s
    series = _polynomial(b, b.fmul(s, s), [2 / (2 * n + 1) for n in range(form.log_terms)])
    return b.math("fmuladd", exponent, constant(x, math.log(2)), b.fmul(s, series))


def exp2(b: Emitter, y: Value) -> Value:
    """2**y. It is 0 below the normal numbers, and infinite from 0.7 of the largest."""
    form = _format(y)
    y = b.least(b.greatest(y, constant(y, -float(form.bias))), constant(y, form.bias + 1.0))
    whole = b.math("rint", y)
    low_bits = b.bitcast(b.fadd(whole, constant(y, 2.0**form.fraction + form.bias)), _shaped(y, form.word))
    scale = b.bitcast(b.shl(low_bits, constant(low_bits, form.fraction)), y.type)
    series = [math.log(2) ** n / math.factorial(n) for n in range(form.exp_terms)]
    return b.fmul(scale, _polynomial(b, b.fsub(y, whole), series))


def power(b: Emitter, x: Value, p: Value) -> Value:
    """x**p for x >= 0 and p >= 1, which is the same in every lane. Results below the normal numbers are rough."""
    order = b.extract_element(p, I32(0)) if isinstance(p.type, Vector) else p
    times = b.fptosi(b.least(order, constant(order, float(_MOST_MULTIPLIED))), I64)
    result = b.variable(x)
    is_whole = b.fcmp_ordered("==", b.sitofp(times, order.type), order)
    with b.if_else(is_whole) as (whole, fractional):
        with whole, b.loop(times, 1, I64(1)):
            b.update(result, b.fmul, x)
        with fractional:
            raised = exp2(b, b.fmul(b.fmul(log(b, x), constant(x, 1 / math.log(2))), p))
            b.store(b.select(b.fcmp_ordered("<", x, constant(x, math.inf)), raised, x), result)
    return b.load(result)
