import cv2
import numpy as np
import pytest
from footage import photo, shot

from cbindex.errors import InputError
from cbindex.video.similarity import (
    histograms,
    matching_similarity,
    optimal_matching,
    warping_cost,
    warping_similarity,
)
from cbindex.video.subshots import sub_shots


def plain_warping(costs, band, inside):
    total = np.full(np.add(costs.shape, 1), np.inf)
    total[0, : None if inside else 1] = 0
    for (i, j), cost in np.ndenumerate(costs):
        if band is None or abs(i - j) <= band:
            total[i + 1, j + 1] = cost + min(total[i, j], total[i + 1, j], total[i, j + 1])
    return total[-1].min() if inside else total[-1, -1]


def test_optimal_matching_beats_the_greedy_choice():
    assert optimal_matching(np.array([[0.9, 0.8, 0.1], [0.85, 0.2, 0.3]])) == pytest.approx(0.825)


def test_warping_on_a_worked_example():
    assert warping_cost(np.abs(np.subtract.outer([1, 3, 4, 9], [1, 2, 4, 8, 9]))) == 2
    with pytest.raises(InputError, match="at least 3"):
        warping_cost(np.ones((2, 5)), band=1)


@pytest.mark.parametrize(("band", "inside"), [(None, False), (4, False), (None, True)])
def test_warping_equals_the_plain_recurrence(band, inside):
    costs = np.random.default_rng(0).random((17, 21))
    assert warping_cost(costs, band=band, inside=inside) == pytest.approx(plain_warping(costs, band, inside))


def test_only_warping_minds_the_order():
    rows = histograms(photo(name) for name in ("coffee", "rocket", "astronaut"))
    assert matching_similarity(rows[::-1], rows) == matching_similarity(rows[:2], rows) == pytest.approx(1)
    assert warping_similarity(rows.repeat(3, axis=0), rows) == pytest.approx(1)
    assert warping_similarity(rows[::-1], rows) < 0.85


def test_sub_shots_follow_the_camera():
    view = {"size": (64, 64), "start": (10, 40)}
    still, pan = shot("astronaut", 10, (0, 0), **view), shot("astronaut", 16, (2, 0), **view)
    zoom = [cv2.warpAffine(pan[-1], cv2.getRotationMatrix2D((32, 32), 0, 1.03**step), (64, 64)) for step in range(10)]
    found = sub_shots(np.array(still + pan + zoom))
    assert [(each.motion, len(each.pictures)) for each in found] == [("static", 1), ("pan", 1), ("zoom", 2)]
    assert np.abs(found[1].pictures[0].astype(int) - np.hstack([pan[0][:, :30], pan[-1]])).mean() < 3
