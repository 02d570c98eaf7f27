"""What effort an approximate structure needs for a recall on one segment, as `Exam` has measured it."""

import numpy as np

from cbindex.arrays import Array
from cbindex.indexes.structure import Work
from cbindex.kernels.structs import Struct

MARGIN_RECALLS = (0.95, 0.98, 0.99)  # those that `Calibration.margins` are for


class Calibration(Struct):
    ks: Array  # int64 (K,)
    ladders: (
        Array  # float64 (K, steps, 5): recall, then effort and the work of a query; the last step repeats as padding
    )
    margins: Array  # float64 (K, MARGIN_RECALLS): how much more effort real queries may need than the measured ones
    neighbourhoods: Array  # int32 (n, m): small sets of rows that lie together

    def effort(self, k: float, recall: float) -> tuple[int, Work] | None:
        """What finding k neighbours takes; None if the structure was never seen to reach that recall."""
        below = max(int(np.searchsorted(self.ks, k, "right")) - 1, 0)
        above = below + int(self.ks[below] < k and below + 1 < len(self.ks))
        low, high = self._needs(below, recall), self._needs(above, recall)
        if low is None or high is None:
            return None
        if above == below:
            needs = low * max(k / self.ks[below], 1)
        else:
            needs = low * (high / low) ** (np.log(k / self.ks[below]) / np.log(self.ks[above] / self.ks[below]))
        return int(np.ceil(needs[0] - 1e-6)), Work(*needs[1:].tolist())

    def _needs(self, place: int, recall: float) -> Array | None:
        needs, margin = needs_of(self.ladders[place], recall), np.interp(recall, MARGIN_RECALLS, self.margins[place])
        if recall < MARGIN_RECALLS[0] <= self.ladders[place, 0, 0]:  # the least effort has recall to spare
            margin = max(margin * np.sqrt((1 - MARGIN_RECALLS[0]) / (1 - recall)), 1)
        return None if needs is None else needs * float(margin)

    def best_recall(self) -> float:
        return float(self.ladders[..., 0].max(axis=1).min())

    def local_share(self, allowed: Array, share: float) -> float:
        """The share of allowed rows that a query should count on nearby. It is lower where they keep together.

        The share in a neighbourhood is taken as beta-distributed; this is its harmonic mean, and may be 0.
        """
        shares, size = allowed[self.neighbourhoods].mean(axis=1), self.neighbourhoods.shape[1]
        if share >= 1 or size < 2:
            return share
        noise = 2 * (2 / len(shares)) ** 0.5
        excess = np.mean((shares - share) ** 2) * size / (share * (1 - share)) - 1 - noise
        if excess <= 0:
            return share
        concentration = (size - 1) / excess - 1
        return float((share * concentration - 1) / (concentration - 1)) if share * concentration > 1 else 0.0


def needs_of(ladder: Array, recall: float) -> Array | None:
    """The effort, then the work, at a recall: between the two steps that enclose it, in logarithms."""
    step = int(np.argmax(ladder[:, 0] >= recall))
    if ladder[step, 0] < recall:
        return None
    low, high = ladder[max(step - 1, 0)], ladder[step]
    before, wanted, after = np.log(1.0001 - np.array([low[0], recall, high[0]]))
    share = (wanted - before) / (after - before) if step else 1.0
    return np.asarray((low[1:] + 1e-9) ** (1 - share) * (high[1:] + 1e-9) ** share)
