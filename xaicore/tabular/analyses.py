"""Analyses of attributions against ratings, feature by feature and across rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from xaicore.audit.result import Floats, Pair
from xaicore.audit.statistics import Estimate, estimate, one_of_each_group, shuffle_test
from xaicore.tabular.dataset import Indices, Matrix
from xaicore.tabular.distances import DISTANCES, EPSILON, METRICS, distances, distances_of_many

Attributions = Mapping[Pair, Matrix]
Noise = Mapping[Pair, Indices]
"""As `Audit.noise`."""

NEAR_ZERO = 0.01
SHUFFLED_ROWS = 150
_COSINE = {"cosine": METRICS["cosine"]}
_ESTIMATE = ["ci_low", "ci_high", "n"]


@dataclass(frozen=True, eq=False)
class Reference:
    """The human side of an audit. `ratings` is (n, d), and all NaN if nothing is rated yet."""

    features: tuple[str, ...]
    ratings: Matrix
    groups: Indices
    signed: bool = True
    raters: Matrix | None = None
    name: str = "ratings"


def correlation(
    first: Floats, second: Floats, groups: Indices, noise: Indices | None = None
) -> Estimate:
    """Pearson's r over the rows where both are known; NaN if either is constant there."""
    known = ~np.isnan(first + second)
    x, y = first[known], second[known]
    if len(x) < 3 or any(np.ptp(v) <= 1e-12 * max(1.0, np.abs(v).max()) for v in (x, y)):
        return Estimate(np.nan, np.nan, np.nan, len(x))
    x, y = (x - x.mean()) / x.std(), (y - y.mean()) / y.std()
    r = float(np.clip(np.mean(x * y), -1, 1))
    # Resampling each row's influence on r, on Fisher's scale, where its spread is symmetric.
    influence = estimate(
        x * y - r * (x**2 + y**2) / 2, groups[known], noise=None if noise is None else noise[known]
    )
    inside = np.clip(r, -1 + 1e-12, 1 - 1e-12)
    margin = (influence.high - influence.low) / 2 / (1 - inside**2)
    low, high = np.tanh(np.arctanh(inside) + np.array([-margin, margin]))
    return Estimate(r, float(low), float(high), influence.n)


def correlations(attributions: Attributions, reference: Reference, noise: Noise) -> pd.DataFrame:
    """Per feature: r between attribution and rating, and how often their signs are opposite."""
    rows = []
    ratings = np.asfortranarray(reference.ratings).T
    for pair, values in attributions.items():
        columns = np.asfortranarray(values if reference.signed else np.abs(values)).T
        for feature, e, a in zip(reference.features, columns, ratings, strict=True):
            r = correlation(e, a, reference.groups, noise.get(pair))
            both = (np.abs(e) > EPSILON) & (np.abs(a) > EPSILON)
            opposite = np.mean(e[both] * a[both] < 0) if both.any() else np.nan
            rows.append((*pair, feature, *r.figures, r.n, opposite))
    return pd.DataFrame(
        rows, columns=["model", "explainer", "feature", "r", *_ESTIMATE, "opposite_sign"]
    )


def rated_zero(reference: Reference) -> pd.DataFrame:
    """How often each feature is rated 0, most often first."""
    zero = np.where(np.isnan(reference.ratings), np.nan, reference.ratings == 0)
    shares = [estimate(column, reference.groups) for column in np.asfortranarray(zero).T]
    rows = [(name, *s.figures, s.n) for name, s in zip(reference.features, shares, strict=True)]
    table = pd.DataFrame(rows, columns=["feature", "share", *_ESTIMATE])
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def near_zero(
    attributions: Attributions,
    features: Mapping[str, int],
    groups: Indices,
    noise: Noise,
    tolerance: float = NEAR_ZERO,
) -> pd.DataFrame:
    """The share of rows where |attribution| < tolerance, for the named columns."""
    rows = []
    for pair, values in attributions.items():
        for feature, column in features.items():
            share = estimate(np.abs(values[:, column]) < tolerance, groups, noise=noise.get(pair))
            rows.append((*pair, feature, *share.figures, share.n))
    return pd.DataFrame(rows, columns=["model", "explainer", "feature", "share", *_ESTIMATE])


def specificity(attributions: Attributions, reference: Reference, *, seed: int) -> pd.DataFrame:
    """The shuffle test of each pair, on a sample of distinct rated rows."""
    rated = np.flatnonzero(~np.isnan(reference.ratings).all(axis=1))
    sample = rated[one_of_each_group(reference.groups[rated], SHUFFLED_ROWS, seed=seed)]
    count = len(sample)
    every_rating = np.tile(reference.ratings[sample], (count, 1))
    rows = []
    for (model, explainer), values in attributions.items():
        repeated = np.repeat(values[sample], count, axis=0)
        scores = distances(repeated, every_rating, signed=reference.signed, metrics=_COSINE)
        test = shuffle_test(
            scores["cosine"].reshape(count, count), higher_is_better=False, seed=seed
        )
        rows.append({"model": model, "explainer": explainer, "metric": "cosine"} | asdict(test))
    return pd.DataFrame(rows)


def explainer_agreement(attributions: Attributions, groups: Indices) -> pd.DataFrame:
    """The median cosine distance between each two explainers of a model."""
    rows = []
    for (first, one), (second, other) in combinations(attributions.items(), 2):
        if first[0] == second[0]:
            apart = estimate(
                distances(one, other, metrics=_COSINE)["cosine"], groups, centre="median"
            )
            rows.append((*first, second[1], *apart.figures, apart.n))
    return pd.DataFrame(
        rows, columns=["model", "explainer", "against", "cosine_distance", *_ESTIMATE]
    )


def mean_rating(raters: Matrix) -> Matrix:
    """The mean over raters (r, n, d) of the ratings given; NaN where nobody gave one."""
    counts = np.count_nonzero(~np.isnan(raters), axis=0)
    return np.where(counts > 0, np.nansum(raters, axis=0) / np.maximum(counts, 1), np.nan)


def rater_agreement(raters: Matrix, reference: Reference) -> pd.DataFrame:
    """Each rater's distance to the mean of the others: the level that people reach."""
    scores = []
    for rater, own in enumerate(raters):
        others = np.where(np.isnan(own), np.nan, mean_rating(np.delete(raters, rater, axis=0)))
        scores += distances_of_many([own], others, signed=reference.signed, metrics=DISTANCES)
    groups = np.tile(reference.groups, len(raters))
    medians = {
        name: estimate(np.concatenate([score[name] for score in scores]), groups, centre="median")
        for name in DISTANCES
    }
    rows = [(name, len(raters), *m.figures, m.n) for name, m in medians.items() if m.n]
    return pd.DataFrame(rows, columns=["metric", "raters", "median", *_ESTIMATE])
