"""Measuring an approximate structure's recall against its effort, on one segment."""

import dataclasses
from functools import partial
from typing import NamedTuple

import numpy as np

from cbindex.arrays import Array
from cbindex.collection.recall.calibration import MARGIN_RECALLS, Calibration, needs_of
from cbindex.collection.recall.samples import QuerySample, RecallTrial
from cbindex.collection.segments.walks import SegmentIndex
from cbindex.lazy import cached_property


class _PerK(NamedTuple):
    share: float  # of the queries, that it takes to measure this k
    power: float  # of the margin at k = 10, that it needs
    least_margin: float  # covers the error of measuring with so few queries


_KS = {1: _PerK(1.0, 1.45, 1.3), 10: _PerK(0.6, 1.0, 1.2), 100: _PerK(0.2, 0.65, 1.3), 1000: _PerK(0.03, 0.5, 1.4)}
_FEWEST_QUERIES = 20
_SPARE = 5  # times k: the rows past the hidden ones lie close together, and rough scores cannot tell them apart
_PLAIN_RATIO = 1.35  # hiding rows takes 1.5 times the effort even without siblings; less, since the gauge is noisy
_FULL = 0.997  # a higher recall is met by an exact search
_NARROW_TRUST = 0.75  # the share of its measured recall that real queries were seen to keep on a few bursts
_STALLED_STEPS = 3
_MOST_REFINED = 0.7  # of the rows; past this a scan is quicker


class Measurement:
    """How much siblings help is gauged once, on `gauge`, or else on each index."""

    def __init__(self, sample: QuerySample, gauge: SegmentIndex | None) -> None:
        self.sample = sample
        self._gauge = gauge
        self._ks = [k for k in _KS if k == 1 or 4 * k <= sample.count]
        self._trials: dict[bool, list[RecallTrial]] = {}

    def calibrate(self, index: SegmentIndex) -> Calibration:
        siblings_hidden = index.structure.margin_power is None
        if siblings_hidden not in self._trials:
            self._trials[siblings_hidden] = [self._trial(k, siblings_hidden) for k in self._ks]
        ladders = [self._climb(index, trial, _FULL) for trial in self._trials[siblings_hidden]]
        steps = max(map(len, ladders))
        table = np.stack([np.pad(ladder, ((0, steps - len(ladder)), (0, 0)), "edge") for ladder in ladders])
        if self.sample.is_narrow:
            table[..., 0] *= _NARROW_TRUST
        return Calibration(np.array(self._ks), table, self._margins(index))

    def _trial(self, k: int, siblings_hidden: bool, spare: int = 0) -> RecallTrial:
        count = max(round(_KS[k].share * len(self.sample)), _FEWEST_QUERIES)
        return self.sample.trial(k, count, siblings_hidden, spare)

    def _margins(self, index: SegmentIndex) -> Array:
        margin = np.ones(len(MARGIN_RECALLS))
        if not self.sample.are_stored:
            return np.tile(margin, (len(self._ks), 1))
        if (power := index.structure.margin_power) is not None:
            ratios = self._sibling_ratios(index) if self._gauged is None else self._gauged
            margin = np.minimum((ratios / _PLAIN_RATIO) ** power, 1.2 * ratios)
        return np.stack([np.maximum(margin ** _KS[k].power, _KS[k].least_margin) for k in self._ks])

    @cached_property
    def _gauged(self) -> Array | None:
        return self._sibling_ratios(self._gauge) if self._gauge else None

    def _sibling_ratios(self, index: SegmentIndex) -> Array:
        """For each of MARGIN_RECALLS, how many times the effort it takes once the siblings are hidden."""
        k = self._ks[:2][-1]
        ladders = [
            self._climb(index, self._trial(k, hidden, _SPARE * k), MARGIN_RECALLS[-1]) for hidden in (False, True)
        ]
        reached = min(ladder[:, 0].max() for ladder in ladders)
        needs = [[needs_of(ladder, min(recall, reached)) for recall in MARGIN_RECALLS] for ladder in ladders]
        with_siblings, without = np.array(needs)[..., 0]
        return np.asarray(without / with_siblings)

    def _climb(self, index: SegmentIndex, trial: RecallTrial, enough: float) -> Array:
        """The recall, effort and work of each step. A query that has found everything is not asked again."""
        structure = index.structure
        k = trial.k
        bounds = trial.bounds + 1e-9 * np.abs(trial.bounds)
        ask = partial(self.sample.ask, k=k + trial.spare, hidden=trial.hidden)
        recalls = np.zeros(len(bounds))
        stalled = 0
        ladder = []
        for effort in structure.efforts(index.arrays, self.sample.count, k):
            asked = np.flatnonzero(recalls < 1)
            before = recalls.mean()
            search = dataclasses.replace(structure.Search(), **{structure.effort or "": effort})
            _, distances, work = ask(index.walks(search), asked=asked)
            recalls[asked] = np.maximum(recalls[asked], (distances[:, :k] <= bounds[asked, None]).mean(axis=1))
            ladder.append([recalls.mean() - self._doubt(recalls, k), effort, *(work / len(asked))])
            stalled = stalled + 1 if 0.9 < recalls.mean() <= before else 0
            is_futile = stalled == _STALLED_STEPS or work[1] / len(asked) > _MOST_REFINED * self.sample.count
            if recalls.mean() >= enough or is_futile:
                break
        return np.array(ladder)

    def _doubt(self, recalls: Array, k: int) -> float:
        """The standard error of their mean. Real queries get no margin, and a burst is found whole or not at all."""
        if self.sample.are_stored and not self.sample.has_bursts:
            return 0.0
        return float(np.sqrt((recalls.var() + 1 / (k * len(recalls))) / len(recalls)))
