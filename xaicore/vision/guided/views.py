"""Altered copies of a training photo that keep its diagnosis and lose its background."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Frame = NDArray[np.uint8]


@dataclass(frozen=True)
class View:
    """A square frame (s, s, 3) with its lesion and leaf masks (s, s), where they are known."""

    frame: Frame
    lesion: NDArray[np.bool_] | None
    leaf: NDArray[np.bool_] | None


def altered(view: View, donor: View, rng: np.random.Generator) -> View:
    """`view` turned, zoomed and re-exposed, on another background if its leaf is outlined."""
    side = len(view.frame)
    centre = (side - 1) / 2
    angle = 90 * rng.integers(4) + rng.uniform(-20, 20)
    matrix = cv2.getRotationMatrix2D((centre, centre), angle, rng.uniform(0.85, 1.15))
    mirror = slice(None, None, rng.choice([1, -1]))

    def moved(image: NDArray[np.generic]) -> NDArray[np.float32]:
        warped = cv2.warpAffine(image[:, mirror].astype(np.float32), matrix, (side, side))
        return np.asarray(warped, dtype=np.float32)

    pixels = moved(view.frame) * rng.uniform(0.8, 1.2) * rng.uniform(0.95, 1.05, 3)
    lesion, leaf = (None if m is None else moved(m) > 0.5 for m in (view.lesion, view.leaf))
    if leaf is not None:
        pixels = np.where(leaf[..., None], pixels, _background(donor, rng))
    return View(pixels.clip(0, 255).astype(np.uint8), lesion, leaf)


def _background(donor: View, rng: np.random.Generator) -> NDArray[np.generic]:
    """Another photo's background, or a random colour field.

    Never a flat grey, which the hiding test uses: a model must not have met its test in training.
    """
    size = donor.frame.shape[:2]
    if donor.leaf is None or rng.random() < 0.4:
        cells = rng.integers(2, 12)
        field = rng.uniform(0, 255, (cells, cells, 1)) + rng.normal(0, 30, (cells, cells, 3))
        return cv2.resize(field, size, interpolation=cv2.INTER_CUBIC)
    # The donor's own leaf is painted out, or its lesions would come along. Coarsely, for speed.
    hole = cv2.dilate(donor.leaf.astype(np.uint8), np.ones((9, 9), np.uint8))
    filled = cv2.inpaint(donor.frame[::4, ::4].copy(), hole[::4, ::4].copy(), 3, cv2.INPAINT_TELEA)
    return np.where(hole[..., None], cv2.resize(filled, size), donor.frame)
