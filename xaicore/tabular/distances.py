"""Scores of attributions against ratings. Add one to METRICS and it appears everywhere."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xaicore.audit.result import Floats, Metric
from xaicore.tabular.dataset import Matrix

EPSILON = 1e-8
TOP_K = 5
_CHUNK_CELLS = 1 << 17
Places = tuple[NDArray[np.int16], NDArray[np.int16]]


def _places(values: Matrix) -> Places:
    """For each value, the places from..to (exclusive) that its ties take in its row, NaN last."""
    width = values.shape[1]
    order = np.argsort(values, axis=1)
    order += np.arange(len(values))[:, None] * width
    ascending = values.ravel()[order]
    starts = np.ones(values.shape, dtype=bool)
    starts[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    first = np.flatnonzero(starts)
    sizes = np.diff(first, append=starts.size)
    begin, end = np.empty((2, values.size), np.int16)
    begin[order.ravel()] = np.repeat((first % width).astype(np.int16), sizes)
    end[order.ravel()] = np.repeat((first % width + sizes).astype(np.int16), sizes)
    return begin.reshape(values.shape), end.reshape(values.shape)


class Rows:
    """Attributions or ratings (n, d), NaN where not rated, with the forms that metrics share."""

    def __init__(self, values: Matrix) -> None:
        self.values = values
        self.rated = ~np.isnan(values)
        self.filled = np.where(self.rated, values, 0.0)

    @cached_property
    def doubled_ranks(self) -> NDArray[np.int16]:
        begin, end = _places(self.values)
        return (begin + end) * self.rated

    @cached_property
    def places_by_size(self) -> Places:
        return _places(-np.abs(self.values))

    @cached_property
    def signs(self) -> NDArray[np.int8]:
        return (self.filled > EPSILON).astype(np.int8) - (self.filled < -EPSILON)

    @cached_property
    def count(self) -> NDArray[np.int64]:
        return self.rated.sum(axis=1)

    @cached_property
    def top_k(self) -> NDArray[np.int16]:
        """How many features count as the top: no more than were rated as mattering, (n, 1)."""
        return np.minimum(TOP_K, np.count_nonzero(self.signs, axis=1)).astype(np.int16)[:, None]


def _ratio(top: NDArray, bottom: NDArray) -> Floats:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


def footrule(attribution: Rows, rating: Rows) -> Floats:
    moved = np.abs(attribution.doubled_ranks - rating.doubled_ranks).sum(axis=1) / 2
    return _ratio(moved, rating.count**2 // 2)


def cosine(attribution: Rows, rating: Rows) -> Floats:
    e, a = attribution.filled, rating.filled
    norms = [np.sqrt(np.einsum("ij,ij->i", v, v)) for v in (e, a)]
    similarity = np.nan_to_num(_ratio(np.einsum("ij,ij->i", e, a), norms[0] * norms[1]))
    similarity[(norms[0] == 0) & (norms[1] == 0)] = 1
    return np.where(rating.count > 0, (1 - similarity.clip(-1, 1)) / 2, np.nan)


def hamming(attribution: Rows, rating: Rows) -> Floats:
    # A differing sign flips two of the three indicators (positive, negative, zero).
    return _ratio(2 * np.count_nonzero(attribution.signs != rating.signs, axis=1), 3 * rating.count)


def _top_share(attribution: Rows, rating: Rows, start: NDArray | int, stop: NDArray) -> Floats:
    """Share of the top k places held by a feature inside its range start..stop of places.

    Tied attributions take their places evenly, so column order never matters.
    """
    begin, end = attribution.places_by_size
    overlap = np.minimum(np.minimum(end, stop), rating.top_k) - np.maximum(begin, start)
    return _ratio((overlap.clip(min=0) / (end - begin)).sum(axis=1), rating.top_k[:, 0])


def top_features(attribution: Rows, rating: Rows) -> Floats:
    among_top = rating.places_by_size[0] < rating.top_k
    return _top_share(attribution, rating, 0, among_top * rating.top_k)


def top_ranks(attribution: Rows, rating: Rows) -> Floats:
    return _top_share(attribution, rating, *rating.places_by_size)


def top_signs(attribution: Rows, rating: Rows) -> Floats:
    agreeing = (rating.places_by_size[0] < rating.top_k) & (attribution.signs == rating.signs)
    return _top_share(attribution, rating, 0, agreeing * rating.top_k)


@dataclass(frozen=True)
class TableMetric:
    metric: Metric
    score: Callable[[Rows, Rows], Floats]
    needs_signs: bool = False


def _distance(label: str, description: str, score: Callable[[Rows, Rows], Floats]) -> TableMetric:
    return TableMetric(Metric(label, False, "median", True, description), score)


METRICS = {
    "cosine": _distance(
        "Cosine distance",
        "0: the same direction as the rating. 0.5: unrelated. 1: opposite.",
        cosine,
    ),
    "footrule": _distance(
        "Footrule distance",
        "How far features move between the two rankings, from 0 to 1.",
        footrule,
    ),
    "hamming": _distance(
        "Hamming distance", "Disagreement on for, against or no matter, from 0 to 2/3.", hamming
    ),
    "top-features": TableMetric(
        Metric(
            "Top-5 features",
            True,
            description="Share of the five largest attributions that are top-rated too.",
        ),
        top_features,
    ),
    "top-ranks": TableMetric(
        Metric(
            "Top-5 ranks",
            True,
            description="Share of the five largest attributions in their rated place.",
        ),
        top_ranks,
    ),
    "top-signs": TableMetric(
        Metric(
            "Top-5 signs",
            True,
            description="Share of the five largest that are top-rated, with the same sign.",
        ),
        top_signs,
        needs_signs=True,
    ),
}
DISTANCES = {name: metric for name, metric in METRICS.items() if metric.metric.primary}


def custom_metric(
    function: Callable[[Floats, Floats], float], *, higher_is_better: bool, name: str | None = None
) -> TableMetric:
    """A metric from `function(attribution, rating)`, which gets one row's rated features."""

    def score(attribution: Rows, rating: Rows) -> Floats:
        rows = zip(attribution.values, rating.values, rating.rated, strict=True)
        return np.array(
            [function(e[on], a[on]) if on.any() else np.nan for e, a, on in rows], float
        )

    return TableMetric(
        Metric(name or function.__name__.strip("<>"), higher_is_better, "median"), score
    )


def distances(
    attributions: Matrix,
    ratings: Matrix,
    *,
    signed: bool = True,
    metrics: Mapping[str, TableMetric] = METRICS,
) -> dict[str, Floats]:
    """Each metric (n,) of attributions against ratings, both (n, d).

    Only a row's rated features count, and a row with none scores NaN. Ratings that aren't
    `signed` are compared with the attributions' magnitudes.

    >>> distances(np.array([[3.0, 0, 0, -1]]), np.array([[-1.0, 0, 0, 3]]))["footrule"]
    array([0.75])
    """
    return distances_of_many([attributions], ratings, signed=signed, metrics=metrics)[0]


def distances_of_many(
    attributions: list[Matrix], ratings: Matrix, *, signed: bool, metrics: Mapping[str, TableMetric]
) -> list[dict[str, Floats]]:
    """`distances` for several explainers, in chunks that stay in the processor's cache."""
    usable = {name: metric for name, metric in metrics.items() if signed or not metric.needs_signs}
    results = [{name: np.empty(len(ratings)) for name in usable} for _ in attributions]
    step = max(1, _CHUNK_CELLS // ratings.shape[1])

    def score_chunk(start: int) -> None:
        rows = slice(start, start + step)
        rating = Rows(np.asarray(ratings[rows], np.float64))
        for values, result in zip(attributions, results, strict=True):
            attribution = Rows(
                np.where(rating.rated, values[rows] if signed else np.abs(values[rows]), np.nan)
            )
            for name, metric in usable.items():
                result[name][rows] = metric.score(attribution, rating)

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        list(pool.map(score_chunk, range(0, len(ratings), step)))
    return results
