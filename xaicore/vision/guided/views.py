"""Altered copies of a training photo that keep its diagnosis and lose its background."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from xaicore.vision.dataset import LeafItem, LeafSet
from xaicore.vision.models.model import Frames, frame_mask, resize_and_crop

EXAMPLES = 4000
MOST_VIEWS = 8


@dataclass(frozen=True)
class View:
    """A square frame (s, s, 3) with its lesion and leaf masks (s, s), where they are known."""

    frame: Frames
    lesion: NDArray[np.bool_] | None
    leaf: NDArray[np.bool_] | None


@dataclass(frozen=True)
class Photos:
    """Training photos as frames of `side`, each with its altered views."""

    leaves: LeafSet
    items: Sequence[LeafItem]
    side: int
    swap_backgrounds: bool

    @property
    def views_each(self) -> int:
        """Enough to make about `EXAMPLES`, and always the photo itself and one altered view."""
        return int(np.clip(round(EXAMPLES / len(self.items)), 2, MOST_VIEWS))

    def views(self, position: int) -> list[View]:
        """The photo, then its altered views. The same under every seed, so the cache serves."""
        rng = np.random.default_rng(position)
        original = self._original(position)
        donors = [
            original if original.leaf is None else self._original(donor)
            for donor in rng.integers(len(self.items), size=self.views_each - 1)
        ]
        return [original, *(altered(original, donor, rng) for donor in donors)]

    def _original(self, position: int) -> View:
        item, framing = self.items[position], resize_and_crop((self.side, self.side))
        mask = self.leaves.mask(item)
        regions = (
            (mask.lesion, mask.leaf if self.swap_backgrounds else None) if mask else (None, None)
        )
        lesion, leaf = (None if r is None else frame_mask(framing, r) for r in regions)
        return View(framing(self.leaves.photo(item), True), lesion, leaf)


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
