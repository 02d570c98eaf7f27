"""The SIMD primitives against numpy."""

import numpy as np
import pytest

from cbindex.indexes.graph.records import SIGNS, TERMS, heads_of, records_of
from cbindex.kernels.jit import kernel
from cbindex.kernels.memory import address_of, squared_byte_gaps
from cbindex.kernels.quantised.codes import Coded, Codes
from cbindex.kernels.quantised.edges import MIDDLE_ENTRY, estimate, fill_tables
from cbindex.kernels.quantised.lookups import add_entries
from cbindex.kernels.shortlist import Shortlist


@kernel
def score_all(codes, asked, scores):
    for q in range(len(scores)):
        scores[q, -1] = codes.score_all(asked, q, len(codes.blocks), address_of(scores, q))


def decoded(coded):
    return ((coded.codes - np.int8(coded.offset)) * coded.terms[..., :1].astype(float)).reshape(len(coded.codes), -1)


def extremes(count, dim):
    """Gaussian rows, and those that would overflow 16 bits if anything did."""
    values = np.random.default_rng(dim).normal(size=(count, dim)).astype(np.float32)
    values[0], values[1], values[2], values[3] = 1, -1, 0, np.arange(dim) < 2
    values[4], values[5] = np.arange(dim) % 4 < 2, np.sign(values[5])
    return values


@pytest.mark.parametrize(("levels", "width"), [(1, 16), (1, 64), (3, 48), (2, 64)])
def test_block_scores_are_distances_between_decoded_rows(levels, width):
    values = extremes(70, levels * width)
    rows, asked = Coded.of(values, width, as_rows=True), Coded.of(values[:9], width)
    scores = np.zeros((9, 97), np.float32)
    score_all(Codes.pack(rows), asked, scores)
    expected = ((decoded(asked)[:, None] - decoded(rows)) ** 2).sum(axis=2)
    np.testing.assert_allclose(scores[:, :70] + scores[:, -1:], expected, atol=2e-4)
    assert np.isposinf(scores[:, 70:96]).all()
    for coded in (rows, asked):
        missed = np.linalg.norm(decoded(coded) - values[: len(coded.codes)], axis=1)
        assert (missed <= coded.errors).all()
        assert (coded.errors < 0.03 * np.sqrt(levels * width)).all()


@kernel
def estimate_edges(records, axes, query, score, tables, sums, scores):
    step = fill_tables(address_of(query), axes, address_of(tables))
    add_entries(address_of(records) + SIGNS, address_of(tables), axes // 8, address_of(sums), 0, 0)
    estimate(
        address_of(records) + TERMS, address_of(sums), step, MIDDLE_ENTRY * axes // 4, score, 0, address_of(scores)
    )


@pytest.mark.parametrize("axes", [56, 512])
def test_edge_estimates_follow_the_formula(axes):
    random = np.random.default_rng(0)
    values, query = random.normal(size=(31, axes)).astype(np.float32), random.normal(size=axes).astype(np.float32)
    heads = heads_of(values, np.zeros(31))
    points = heads[:, :axes].view(np.int8) * heads[:, axes:-4].copy().view(np.float32).astype(float)
    records = records_of(heads, np.tile(np.arange(31, dtype=np.int32), (31, 1)), np.arange(31))
    scores, edges, gap = np.zeros(32, np.float32), points[1:] - points[0], query - points[0]
    estimate_edges(records, axes, query, gap @ gap, np.zeros(4 * axes, np.uint8), np.zeros(32, np.uint16), scores)
    squares = (edges**2).sum(axis=1)
    expected = gap @ gap + squares - 2 * squares / np.abs(edges).sum(axis=1) * (np.sign(edges) @ gap)
    np.testing.assert_allclose(scores[1:31], expected, rtol=0.04)
    assert np.isposinf(scores[[0, 31]]).all()


@kernel
def gap(first, second):
    return squared_byte_gaps(address_of(first), address_of(second), len(first))


@pytest.mark.parametrize("size", [1, 31, 64, 77, 2**16])
def test_squared_byte_gaps(size):
    first, second = np.random.default_rng(0).integers(256, size=(2, size), dtype=np.uint8)
    assert gap(np.zeros_like(first), np.full_like(first, 255)) == size * 255**2
    assert gap(first, second) == ((first.astype(int) - second) ** 2).sum()


@kernel
def keep_least(shortlist, scores):
    shortlist.restart(0)
    for i in range(len(scores)):
        shortlist.make_room(0)
        if scores[i] < shortlist.limits[0]:
            shortlist.add(0, i, scores[i])
    shortlist.trim(0, 0)


@pytest.mark.parametrize("keep", [1, 10, 300])
def test_a_shortlist_keeps_the_least(keep):
    random, shortlist = np.random.default_rng(0), Shortlist.empty(1, keep)
    spread = random.normal(size=3000)
    for scores in (
        spread,
        np.sort(spread)[::-1],
        np.round(spread),
        np.zeros(3000),
        spread * 10.0 ** random.integers(-30, 30, 3000),
        spread[:5],
    ):
        scores = scores.astype(np.float32)
        keep_least(shortlist, scores)
        kept = shortlist.items[0, : shortlist.counts[0]]
        assert np.array_equal(np.sort(scores[kept]), np.sort(scores)[:keep])


def test_a_block_keeps_the_greatest_error_of_its_rows():
    values = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32)
    values[40] *= 100
    rows = Coded.of(values, 48, as_rows=True)
    errors = np.linalg.norm(decoded(rows) - values, axis=1).reshape(2, 32).max(axis=1)
    kept = Codes.pack(rows).errors
    assert ((errors <= kept) & (kept < 2 * errors)).all()
