"""Vector logarithms and powers against numpy."""

import numpy as np
import pytest

from cbindex.kernels import elementary
from cbindex.kernels.emit import LIKE, Vector, primitive
from cbindex.kernels.jit import kernel
from cbindex.kernels.memory import address_of


@primitive(type(None), int, int, int, int, LIKE)
def take_both(b, values, orders, logs, powers, like):
    x = b.read(Vector(like, 8), values)
    b.write(elementary.log(b, x), logs)
    b.write(elementary.power(b, x, b.splat(b.read(like, orders), 8)), powers)


@kernel
def logs_and_powers(x, p, logs, powers):
    for i in range(0, len(x), 8):
        take_both(address_of(x, i), address_of(p), address_of(logs, i), address_of(powers, i), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("p", [1, 3, 32, 33, 1.5, 7.3])
def test_logarithms_and_powers(dtype, p):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    exponents = random.uniform(limits.minexp, limits.maxexp - 1, 40_000)
    x = np.concatenate([2**exponents, 2 ** (exponents / p), random.uniform(0.5, 2, 39_992), np.ones(8)]).astype(dtype)
    logs, powers = np.empty_like(x), np.empty_like(x)
    logs_and_powers(x, np.array([p], dtype), logs, powers)
    wide = x.astype(np.longdouble)
    assert (np.abs(logs - np.log(wide)) <= 3 * limits.eps * np.abs(np.log(wide))).all()
    exponents = dtype(p) * np.log2(wide)
    small, large = exponents < limits.minexp, exponents > limits.maxexp - 1
    assert (powers[small] <= 2 * limits.tiny).all()
    assert (powers[large] >= limits.max / 4).all()
    usual = ~(small | large)
    errors = np.abs(powers[usual] / wide[usual] ** dtype(p) - 1)
    assert (errors <= 3 * limits.eps * (8 + np.abs(exponents[usual]))).all()
