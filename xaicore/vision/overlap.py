"""How well a heatmap covers a lesion mask.

Every score is a count of pixels above some level, so one sort of the heatmap serves them all.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xaicore.errors import InputError
from xaicore.vision.photos import Heat, Region

Threshold = float | str
"""A level from 0 to 1, "otsu", "area" (as many pixels as the lesion has) or a top share, "10%"."""

DEFAULT_THRESHOLD = 0.5
CURVE_LEVELS = np.arange(1, 20) / 20
_ADAPTIVE = {"iou-otsu": "otsu", "iou-top": "10%", "iou-area": "area"}
_WIDEST_PEAK = 0.01  # share of the picture; a wider plateau points at nothing in particular
_OTSU_LEVELS = np.arange(256) / 256


def parse_threshold(threshold: Threshold) -> Threshold:
    """The threshold as a number or a normalised rule. Raises `InputError` if it is neither."""
    text = str(threshold).strip().lower()
    if text in ("otsu", "area"):
        return text
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = np.nan
    if text.endswith("%") and 0 < number < 100:
        return f"{number:g}%"
    if not text.endswith("%") and 0 <= number < 1:
        return number
    raise InputError(
        f"{threshold!r} is not a threshold. Give a level from 0 to below 1, otsu, area, "
        "or a top share such as 10%."
    )


@dataclass(frozen=True)
class Overlap:
    """A heatmap against a lesion mask, as the sorted heat of all pixels and of the lesion's."""

    everywhere: Heat
    on_lesion: Heat

    @classmethod
    def of(cls, heat: Heat, lesion: Region) -> "Overlap":
        """Both (H, W); `heat` runs from 0 to 1."""
        return cls(np.sort(heat, axis=None), np.sort(heat[lesion]))

    def level(self, threshold: Threshold) -> float:
        """The heat above which a pixel counts as highlighted."""
        if not isinstance(threshold, str):
            return float(np.float32(threshold))
        if threshold == "otsu":
            return self._otsu_level()
        size = len(self.everywhere)
        share = None if threshold == "area" else float(threshold.removesuffix("%")) / 100
        wanted = len(self.on_lesion) if share is None else round(size * share)
        if not wanted:
            return float(self.everywhere[-1])
        # Pixels that tie with the last one wanted come too, unless they have no heat at all.
        return max(0.0, float(np.nextafter(self.everywhere[size - wanted], np.float32(-1))))

    def _otsu_level(self) -> float:
        above = _count_above(self.everywhere, _OTSU_LEVELS)
        below = len(self.everywhere) - above
        moment = np.cumsum(np.diff(below, prepend=0) * _OTSU_LEVELS)
        moment_all = moment[-1] + above[-1]
        gap = moment_all * below / len(self.everywhere) - moment
        return float(_OTSU_LEVELS[np.argmax(gap**2 / np.maximum(above * below, 1))])

    def iou(self, levels: ArrayLike) -> NDArray[np.float64]:
        """Intersection over union at each level. The lesion must not be empty."""
        hit = _count_above(self.on_lesion, levels)
        return hit / (_count_above(self.everywhere, levels) + len(self.on_lesion) - hit)

    def thresholded_scores(self, threshold: Threshold) -> dict[str, float]:
        level, area = self.level(threshold), len(self.on_lesion)
        hit, lit = (int(_count_above(heat, level)) for heat in (self.on_lesion, self.everywhere))
        adaptive = self.iou([self.level(rule) for rule in _ADAPTIVE.values()])
        return {
            "iou": hit / (lit + area - hit),
            **dict(zip(_ADAPTIVE, adaptive, strict=True)),
            "dice": 2 * hit / (lit + area),
            "precision": hit / max(lit, 1),
            "recall": hit / area,
        }

    def ranking_scores(self) -> dict[str, float]:
        """Scores that need no threshold. Ties count as the mean over the ways to break them."""
        everywhere, on_lesion = self.everywhere, self.on_lesion
        size, area = len(everywhere), len(on_lesion)
        colder, colder_lesion = (
            everywhere.searchsorted(on_lesion),
            on_lesion.searchsorted(on_lesion),
        )
        not_hotter = everywhere.searchsorted(on_lesion, "right")
        peak, peak_hits = size - everywhere.searchsorted(everywhere[-1]), (not_hotter == size).sum()
        tied = not_hotter - colder
        total = everywhere.sum(dtype=np.float64)
        scores = {
            "pointing": peak_hits > 0 if peak <= max(1, size * _WIDEST_PEAK) else peak_hits / peak,
            "ap": np.mean((area - colder_lesion) / (size - colder)),
            "rank": np.mean(np.clip((area - (size - not_hotter)) / tied, 0, 1)),
            "mass": on_lesion.sum(dtype=np.float64) / total if total else 0.0,
        }
        if area < size:
            mean_rank = (colder + not_hotter + 1).mean() / 2
            scores["auc"] = (mean_rank - (area + 1) / 2) / (size - area)
        return scores

    def highlighted(self, threshold: Threshold) -> float:
        """The share of the picture above the threshold."""
        return float(_count_above(self.everywhere, self.level(threshold)) / len(self.everywhere))


def _count_above(ordered: Heat, levels: ArrayLike) -> NDArray[np.intp]:
    return len(ordered) - ordered.searchsorted(np.asarray(levels, np.float32), "right")


def overlap_scores(
    heat: Heat,
    lesion: Region,
    leaf: Region | None = None,
    *,
    threshold: Threshold = DEFAULT_THRESHOLD,
) -> dict[str, float]:
    """Every score that is defined for a heatmap (0 to 1) and masks, all of one (H, W).

    With an empty lesion mask only the highlighted area and the heat's whereabouts are defined.

    >>> heat = np.array([[1.0, 0.6], [0.2, 0.0]], np.float32)
    >>> overlap_scores(heat, np.array([[True, False], [False, False]]))["iou"]
    0.5
    """
    if heat.shape != lesion.shape:
        raise InputError(f"The heatmap is {heat.shape} and its mask {lesion.shape}. Resize one.")
    heat, lesion = np.asarray(heat, np.float32), np.asarray(lesion, bool)
    return scores_of(Overlap.of(heat, lesion), heat, leaf, parse_threshold(threshold))


def scores_of(
    overlap: Overlap, heat: Heat, leaf: Region | None, threshold: Threshold
) -> dict[str, float]:
    """`overlap_scores` for a heatmap that is already sorted."""
    scores = {}
    if len(overlap.on_lesion):
        scores = overlap.thresholded_scores(threshold) | overlap.ranking_scores()
    scores["highlighted"] = overlap.highlighted(threshold)
    if leaf is not None and (total := heat.sum(dtype=np.float64)):
        on_leaf = heat[leaf].sum(dtype=np.float64)
        scores["heat-leaf"] = max(0.0, on_leaf - overlap.on_lesion.sum(dtype=np.float64)) / total
        scores["heat-background"] = max(0.0, 1 - on_leaf / total)
    return {name: float(value) for name, value in scores.items()}
