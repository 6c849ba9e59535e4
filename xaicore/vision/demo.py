"""Synthetic leaves with known lesions, so that everything runs without data or a network."""

import cv2
import numpy as np

from xaicore import cache
from xaicore.vision.photos import Pixels

DEMO_CLASSES = ("Blight", "Healthy", "Rust", "Scab")
DEMO_SIZE = 128
_VERSION = 1
_PHOTOS_A_CLASS = 100
# Colour, the range of radii as a share of the picture, and the most spots on a leaf.
_SPOTS = {
    "Blight": ((125, 78, 40), (0.08, 0.14), 2),
    "Rust": ((228, 142, 32), (0.04, 0.08), 4),
    "Scab": ((48, 44, 38), (0.05, 0.09), 3),
}


def draw_leaf(disease: str, *, seed: int = 0, size: int = DEMO_SIZE) -> tuple[Pixels, Pixels]:
    """A photo, uint8 (size, size, 3), and its mask: 0 background, 1 healthy leaf, 2 lesion.

    `disease` is one of `DEMO_CLASSES`. Only the lesions depend on it, never the background.
    """
    rng = np.random.default_rng([seed, DEMO_CLASSES.index(disease)])
    y, x = (np.mgrid[:size, :size].astype(np.float32) + 0.5) / size - 0.5
    angle, (shift_x, shift_y) = rng.uniform(0, np.pi), rng.uniform(-0.07, 0.07, 2)
    along = (x - shift_x) * np.cos(angle) + (y - shift_y) * np.sin(angle)
    across = (y - shift_y) * np.cos(angle) - (x - shift_x) * np.sin(angle)
    length, width = rng.uniform(0.38, 0.48), rng.uniform(0.22, 0.3)
    leaf = np.abs(across) < width * (1 - (along / length) ** 2) * (1 - 0.25 * along / length) - (
        np.abs(along) > length
    )

    def mottle(cells: int, strength: float) -> np.ndarray:
        noise = rng.normal(0, strength, (cells, cells)).astype(np.float32)
        return np.asarray(cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC))[..., None]

    photo = rng.uniform(165, 215) + rng.uniform(-12, 12, 3) + mottle(6, 14)
    green = np.array([62, 132, 56]) + rng.uniform(-16, 16, 3) + mottle(9, 7)
    veins = (np.abs(across) < 0.006) | ((along - np.abs(across)) % 0.11 < 0.008)
    photo = np.where(leaf[..., None], green + 22 * veins[..., None], photo)

    lesion = np.zeros_like(leaf)
    if disease in _SPOTS:
        colour, radii, most = _SPOTS[disease]
        for centre in rng.choice(np.flatnonzero(leaf), rng.integers(1, most + 1)):
            distance = np.hypot(x - x.flat[centre], y - y.flat[centre])
            lesion |= leaf & (distance < rng.uniform(*radii) * (1 + mottle(12, 0.12)[..., 0]))
        photo = np.where(lesion[..., None], np.array(colour) + mottle(24, 9), photo)
    photo = cv2.GaussianBlur(photo, (3, 3), 0.6) + rng.normal(0, 2, (size, size, 1))
    return photo.clip(0, 255).astype(np.uint8), leaf.astype(np.uint8) + lesion


def demo_leaves() -> tuple[list[str], Pixels, Pixels]:
    """The `demo-leaves` set: ids as class/name, photos (n, 128, 128, 3) and masks (n, 128, 128)."""
    drawn = [(disease, seed) for disease in DEMO_CLASSES for seed in range(_PHOTOS_A_CLASS)]

    def draw() -> dict[str, Pixels]:
        photos, masks = zip(*(draw_leaf(name, seed=seed) for name, seed in drawn), strict=True)
        return {"photos": np.stack(photos), "masks": np.stack(masks)}

    stored = cache.cached_arrays(cache.digest("demo-leaves", _VERSION), draw)
    ids = [f"{disease}/{disease.lower()}-{seed:03}" for disease, seed in drawn]
    return ids, stored["photos"], stored["masks"]
