"""Principal axes (Hotelling 1933), and the float32 frame in which rows are coded."""

import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from cbindex import forking
from cbindex.arrays import Array
from cbindex.interrupts import contextmanager
from cbindex.kernels.jit import inline, kernel
from cbindex.kernels.memory import address_of, aligned
from cbindex.kernels.quantised.codes import UNBOUNDED, Coded, shape_for
from cbindex.kernels.simd import PANEL, PANEL_ROWS, multiply_panel
from cbindex.kernels.structs import Struct
from cbindex.threads import slices

TILE = 64  # rows projected together, while a panel of the matrix is in cache
_OUTLYING = 8  # times the median distance from the median
_FARTHEST = 1e26  # squared norms up to this are safe in float32
_WIDEST_ROTATED = 2048  # past this, a full rotation costs more than it saves

_limiting = threading.RLock()  # the limit is the whole process's: two threads at once would never lift it
forking.guard(lambda held: held.enter_context(_limiting))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """LAPACK's results vary with its thread count, and an index must not."""
    with _limiting, _blas().limit(limits=1, user_api="blas"):
        yield


def without_outliers(sample: Array) -> Array:
    """The rows that are not far out, so that a few wild ones do not decide the axes for all."""
    spread = np.abs(sample - np.median(sample[:: len(sample) // 256 + 1], axis=0)).sum(axis=1)
    typical = np.median(spread[spread > 0]) if spread.any() else 0
    return sample[spread <= _OUTLYING * typical]  # type: ignore[no-any-return]


def principal_axes(centred: Array, count: int | None = None) -> tuple[Array, Array]:
    """The variances, falling, and the orthonormal axes (dim, count) of centred rows. All of them by default."""
    largest = np.abs(centred).max() or 1.0
    scaled = (centred / largest).astype(np.float32)
    with one_blas_thread():
        if count is not None and scaled.shape[1] > _WIDEST_ROTATED:
            from sklearn.utils.extmath import randomized_svd

            _, singular, axes = randomized_svd(scaled, count, random_state=0)
            return (singular.astype(np.float64) * largest) ** 2 / len(scaled), axes.T.astype(np.float64)
        variances, axes = np.linalg.eigh((scaled.T @ scaled).astype(np.float64) / len(scaled))
    return np.maximum(variances[::-1][:count], 0) * largest**2, axes[:, ::-1][:, :count]


def spread_evenly(axes: Array, width: int, random: np.random.Generator) -> Array:
    """Rotate up to `width` axes at random into `width` columns of equal variance, which suits one scale."""
    with one_blas_thread():
        return axes @ np.linalg.qr(random.normal(size=(width, width)))[0][: axes.shape[1]]  # type: ignore[no-any-return]


class Centring(Struct):
    """Moves points to the origin and to a length of about 1, in float64, so that float32 suffices afterwards."""

    mean: Array  # float64 (dim,)
    scale: float

    @classmethod
    def fit(cls, sample: Array) -> tuple["Centring", Array]:
        """Also returns the sample, centred and without outliers."""
        sample = without_outliers(sample)
        mean = sample.mean(axis=0)
        centred = sample - mean
        largest = np.abs(centred).max()
        spread = largest * np.sqrt(((centred / largest) ** 2).sum(axis=1).mean()) if largest else np.abs(mean).max()
        scale = 1 / spread if spread > 1e-150 else 1.0
        return cls(mean, scale), centred * scale

    @inline
    def centre(self, points: Array, i: int, gain: float, out: Array, place: int) -> bool:
        """out[place] = (gain * points[i] - mean) * scale. A point too far out gives zeros and False."""
        dim = len(self.mean)
        size = 0.0
        for j in range(dim):
            value = (gain * points[i, j] - self.mean[j]) * self.scale
            out[place, j] = value
            size += value * value
        for j in range(0 if size < _FARTHEST else dim):
            out[place, j] = 0
        return size < _FARTHEST


class CoordinateFrame(Struct):
    """A rigid map to levels of falling variance. It keeps all distances, and a prefix of levels bounds them."""

    centring: Centring
    panels: Array  # float32 (levels * width / 16, dim, 16): the rotation; empty for none
    variances: Array  # float64 (levels,)
    width: int

    @classmethod
    def fit(cls, sample: Array, random: np.random.Generator) -> "CoordinateFrame":
        centring, centred = Centring.fit(sample)
        count, dim = centred.shape
        if dim > min(_WIDEST_ROTATED, 2 * count):
            return cls.unrotated(centring)
        variances, axes = principal_axes(centred)
        return cls.of_axes(centring, axes, variances, shape_for(dim)[1], random)

    @classmethod
    def unrotated(cls, centring: Centring) -> "CoordinateFrame":
        dim = len(centring.mean)
        levels, width = shape_for(dim)
        return cls(centring, np.empty((0, dim, PANEL), np.float32), np.full(levels, 1 / levels), width)

    @classmethod
    def of_axes(
        cls, centring: Centring, axes: Array, variances: Array, width: int, random: np.random.Generator
    ) -> "CoordinateFrame":
        """From principal axes; if they are not all there, it keeps no more than lower bounds."""
        levels = list(slices(axes.shape[1], width))
        matrix = np.hstack([spread_evenly(axes[:, level], width, random) for level in levels])
        return cls.of_matrix(centring, matrix, width, [variances[level].sum() for level in levels])

    @classmethod
    def of_matrix(cls, centring: Centring, matrix: Array, width: int, variances: Any = 1.0) -> "CoordinateFrame":
        panels = np.ascontiguousarray(matrix.reshape(len(matrix), -1, PANEL).transpose(1, 0, 2), np.float32)
        return cls(centring, panels, np.full(matrix.shape[1] // width, variances, np.float64), width)

    def matrix(self) -> Array:
        """The rotation, float32 (dim, levels * width)."""
        return self.panels.transpose(1, 0, 2).reshape(self.panels.shape[1], PANEL * len(self.panels))

    def projector(self, levels: int | None = None) -> "Projector":
        rotates = len(self.panels) > 0
        out = aligned((TILE, (levels if rotates and levels else len(self.variances)) * self.width), np.float32)
        centred = aligned((TILE, len(self.centring.mean)), np.float32) if rotates else out
        return Projector(self, centred, out, np.zeros(TILE, np.bool_))

    def project(self, points: Array, levels: int | None = None, coded: Coded | None = None, first: int = 0) -> Array:
        """The leading levels of float64 points, as float32. With `coded`, its rows from `first` on get all levels."""
        values = np.empty((len(points), (levels or len(self.variances)) * self.width), np.float32)
        projector = self.projector(None if coded else levels)
        _project(projector, points, values, coded or Coded.empty(0, 1, PANEL), first)
        return values


class Projector(Struct):
    """A frame with room for one tile of rows."""

    frame: CoordinateFrame
    centred: Array  # float32 (TILE, dim); `out` itself if the frame does not rotate
    out: Array  # float32 (TILE, levels * width)
    bounded: Array  # bool (TILE,)

    @inline
    def load(self, place: int, points: Array, i: int, gain: float) -> None:
        self.bounded[place] = self.frame.centring.centre(points, i, gain, self.centred, place)

    @inline
    def rotate(self, count: int) -> None:
        panels = self.frame.panels
        out = self.out
        for panel in range(min(len(panels), out.shape[1] // PANEL)):
            for row in range(0, count, PANEL_ROWS):
                target = address_of(out, row, panel * PANEL)
                multiply_panel(
                    address_of(self.centred, row), panels.shape[1], address_of(panels, panel), target, out.strides[0]
                )

    @inline
    def encode(self, place: int, coded: Coded, i: int) -> None:
        coded.encode(i, address_of(self.out, place))
        if not self.bounded[place]:
            coded.errors[i] = UNBOUNDED


@kernel(reassociate=True)
def _project(projector: Projector, points: Array, values: Array, coded: Coded, first: int) -> None:
    for start in range(0, len(points), TILE):
        count = min(TILE, len(points) - start)
        for place in range(count):
            projector.load(place, points, start + place, 1.0)
        projector.rotate(count)
        for place in range(count):
            for j in range(values.shape[1]):
                values[start + place, j] = projector.out[place, j]
            if len(coded.errors):
                projector.encode(place, coded, first + start + place)
