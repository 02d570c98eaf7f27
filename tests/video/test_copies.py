import cv2
import numpy as np
import pytest
from footage import HEIGHT, WIDTH, plain, shot, with_a_ball

from cbindex.video import cascade
from cbindex.video.copies import CandidateMatch, coverage, novel, overlap, temporal_support
from cbindex.video.track import RATE, Track


def lively(name, count, seed=0, speed=(0.3, 0.5)):
    return with_a_ball(shot(name, count, speed), 9, seed)


def shared(a, b, *times, transform=None):
    candidates = [CandidateMatch(a_time, b_time, 1, lambda: transform, False) for a_time, b_time in times]
    return overlap(Track.of(a), Track.of(b), candidates)


def ranges(found):
    return [*found.a_range, *found.b_range]


def test_an_excerpt_is_placed_to_the_sample():
    whole = lively("astronaut", 200)
    found = shared(whole[75:125], whole, (1, 9))
    assert (found.is_copy, ranges(found)) == (True, pytest.approx([0, 4, 6, 10], abs=0.1))
    assert (found.a_coverage, found.b_coverage) == pytest.approx((1, 0.25), abs=0.02)


def test_a_change_of_speed_is_followed_to_the_end():
    whole = lively("astronaut", 500)
    found = shared([whole[int(at)] for at in np.arange(0, 500, 1.13)], whole, (3, 3))
    assert (found.is_copy, ranges(found)) == (True, pytest.approx([0, 35.4, 0, 40], abs=0.3))


def test_a_rough_transform_is_tightened():
    whole = lively("astronaut", 50)
    crop = [picture[20:, 38:172] for picture in whole]
    exact = np.array([[134 / WIDTH, 0, 38 / WIDTH], [0, 88 / HEIGHT, 20 / HEIGHT], [0, 0, 1]])
    found = shared(crop, whole, (2, 2), transform=exact + np.outer([0.04, -0.03, 0], [0, 0, 1]))
    assert found.segments[0].transform == pytest.approx(exact, abs=0.015)


def test_an_intro_is_a_shared_segment_and_black_is_no_evidence():
    intro = plain(0, 50) + lively("rocket", 25)
    found = shared(intro + lively("coffee", 75), intro + lively("chelsea", 100), (5, 5), (1, 1))
    assert (found.is_copy, ranges(found)) == (False, pytest.approx([4, 6, 4, 6], abs=0.1))
    assert (found.a_coverage, found.b_coverage) == pytest.approx((0.25, 0.2), abs=0.02)
    assert shared(plain(0, 40), plain(0, 40), (1, 1)) is None


def test_reordered_parts_give_a_segment_each():
    first, second = lively("astronaut", 40), lively("coffee", 60)
    found = shared(first + second, second + first, (1, 6), (5, 2))
    assert [(each.a_start, each.b_start) for each in found.segments] == [(0, 4.8), (3.2, 0)]
    assert found.is_copy


def test_another_take_from_a_fixed_camera_is_no_copy():
    assert shared(*(lively("astronaut", 40, seed, speed=(0, 0)) for seed in (1, 2)), (1, 1)) is None


@pytest.mark.parametrize("radius", [3, 8])
def test_a_small_thing_that_moves_tells_takes_apart(radius):
    def take(seed):
        places = np.random.default_rng(seed).uniform(0.2, 0.8, (40, 2)) * (WIDTH, HEIGHT)
        background = shot("astronaut", 1)[0]
        return [cv2.circle(background.copy(), place, radius, (250, 250, 0), -1) for place in places.astype(int)]

    assert shared(take(1), take(2), (1, 1)) is None
    assert ranges(shared(take(1)[10:], take(1), (1, 1))) == [0, 2.4, 0.8, 3.2]


def bars(count):
    colours = np.array([[[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1]]], np.uint8)
    return [cv2.resize(191 * colours, (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST)] * count


def counting(cards):
    return [
        cv2.putText(card.copy(), str(place), (60, 70), 0, 1.3, (255, 255, 255), 4) for place, card in enumerate(cards)
    ]


@pytest.mark.parametrize(
    "leader",
    [bars(375), counting(bars(250)), counting(plain(90, 100)), shot("camera", 100, (0, 0))],
    ids=["bars", "bars with a clock", "countdown", "still card"],
)
def test_a_leader_is_no_evidence(leader):
    end = len(leader) / RATE
    tape = leader + lively("coffee", 50)
    assert shared(tape, leader + lively("chelsea", 50), (2, 2), (end + 2, end + 2)) is None
    assert ranges(shared(tape, tape, (end + 2, end + 2))) == pytest.approx([0, end + 4] * 2, abs=0.1)


def test_a_frozen_picture_is_a_copy_of_itself():
    still = shot("coffee", 60, (0, 0))
    assert ranges(shared(still, still, (0.4, 0.4))) == [0, 4.8, 0, 4.8]


def test_matches_that_agree_in_time_support_each_other():
    support = temporal_support(np.array([0, 10, 20, 30, 5.0]), np.array([50, 60, 70.5, 80, 9]), np.ones(5))
    assert support.tolist() == [2, 2, 2, 2, 1]


def test_coverage_counts_overlaps_once_and_blanks_never():
    assert coverage([(0, 4), (2, 6)], np.arange(10 * RATE) < 2 * RATE) == 0.5


def test_novelty_compares_only_with_what_was_kept():
    copies = {"ab", "ba", "bc", "cb"}
    assert novel("abc", lambda x, y: x + y in copies) == ["a", "c"]
    assert novel("bac", lambda x, y: x + y in copies) == ["b"]


def test_redundancy_on_a_worked_example():
    assert cascade.redundancy(*cascade.matched_keyframes(10, 5, lambda a, b: a == b + 3 and b < 4)) == pytest.approx(
        0.6
    )
    assert cascade.redundancy(*cascade.matched_keyframes(20, 20, lambda a, b: a == b + 6)) == 0
