import numpy as np
import pytest
from scipy import sparse, stats
from skimage import data

from cbindex.features import regions


def test_worked_example_with_padding():
    query = np.array([[0.5, 0], [0, 99], [0.5, 3]])
    others = np.array([[[0.5, 2], [0.5, 5], [0, -99]]])
    found = {name: distance(query, others)[0] for name, distance in regions.REGION_DISTANCES.items()}
    assert found == pytest.approx({"hausdorff": 2, "emd": 2, "mallows": 2, "irm": 3})


def test_emd_agrees_with_scipy_and_lies_between_its_bounds():
    stack = np.array([regions.region_signature(photo()) for photo in (data.astronaut, data.coffee, data.rocket)])
    query = stack[0]
    assert stack[:, :, 0].sum(axis=1) == pytest.approx(1)
    expected = [stats.wasserstein_distance_nd(query[:, 1:], each[:, 1:], query[:, 0], each[:, 0]) for each in stack]
    moved = regions.emd(query, stack)
    assert moved == pytest.approx(expected, abs=1e-3)
    assert (np.linalg.norm(regions.region_mean(stack) - regions.region_mean(query), axis=1) <= moved + 1e-3).all()
    assert (regions.irm(query, stack) >= moved - 1e-3).all()


def test_regions_are_the_areas_of_a_flag():
    flag = np.zeros((128, 128, 3), np.uint8)
    assert regions.region_signature(flag)[:2, 0].tolist() == [1, 0]
    flag[:32], flag[32:64] = (255, 0, 0), (0, 0, 255)
    assert sorted(regions.region_signature(flag)[:, 0])[-4:] == [0, 0.25, 0.25, 0.5]


def test_tversky_gives_jaccard_dice_and_the_contrast():
    query, rows = np.array([1, 1, 1, 0]), sparse.csr_array([[0, 1, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]])
    assert regions.tversky(query, rows, alpha=1, beta=1) == pytest.approx([2 / 4, 1 / 3, 0])
    assert regions.tversky(query, rows) == pytest.approx([4 / 6, 2 / 4, 0])
    assert regions.tversky(query, rows, alpha=1, beta=0, ratio=False) == pytest.approx([1, -1, -3])
