"""What a score is worth: heatmaps that never look at the model, and the mask's own best."""

from functools import lru_cache

import cv2
import numpy as np

from xaicore.vision.photos import Heat, Region
from xaicore.vision.regions import Mask

BASELINES = {
    "baseline-random": "Random",
    "baseline-centre": "Centre blob",
    "baseline-leaf": "Whole leaf",
}
_RANDOM_GRID = (7, 7)
_BLOB_SIGMA = 0.2  # of the picture's side


def baseline_maps(mask: Mask, *, seed: int, identity: str) -> dict[str, Heat]:
    """Each baseline that the mask allows. `identity`, a hex digest, seeds the random one."""
    noise = np.random.default_rng([seed, int(identity[:16], 16)]).random(_RANDOM_GRID, np.float32)
    maps = {"baseline-random": noise / noise.max(), "baseline-centre": _blob(*mask.lesion.shape)}
    return maps if mask.leaf is None else maps | {"baseline-leaf": mask.leaf.astype(np.float32)}


@lru_cache(maxsize=2)
def _blob(height: int, width: int) -> Heat:
    down, across = (((np.arange(n) + 0.5) / n - 0.5) / _BLOB_SIGMA for n in (height, width))
    return np.outer(*(np.exp(-(axis**2) / 2).astype(np.float32) for axis in (down, across)))


def pooled_mask(lesion: Region, grid: tuple[int, ...]) -> Heat:
    """A non-empty mask as a heatmap of (rows, columns) cells: a reference, not a bound."""
    pooled = cv2.resize(lesion.astype(np.float32), grid[::-1], interpolation=cv2.INTER_AREA)
    return np.asarray(pooled / pooled.max(), np.float32)
