"""Scoring photos one at a time, keeping only what the audit's tables need."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xaicore.audit.result import Floats, Metric, long_scores
from xaicore.audit.statistics import estimate, one_of_each_group, shuffle_test
from xaicore.vision.baselines import baseline_maps, pooled_mask
from xaicore.vision.explainers import upsample
from xaicore.vision.metrics import METRICS, CustomMetric
from xaicore.vision.overlap import CURVE_LEVELS, DEFAULT_THRESHOLD, Overlap, Threshold, scores_of
from xaicore.vision.photos import Heat, Region
from xaicore.vision.regions import Mask, resize_region

SCORED, NO_MASK, NO_LESION, TOO_SMALL = "scored", "no mask", "no lesion", "too small"
ESTIMATE_COLUMNS = ["mean", "ci_low", "ci_high", "n"]
_SHUFFLED_PHOTOS = 400
_SHUFFLE_SHAPE = (224, 224)
_COMPARISON_SHAPE = (56, 56)
_STORED_CELLS = 50_000_000  # for one model and explainer; finer maps are stored pooled
_Pair = tuple[str, str]


@dataclass(frozen=True)
class Scored:
    """One heatmap's scores against one mask."""

    scores: dict[str, float]
    level: float  # the heat above which a pixel is highlighted
    curve: Floats | None  # IoU at each of CURVE_LEVELS; None without a lesion
    heat: Heat  # at the mask's size


def score_map(grid: Heat, mask: Mask, threshold: Threshold) -> Scored:
    """Upsample a heatmap to its mask's size and score it."""
    heat = grid if grid.shape == mask.lesion.shape else upsample(grid, mask.lesion.shape)
    overlap = Overlap.of(heat, mask.lesion)
    curve = overlap.iou(CURVE_LEVELS) if len(overlap.on_lesion) else None
    scores = scores_of(overlap, heat, mask.leaf, threshold)
    return Scored(scores, overlap.level(threshold), curve, heat)


def mask_status(mask: Mask | None, lesion_share: float) -> str:
    """`lesion_share` is from before any resizing, which can lose a lesion of a few pixels."""
    if mask is None:
        return NO_MASK
    return SCORED if mask.lesion.any() else TOO_SMALL if lesion_share else NO_LESION


def estimate_cells(
    values: Floats, groups: NDArray[Any], *, paired: bool = False
) -> tuple[float, float, float, int]:
    """A table row's `ESTIMATE_COLUMNS`."""
    return *estimate(values, groups, paired=paired).figures, int(
        np.count_nonzero(~np.isnan(values))
    )


class Scorecard:
    """Collects the scores of a run. Memory grows by about a kilobyte a photo and explainer."""

    def __init__(
        self,
        ids: Sequence[str],
        groups: Sequence[str],
        *,
        threshold: Threshold,
        seed: int,
        custom: Mapping[str, CustomMetric],
    ) -> None:
        self._ids, self._groups = list(ids), pd.factorize(pd.Series(groups))[0]
        self._threshold, self._seed, self._custom = threshold, seed, custom
        self._shuffled = set(one_of_each_group(self._groups, _SHUFFLED_PHOTOS, seed=seed))
        self._series: dict[tuple[str, str, str], Floats] = defaultdict(self._blank)
        self._curves: dict[_Pair, Floats] = defaultdict(lambda: self._blank(len(CURVE_LEVELS)))
        self._references: dict[_Pair, Floats] = defaultdict(self._blank)
        self._likeness: dict[tuple[str, str, str], Floats] = defaultdict(self._blank)
        self._bitmaps: dict[_Pair, list[NDArray[np.uint64]]] = defaultdict(list)
        self._grids: dict[_Pair, set[tuple[int, ...]]] = defaultdict(set)
        self._empty: dict[_Pair, int] = defaultdict(int)
        self.arrays: dict[str, NDArray[Any]] = {}

    def _blank(self, *shape: int) -> Floats:
        return np.full((len(self._ids), *shape), np.nan)

    def add(
        self, position: int, model: str, maps: Mapping[str, Heat], mask: Mask | None, identity: str
    ) -> None:
        """Score one photo's heatmaps, by explainer. `identity` is the photo's hex digest."""
        for explainer, grid in maps.items():
            self._store(position, f"{model}/{explainer}", grid)
            self._grids[model, explainer].add(grid.shape)
            self._empty[model, explainer] += not grid.any()
        for first, second in combinations(maps, 2):
            self._likeness[model, first, second][position] = _correlation(maps[first], maps[second])
        if mask is None:
            return
        baselines = baseline_maps(mask, seed=self._seed, identity=identity)
        for explainer, grid in (dict(maps) | baselines).items():
            scored = score_map(grid, mask, self._threshold)
            for name, value in scored.scores.items():
                self._series[model, explainer, name][position] = value
            if scored.curve is None:
                continue
            self._curves[model, explainer][position] = scored.curve
            for name, metric in self._custom.items():
                value = metric.function(scored.heat.copy(), mask.lesion.copy())
                self._series[model, explainer, name][position] = value
            if explainer in maps:
                self._add_references(position, (model, explainer), grid, scored, mask.lesion)

    def _add_references(
        self, position: int, pair: _Pair, grid: Heat, scored: Scored, lesion: Region
    ) -> None:
        self._references[pair][position] = reference_iou(lesion, grid.shape, self._threshold)
        if position in self._shuffled:
            # A level taken from the photo's own mask would favour that mask by its size alone.
            level = DEFAULT_THRESHOLD if self._threshold == "area" else scored.level
            regions = [resize_region(r, _SHUFFLE_SHAPE) for r in (scored.heat > level, lesion)]
            self._bitmaps[pair].append(np.packbits(regions).view(np.uint64).reshape(2, -1))

    def _store(self, position: int, key: str, grid: Heat) -> None:
        if key not in self.arrays:
            scale = min(1.0, (_STORED_CELLS / len(self._ids) / grid.size) ** 0.5)
            shape = (len(self._ids), *(max(1, int(side * scale)) for side in grid.shape))
            self.arrays[key] = np.zeros(shape, np.float32 if grid.size <= 784 else np.float16)
        self.arrays[key][position] = _resized(grid, self.arrays[key].shape[1:])

    def metrics(self) -> dict[str, Metric]:
        own = {name: Metric(name, one.higher_is_better) for name, one in self._custom.items()}
        return METRICS | own

    def scores(self) -> pd.DataFrame:
        return long_scores(self._ids, self._series)

    def tables(self) -> dict[str, pd.DataFrame]:
        pair, groups = ["model", "explainer"], self._groups
        curves = [
            (*key, level, *estimate_cells(values, groups))
            for key, curve in self._curves.items()
            for level, values in zip(CURVE_LEVELS, curve.T, strict=True)
        ]
        references = [
            (
                *key,
                _grid_name(grids),
                self._empty[key],
                *estimate_cells(self._references[key], groups),
            )
            for key, grids in self._grids.items()
        ]
        likeness = [(*key, *estimate_cells(v, groups)) for key, v in self._likeness.items()]
        tables = {
            "thresholds": pd.DataFrame(curves, columns=[*pair, "threshold", *ESTIMATE_COLUMNS]),
            "resolution": pd.DataFrame(
                references, columns=[*pair, "grid", "empty_maps", *ESTIMATE_COLUMNS]
            ),
            "explainer_agreement": pd.DataFrame(
                likeness, columns=[*pair, "against", *ESTIMATE_COLUMNS]
            ),
        }
        if self._bitmaps:
            tables["specificity"] = pd.DataFrame(self._specificity())
        return tables

    def _specificity(self) -> Iterator[dict[str, object]]:
        for (model, explainer), bitmaps in self._bitmaps.items():
            lit, lesions = np.stack(bitmaps, axis=1)
            both = np.stack([np.bitwise_count(one & lesions).sum(axis=1) for one in lit])
            areas = [np.bitwise_count(regions).sum(axis=1) for regions in (lit, lesions)]
            ious = both / np.maximum(np.add.outer(*areas) - both, 1)
            test = shuffle_test(ious, higher_is_better=True, seed=self._seed)
            yield {"model": model, "explainer": explainer, "metric": "iou", **asdict(test)}


def reference_iou(lesion: Region, grid: tuple[int, ...], threshold: Threshold) -> float:
    """What a non-empty mask scores against itself at a heatmap's resolution."""
    overlap = Overlap.of(upsample(pooled_mask(lesion, grid), lesion.shape), lesion)
    return float(overlap.iou(overlap.level(threshold)))


def _grid_name(grids: set[tuple[int, ...]]) -> str:
    return " × ".join(map(str, min(grids))) if len(grids) == 1 else "various"


def _resized(grid: Heat, shape: tuple[int, ...]) -> Heat:
    method = cv2.INTER_AREA if grid.shape[0] > shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(grid, shape[::-1], interpolation=method), np.float32)


def _correlation(first: Heat, second: Heat) -> float:
    pixels = np.stack([_resized(grid, _COMPARISON_SHAPE).ravel() for grid in (first, second)])
    return float(np.asarray(np.corrcoef(pixels))[0, 1]) if np.ptp(pixels, axis=1).all() else np.nan
