import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from cbindex.errors import InputError
from cbindex.evaluation.plots import plot_eleven_point
from cbindex.evaluation.scores import index_recall, judge, score


def test_ranks_1_3_and_6_of_10():
    judged = judge(range(1, 11), {1, 3, 6})
    assert (judged.precision(5), judged.recall(5), judged.mpeg7_window(3)) == (2 / 5, 2 / 3, 6)
    found = judged.eleven_point().mean(), judged.average_precision(), judged.normalised_rank(10)
    assert found == pytest.approx((0.7273, 0.7222, 0.1333), abs=1e-4)
    assert (judged.nmrr(6, penalty=7), judged.nmrr(6)) == pytest.approx((0.2667, 0.2424), abs=1e-4)


def test_nothing_found_scores_worst():
    judged = judge([], "abc")
    assert (judged.average_precision(), judged.nmrr(6), judged.eleven_point().max()) == (0, 1, 0)
    assert judged.normalised_rank(10) == judge("0123456abc", "abc").normalised_rank(10) == 0.7


def test_a_query_is_its_own_hit_only_for_ukbench(tmp_path):
    scores = score([("q", "qabcd"), ("lonely", "abcd")], {"q": "qabcd"}, 5, k=2, copies={"a": 1, "b": 1})
    assert (scores.queries, scores.ukbench, scores.recall, scores.map, scores.anr, scores.anmrr) == (1, 4, 0.5, 1, 0, 0)
    assert scores.nmap == pytest.approx(0.8056, abs=1e-4)
    plot_eleven_point({r"$\nonsense$": scores}, tmp_path / "curve.png")
    assert np.asarray(Image.open(tmp_path / "curve.png")).std() > 0
    with pytest.raises(InputError, match="no query has a relevant item"):
        score([("q", "ab")], {}, 2)


def test_map_agrees_with_scikit_learn():
    relevance = np.random.default_rng(0).random((5, 40)) < 0.3
    relevant = {-1 - query: set(np.flatnonzero(row)) for query, row in enumerate(relevance)}
    expected = np.mean([average_precision_score(row, -np.arange(40)) for row in relevance])
    assert score([(query, range(40)) for query in relevant], relevant, 40).map == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_index_recall_accepts_ties_but_not_repeats_or_filler(unit):
    exact = unit * np.array([[1.0, 2, 2]])
    for ids, distances, expected in [
        ([0, 7, 8], [1, 2, 2 + 1e-9], 1),
        ([0, 0, 0], [1, 1, 1], 1 / 3),
        ([0, -1, 9], [1, 0, 2.001], 1 / 3),
    ]:
        assert index_recall(np.array([ids]), unit * np.array([distances]), exact) == expected


def test_means_over_two_queries_worked_by_hand():
    """Without itself, q finds its one item at rank 4 of 9. r finds its three at ranks 1, 2 and 7 of 10."""
    scores = score([("q", "q123a"), ("r", "bc1234d")], {"q": "a", "r": "bcd"}, 10, k=2)
    assert (scores.precision, scores.recall, scores.ukbench) == pytest.approx((1 / 2, 1 / 3, 3 / 2))
    assert scores.anr == pytest.approx((3 / 9 + 4 / 30) / 2)
    assert scores.ar == pytest.approx((1 + 2 / 3) / 2)  # in windows of 4 and 6
    assert scores.anmrr == pytest.approx(((4 - 1) / (5 - 1) + (3.5 - 2) / (7.5 - 2)) / 2)
