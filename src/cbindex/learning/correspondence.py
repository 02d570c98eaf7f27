"""Correspondence analysis of a count table (Benzécri 1973), without ever making the table dense."""

from typing import Any, NamedTuple

import numpy as np

from cbindex.arrays import Array, Sparse
from cbindex.errors import InputError
from cbindex.learning.counts import count_table, reciprocal, training_table, with_values
from cbindex.learning.spectrum import leading_axes


class Correspondence(NamedTuple):
    """A fitted analysis. Store `_asdict()` and rebuild it with `Correspondence(**arrays)`.

    Methods take (n, columns) counts, dense or sparse, and give (n, axes) float64. Columns that the fit left out are
    ignored, and a row with no other count gets zeros.
    """

    column_masses: Array  # (columns,), summing to 1; 0 for a column that was left out
    axes: Array  # (columns, axes): the columns' standard coordinates
    eigenvalues: Array  # (axes,), falling: the inertia of each axis

    def transform(self, counts: Any) -> Array:
        """Principal coordinates. Over all axes, L2 between them is the χ² distance between the rows' profiles."""
        table, totals = self._rows(counts)
        return np.asarray(table @ self.axes * reciprocal(totals)[:, None])

    def cos2(self, counts: Any) -> Array:
        """Quality of representation: the share of a row's squared distance from the centre that each axis shows."""
        table, totals = self._rows(counts)
        distances = with_values(table, table.data**2) @ reciprocal(self.column_masses) * reciprocal(totals) ** 2 - 1
        return np.asarray(self.transform(table) ** 2 * reciprocal(np.where(distances > 1e-12, distances, 0))[:, None])

    def contributions(self, counts: Any) -> Array:
        """Each row's share of each axis's inertia. `counts` is the whole table of the fit."""
        table, totals = self._rows(counts)
        return np.asarray(self.transform(table) ** 2 * (totals / totals.sum())[:, None] / self.eigenvalues)

    def _rows(self, counts: Any) -> tuple[Sparse, Array]:
        table = count_table(counts, len(self.axes))
        return table, table @ np.sign(self.column_masses)


def fit_correspondence(counts: Any, axes: int = 100, *, least_rows: int = 1, seed: int = 0) -> Correspondence:
    """Find the leading `axes` of (n, columns) non-negative counts, or as many as have any inertia.

    A rare column captures an axis for itself: those that occur in fewer than `least_rows` rows are left out.
    """
    table = training_table(counts, axes)
    column_totals = table.sum(axis=0)
    if least_rows > 1:
        column_totals *= table.count_nonzero(axis=0) >= least_rows
        if not column_totals.any():
            raise InputError(f"no column occurs in {least_rows} rows: lower least_rows")
    masses = column_totals / column_totals.sum()
    row_totals = table @ np.sign(masses)

    # The standardised residuals are this scaled table less its first singular pair, whose right vector is √masses.
    row_scales = np.sqrt(reciprocal(row_totals))
    column_scales = np.sqrt(reciprocal(column_totals))
    eigenvalues, vectors = leading_axes(table, row_scales, column_scales, axes, without=np.sqrt(masses), seed=seed)
    coordinates = vectors * np.sqrt(reciprocal(masses))[:, None]
    extremes = coordinates[np.abs(coordinates).argmax(axis=0), np.arange(len(eigenvalues))]
    return Correspondence(masses, np.ascontiguousarray(coordinates * np.sign(extremes)), eigenvalues)
