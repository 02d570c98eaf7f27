"""What sets each tree apart, and that each prunes. The contract suite checks their answers."""

from itertools import combinations, product

import numpy as np
import pytest
from oracle import check_knn, check_range, clustered, distances, radius_between

import cbindex
from cbindex.indexes.registry import structure_named
from cbindex.indexes.structure import Points
from cbindex.indexes.trees.common.keys import hilbert_keys, z_cells, z_keys
from cbindex.indexes.trees.common.splits import history_split, overlap, rstar_split
from cbindex.indexes.trees.common.tree import ancestors
from cbindex.metrics.metric import Metric

WALKED = ["rtree", "srtree", "sstree", "xtree", "tvtree", "kdtree", "gridfile", "curve"]
TREES = [*WALKED, "iqtree"]


def uniform(count, dim, seed=0):
    return np.random.default_rng(seed).random((count, dim), np.float32)


def laid_out(name, rows, **parameters):
    return structure_named(name)(**parameters).lay_out(rows, 2.0)


def indexed(name, rows, metric="l2", p=None, **parameters):
    collection = cbindex.create(None, rows.shape[1], metric, p=p, dtype=rows.dtype.name, auto_index=False)
    collection.add(rows)
    collection.create_index(name, **parameters)
    return collection


def volumes(boxes):
    return (boxes[..., 1].astype(float) - boxes[..., 0]).prod(axis=-1)


def shared_volume(boxes):
    """Over all pairs of different boxes."""
    lows, highs = np.maximum(boxes[:, None, :, 0], boxes[:, :, 0]), np.minimum(boxes[:, None, :, 1], boxes[:, :, 1])
    return np.triu(np.maximum(highs - lows, 0).prod(axis=2), 1).sum()


@pytest.mark.parametrize("name", TREES)
def test_prunes(name):
    rows, queries = uniform(20_000, 3), uniform(50, 3, seed=1)
    with indexed(name, rows) as collection:
        hits = collection.search(queries, 5, index=name)
        check_knn(hits, distances(queries, rows), range(len(rows)), 5)
        for stats in (hits.stats, collection.range(queries, 0.03, index=name).stats):
            assert 0 < stats.rows < 0.06 * len(rows) * len(queries)
            assert stats.refined < 12 * len(queries)


@pytest.mark.parametrize("name", TREES)
def test_tiny_pages_make_a_deep_tree_that_still_answers(name):
    rows, queries = clustered(500, 5), clustered(20, 5, seed=1)
    truth = distances(queries, rows)
    with indexed(name, rows, leaf_size=2, **({"fanout": 4} if name in WALKED else {})) as collection:
        for k in (1, 12, 40):
            check_knn(collection.search(queries, k, index=name), truth, range(500), k)


@pytest.mark.parametrize("name", WALKED)
def test_depth_first_agrees_with_best_first_and_reads_more(name):
    rows, queries = clustered(4000, 8), clustered(40, 8, seed=1)
    truth = distances(queries, rows)
    with indexed(name, rows, leaf_size=16, fanout=4) as collection:
        best, deep = (collection.search(queries, 10, index=name, order=order) for order in ("hs", "rkv"))
        radius = radius_between(truth, 0.01)
        check_range(collection.range(queries, radius, index=name, order="rkv"), truth, range(4000), radius)
    assert deep.exact
    assert np.array_equal(best.ids, deep.ids)
    assert best.stats.nodes < deep.stats.nodes


@pytest.mark.parametrize(("name", "metric"), [("rtree", "l2"), ("srtree", "l1"), ("iqtree", "l2")])
def test_epsilon_bounds_the_error_and_saves_work(name, metric):
    rows, queries = uniform(8000, 8), uniform(60, 8, seed=1)
    with indexed(name, rows, metric, leaf_size=32) as collection:
        exact, near = (collection.search(queries, 5, index=name, epsilon=epsilon) for epsilon in (0, 1))
    check_knn(near, distances(queries, rows, metric), range(8000), 5)
    assert exact.exact
    assert not near.exact
    assert 1 < (near.distances / exact.distances).max() <= 2
    assert near.stats.rows < 0.85 * exact.stats.rows


@pytest.mark.parametrize("name", ["srtree", "tvtree", "iqtree"])
def test_is_exact_on_rows_that_float32_cannot_tell_apart(name):
    random = np.random.default_rng(0)
    rows = random.normal(size=(4, 6)).repeat(210, axis=0) + 1e-8 * random.normal(size=(840, 6))
    queries = np.concatenate([rows[::40] + 1e-9, 1e20 * rows[:2]])
    with indexed(name, rows) as collection:
        hits = collection.search(queries, 7, index=name)
    assert np.array_equal(hits.ids[:-2], distances(queries, rows).argsort(axis=1)[:-2, :7])
    check_knn(hits, distances(queries, rows), range(840), 7)


@pytest.mark.parametrize("p", [1.5, 40])
def test_any_order_of_norm_is_bounded(p):
    rows, queries = 100 * uniform(3000, 3), 100 * uniform(20, 3, seed=1)
    with indexed("srtree", rows, "minkowski", p=p) as collection:
        hits = collection.search(queries, 3, index="srtree")
    check_knn(hits, distances(queries, rows, "minkowski", p=p), range(3000), 3)
    assert hits.stats.rows < 0.15 * len(rows) * len(queries)


def test_rtree_tiles_a_square_into_equal_slabs_of_full_leaves():
    grid = np.random.default_rng(0).permutation(np.array(list(product(range(24), repeat=2)), np.float32))
    layout = laid_out("rtree", grid, leaf_size=16, fanout=4, tiling="up")
    assert (layout.levels[0].sizes == 16).all()
    assert sorted(layout.boxes[0].tolist()) == [[[x, x + 3], [y, y + 3]] for x, y in product(range(0, 24, 4), repeat=2)]


def test_rtree_tiled_downwards_has_full_leaves_no_overlap_and_reads_less():
    rows, queries, nodes = uniform(20_000, 3), uniform(50, 3, seed=1), {}
    layout = laid_out("rtree", rows)
    assert (layout.levels[0].sizes[:-1] == 64).all()
    assert [shared_volume(boxes) for boxes in layout.boxes] == [0, 0]
    for tiling in ("down", "up"):
        with indexed("rtree", rows, leaf_size=16, fanout=8, tiling=tiling) as collection:
            hits = collection.search(queries, 5, index="rtree")
        check_knn(hits, distances(queries, rows), range(len(rows)), 5)
        nodes[tiling] = hits.stats.nodes
    assert nodes["down"] < nodes["up"]


def test_srtree_regions_are_tight_and_the_sphere_cuts_corners_off_the_box():
    rows = clustered(3000, 16)
    layout = laid_out("srtree", rows, fanout=4)
    for nodes, boxes, spheres in zip(ancestors(layout.levels), layout.boxes, layout.spheres, strict=True):
        for node, (box, sphere) in enumerate(zip(boxes, spheres, strict=True)):
            held = rows[nodes == node]
            assert np.array_equal(box.T, [held.min(axis=0), held.max(axis=0)])
            np.testing.assert_allclose(sphere[:-1], held.mean(axis=0), rtol=1e-4)
            assert 1 <= sphere[-1] / distances(sphere[None, :-1], held).max() < 1.0001
            assert sphere[-1] < np.linalg.norm(np.abs(box.T - sphere[:-1]).max(axis=0))


def test_sstree_has_only_spheres_and_cuts_where_the_variances_sum_least():
    rows = uniform(100, 2)
    rows[43:, 1] += 10
    layout = laid_out("sstree", rows)
    assert not layout.boxes
    assert layout.levels[0].parents().tolist() == [0] * 43 + [1] * 57


def test_kdtree_pages_tile_the_space_at_every_level():
    rows = clustered(3000, 3)
    for cells in laid_out("kdtree", rows, leaf_size=16, fanout=4).boxes:
        assert shared_volume(cells) == 0
        assert volumes(cells).sum() == pytest.approx(np.ptp(rows, axis=0).prod())


def test_gridfile_buckets_are_disjoint_boxes_on_shared_scales():
    rows = np.random.default_rng(0).exponential(size=(4096, 5)).astype(np.float32)
    layout = laid_out("gridfile", rows, leaf_size=24, axes=2)
    buckets = layout.boxes[0]
    assert buckets.shape[1] == 2
    assert layout.levels[0].sizes.max() <= 24
    assert shared_volume(buckets) == 0
    assert all(len(np.unique(buckets[:, axis])) <= 33 < len(buckets) / 5 for axis in range(2))


def test_z_keys_interleave():
    assert z_keys(np.array([[3], [5]]), 3).tolist() == [0b011011]
    assert z_cells(np.array([0b011011]), 2, 3).tolist() == [[3], [5]]


@pytest.mark.parametrize(("axes", "bits"), [(1, 4), (2, 4), (3, 3), (5, 2)])
def test_hilbert_keys_visit_every_cell_by_single_steps(axes, bits):
    cells = np.array(list(product(range(1 << bits), repeat=axes)), np.int32)
    keys = hilbert_keys(cells.T, bits)
    assert sorted(keys) == list(range(len(cells)))
    assert (np.abs(np.diff(cells[keys.argsort()], axis=0)).sum(axis=1) == 1).all()


def test_curve_leaves_are_disjoint_and_the_hilbert_order_jumps_less():
    rows, lengths = uniform(4000, 2), {}
    for curve in ("hilbert", "z"):
        layout = laid_out("curve", rows, curve=curve)
        assert shared_volume(layout.boxes[0]) == 0
        lengths[curve] = np.linalg.norm(np.diff(rows[layout.levels[0].members], axis=0), axis=1).max()
    assert lengths["hilbert"] < 0.15 < 0.9 < lengths["z"]


def test_tvtree_telescopes():
    layout = laid_out("tvtree", uniform(8000, 12), leaf_size=16, fanout=4, active=2, bits=1)
    prefixes = []
    for boxes, spheres in zip(layout.boxes, layout.spheres, strict=True):
        agreed, axes = np.isfinite(boxes[..., 0]).sum(axis=1, keepdims=True), np.arange(boxes.shape[1])
        assert np.array_equal(np.isfinite(boxes[..., 0]), axes < agreed)
        assert np.array_equal(np.isfinite(spheres[:, :-1]), (agreed <= axes) & (axes < agreed + 2))
        prefixes.append(agreed.mean())
    assert all(lower > upper for lower, upper in combinations(prefixes, 2))


def test_xtree_grows_supernodes_only_where_splits_would_overlap():
    def largest(dim, **parameters):
        leaves, *directory = laid_out("xtree", uniform(4000, dim), leaf_size=8, fanout=8, **parameters).levels
        assert sorted(leaves.members) == list(range(4000))
        assert 4 <= leaves.sizes.min() <= leaves.sizes.max() <= 8
        return max(level.sizes.max() for level in directory)

    assert largest(1) <= 8
    assert largest(8, overlap=0.02) > 16
    assert largest(8, overlap=1.0) <= 8


def test_splits_on_worked_examples():
    lows = np.array([[0, 0], [9, 1], [1, 1], [10, 0], [0, 2]], np.float32)
    assert rstar_split(np.stack([lows, lows + 2], axis=1)).tolist() == [False, True, False, True, False]
    squares = np.array([[[0, 0], [2, 2]], [[1, 1], [3, 3]]], np.float32)
    assert overlap(squares, np.array([False, True])) == pytest.approx(1 / 7)
    assert history_split(np.array([0, 7, 2, 5, 9])).tolist() == [False, False, True, True, True]
    assert history_split(np.array([0, 2, 7, 5, 9])) is None


def test_iqtree_trades_bits_for_fetched_rows():
    rows, queries, refined = uniform(4000, 16), uniform(20, 16, seed=1), []
    for bits in (1, 3, 8):
        points = Points(rows, Metric.named("l2", 16))
        pages = structure_named("iqtree")(bits=bits).build(points, None, np.random.default_rng(0))
        assert pages.cells.nbytes <= rows.size * max(bits + 1, 2) / 8
        with indexed("iqtree", rows, bits=bits) as collection:
            hits = collection.search(queries, 5, index="iqtree")
        check_knn(hits, distances(queries, rows), range(4000), 5)
        refined.append(hits.stats.refined / len(queries))
    assert refined[0] > 3 * refined[1] > 3 * refined[2]
    assert refined[2] < 7
