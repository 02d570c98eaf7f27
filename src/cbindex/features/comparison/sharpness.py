"""How fine a picture's detail is, against another's or against its own pixels."""

import cv2
import numpy as np

from cbindex.arrays import Array

_BLURS = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)  # Gaussians to try; the last bounds what a blurred copy may have lost
_PATCH = 32  # pixels
_PATCHES = 24  # in which sharpness is measured; more are steadier, and slower
_LEAST_ZOOM = 1.3  # a slighter enlargement leaves too little of the spectrum empty to tell
_CLIFF = 0.02  # share of the power that an enlargement has past its source's limit; higher takes in soft originals


def equally_sharp(a: Array, b: Array, corners: Array) -> tuple[Array, Array]:
    """Two aligned RGB pictures, the sharper one blurred to match the other around these (n, 2) corners."""
    if not len(corners):
        return a, b
    ours, theirs = (_patches(each, corners[:: -(-len(corners) // _PATCHES)]) for each in (a, b))
    if blur := _best_blur(ours, theirs):
        return cv2.GaussianBlur(a, (0, 0), blur), b
    if blur := _best_blur(theirs, ours):
        return a, cv2.GaussianBlur(b, (0, 0), blur)
    return a, b


def is_enlarged(pixels: Array, zoom: float) -> bool:
    """Whether an RGB picture's spectrum ends where that of one `zoom` times smaller would."""
    if zoom < _LEAST_ZOOM:
        return False
    height, width = pixels.shape[:2]
    centres = (np.mgrid[1:9, 1:9].reshape(2, -1).T / 9) * (width, height)
    patches = _patches(pixels, centres).reshape(-1, _PATCH, _PATCH)
    patches -= patches.mean(axis=(1, 2), keepdims=True)
    window = np.hanning(_PATCH)
    power = np.square(np.abs(np.fft.fft2(patches * np.outer(window, window)))).sum(axis=0)
    along = 2 * zoom * np.abs(np.fft.fftfreq(_PATCH))  # 1 at the smaller picture's limit
    frequency = np.maximum.outer(along, along)
    return bool(power[frequency > 1.15].mean() < _CLIFF * power[(frequency > 0.5) & (frequency < 0.8)].mean())


def _patches(pixels: Array, centres: Array) -> Array:
    """Grey, float32, one above the other."""
    patches = [cv2.getRectSubPix(pixels, (_PATCH, _PATCH), (x // 1 + 0.5, y // 1 + 0.5)) for x, y in centres.tolist()]
    return cv2.cvtColor(np.vstack(patches), cv2.COLOR_RGB2GRAY).astype(np.float32)


def _best_blur(sharp: Array, soft: Array) -> float:
    """Blur for as long as that makes the finest detail more alike."""
    wanted = _finest(soft)
    best = 0.0
    most = np.median(np.abs(np.vecdot(_finest(sharp), wanted)))
    for blur in _BLURS:
        likeness = np.median(np.abs(np.vecdot(_finest(cv2.GaussianBlur(sharp, (0, 0), blur)), wanted)))
        if likeness <= most:
            break
        best = blur
        most = likeness
    return best


def _finest(patches: Array) -> Array:
    """The fine detail in the middle of each patch, as a unit vector."""
    fine = cv2.GaussianBlur(patches, (0, 0), 0.8) - cv2.GaussianBlur(patches, (0, 0), 2.5)
    inner = fine.reshape(-1, _PATCH, _PATCH)[:, 6:-6, 6:-6].reshape(len(patches) // _PATCH, -1)
    return np.asarray(inner / (np.linalg.norm(inner, axis=1, keepdims=True) + 1e-3))
