"""Intervals and tests. Items of one group (duplicates) always count as one observation."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from xaicore.audit.result import Floats

ALPHA = 0.01
RESAMPLES = 2000
FEWEST_FOR_INTERVAL = 5
FEWEST_FOR_TEST = 8
"""With fewer non-zero differences, a two-sided signed-rank test can't reach ALPHA."""
FEWEST_FOR_VERDICT = 20
"""With fewer independent items, "no effect found" reads "can't tell"."""
MOST_TO_RESAMPLE = 2000
"""With more groups, the bootstrap is replaced by its normal limit."""
ROUNDING_DECIMALS = 9
_Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval from `n` independent items. Too few give NaN bounds."""

    value: float
    low: float
    high: float
    n: int

    @classmethod
    def of(cls, row: pd.Series, column: str) -> "Estimate":
        """From a row of an analysis table."""
        return cls(row[column], row["ci_low"], row["ci_high"], row["n"])

    def text(self, style: str = ".3f") -> str:
        """Such as "0.261 (0.250 to 0.275)"; the style ".0%" suits shares."""
        return f"{self.value:{style}} ({self.interval(style)})"

    def interval(self, style: str) -> str:
        """Such as "0.250 to 0.275"."""
        if np.isnan(self.low):
            return "too few for an interval"
        return f"{self.low:{style}} to {self.high:{style}}"

    def in_points(self, style: str = "z.1f") -> str:
        """A change in a share, such as "3.4 points (2.3 to 4.5)". "3%" would read as a ratio."""
        value, low, high = (100 * figure for figure in self.figures)
        return f"{value:{style}} points ({Estimate(value, low, high, self.n).interval(style)})"

    @property
    def figures(self) -> tuple[float, float, float]:
        """As a Finding takes them."""
        return self.value, self.low, self.high


@dataclass(frozen=True)
class PairedTest:
    """Wilcoxon's signed-rank test. `effect` is the rank-biserial correlation, from −1 to 1."""

    n: int
    p: float
    effect: float
    status: Literal["tested", "identical", "too few"]


@dataclass(frozen=True)
class ShuffleTest:
    """Mean score against an item's own reference and against the others', and the gain."""

    n: int
    observed: float
    shuffled: float
    gain: float
    ci_low: float
    ci_high: float
    p: float


def _defined(values: ArrayLike, groups: ArrayLike | None) -> tuple[Floats, NDArray[Any]]:
    """The values that aren't NaN, and their groups numbered from 0 without gaps."""
    numbers = np.asarray(values, dtype=np.float64)
    keep = ~np.isnan(numbers)
    if groups is None:
        return numbers[keep], np.arange(keep.sum())
    labels = np.asarray(groups)[keep]
    if labels.dtype.kind == "i" and (labels[1:] > labels[:-1]).all():
        return numbers[keep], np.arange(len(labels))
    return numbers[keep], pd.factorize(labels)[0]


@lru_cache(maxsize=4)
def resample_counts(groups: int) -> NDArray[np.float32]:
    """How often each group is drawn in each bootstrap resample, (RESAMPLES, groups)."""
    draws = np.random.default_rng(0).integers(groups, size=(RESAMPLES, groups))
    draws += np.arange(RESAMPLES)[:, None] * groups
    counts = np.bincount(draws.ravel(), minlength=RESAMPLES * groups)
    return counts.reshape(RESAMPLES, groups).astype(np.float32)


def percentile_bounds(resampled: NDArray[np.floating], groups: int) -> tuple[float, float]:
    """Percentiles, expanded by Student's t so that small samples keep their coverage."""
    from scipy.special import ndtr, stdtrit

    tail = ndtr(np.sqrt(groups / (groups - 1)) * stdtrit(groups - 1, 0.025))
    low, high = np.nanquantile(resampled, [tail, 1 - tail])
    return float(low), float(high)


def _clustered_error(values: Floats, groups: NDArray[Any]) -> float:
    return float(np.linalg.norm(np.bincount(groups, values - values.mean())) / len(values))


def _mean_bounds(values: Floats, groups: NDArray[Any], count: int) -> tuple[float, float]:
    mean = values.mean()
    if count > MOST_TO_RESAMPLE:
        margin = _Z * _clustered_error(values, groups)
        return mean - margin, mean + margin
    totals = np.column_stack([np.bincount(groups, values - mean), np.bincount(groups)])
    sums, sizes = (resample_counts(count) @ totals.astype(np.float32)).T
    low, high = percentile_bounds(sums / sizes, count)
    return mean + low, mean + high


def _median_bounds(
    values: Floats, groups: NDArray[Any], count: int, median: float
) -> tuple[float, float]:
    if count > MOST_TO_RESAMPLE:  # Woodruff's interval
        below = (values < median) + 0.5 * (values == median)
        margin = _Z * max(_clustered_error(below, groups), 0.5 / np.sqrt(len(values)))
        low, high = np.quantile(values, np.clip([0.5 - margin, 0.5 + margin], 0, 1))
        return low, high
    order = np.argsort(values)
    drawn = np.cumsum(resample_counts(count)[:, groups[order]], axis=1)
    half = drawn[:, -1:] / 2
    middle = (
        values[order[(drawn >= half).argmax(axis=1)]] + values[order[(drawn > half).argmax(axis=1)]]
    )
    return percentile_bounds(middle / 2, count)


def _wilson(share: float, count: int) -> tuple[float, float]:
    """The middle and half-width of the interval of a share."""
    margin = _Z * np.sqrt(count * share * (1 - share) + _Z**2 / 4)
    return (count * share + _Z**2 / 2) / (count + _Z**2), margin / (count + _Z**2)


def _bonett_price(changes: Floats, count: int) -> tuple[float, float]:
    """The same for the difference of two paired shares, from changes of −1, 0 or 1."""
    up, down = ((count * np.mean(changes == way) + 1) / (count + 2) for way in (1, -1))
    return up - down, _Z * np.sqrt((up + down - (up - down) ** 2) / (count + 2))


def estimate(
    values: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    centre: str = "mean",
    noise: ArrayLike | None = None,
    paired: bool = False,
) -> Estimate:
    """The mean or median with a bootstrap interval over whole groups. NaNs are left out.

    `noise` numbers sets of items that share sampling noise. The interval then also spans the one
    from resampling those sets. `paired` says that the values are differences.
    """
    if noise is not None:
        usual, by_set = (
            estimate(values, unit, centre=centre, paired=paired) for unit in (groups, noise)
        )
        low, high = np.fmin(usual.low, by_set.low), np.fmax(usual.high, by_set.high)
        return replace(usual, low=float(low), high=float(high))
    numbers, members = _defined(values, groups)
    if not len(numbers):
        return Estimate(np.nan, np.nan, np.nan, 0)
    value = float(np.median(numbers) if centre == "median" else numbers.mean())
    count = int(members.max()) + 1
    if count < FEWEST_FOR_INTERVAL:
        return Estimate(value, np.nan, np.nan, count)
    if centre == "median":
        low, high = _median_bounds(numbers, members, count, value)
    else:
        low, high = _mean_bounds(numbers, members, count)
        # Resampling claims certainty for "0 of 30", so yes-or-no outcomes get wider bounds.
        least = -1 if paired else 0
        if ((numbers == 0) | (numbers == 1) | (numbers == least)).all():
            middle, margin = _bonett_price(numbers, count) if paired else _wilson(value, count)
            low, high = max(min(low, middle - margin), least), min(max(high, middle + margin), 1)
    return Estimate(value, float(min(low, value)), float(max(high, value)), count)


def paired_test(
    differences: ArrayLike, groups: ArrayLike | None = None, *, noise: ArrayLike | None = None
) -> PairedTest:
    """Two-sided test that paired differences centre on zero; a positive effect means above.

    With `noise` as in `estimate`, p is at least that of a t-test on the sets' mean differences.
    """
    from scipy.special import ndtr, stdtr

    numbers, members = _defined(differences, groups)
    means = (np.bincount(members, numbers) / np.bincount(members)).round(ROUNDING_DECIMALS)
    moved = means[means != 0]
    if len(means) and not len(moved):
        return PairedTest(len(means), np.nan, 0.0, "identical")
    if not len(moved):
        return PairedTest(0, np.nan, np.nan, "too few")
    _, which, ties = np.unique(np.abs(moved), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[which]
    signed_sum = float(np.sign(moved) @ ranks)
    effect = signed_sum / ranks.sum()
    if len(moved) < FEWEST_FOR_TEST:
        return PairedTest(len(means), np.nan, effect, "too few")
    if len(moved) > 50:  # scipy's normal approximation, from the ranks already at hand
        p = 2 * ndtr(-abs(signed_sum) / np.linalg.norm(ranks))
    else:
        p = _exact_p(ranks, signed_sum)
    if noise is not None:
        numbers, sets = _defined(differences, noise)
        by_set = np.bincount(sets, numbers) / np.bincount(sets)
        if np.ptp(by_set) > 10.0**-ROUNDING_DECIMALS:
            t = by_set.mean() / by_set.std(ddof=1) * np.sqrt(len(by_set))
            p = max(p, 2 * stdtr(len(by_set) - 1, -abs(t)))
    return PairedTest(len(means), float(p), float(effect), "tested")


def _exact_p(ranks: Floats, signed_sum: float) -> float:
    """Counts all sign patterns at once; scipy enumerates or approximates them when ranks tie."""
    doubled_ranks = np.rint(2 * ranks).astype(int)
    chances = np.zeros(doubled_ranks.sum() + 1)
    chances[0] = 0.5 ** len(ranks)
    for doubled in doubled_ranks:
        chances[doubled:] += chances[:-doubled]
    sums = np.arange(len(chances)) - ranks.sum()
    return min(1.0, chances[np.abs(sums) >= abs(signed_sum) - 1e-9].sum())


def holm(p_values: ArrayLike) -> Floats:
    """Holm's adjusted p-values. NaNs (not tested) stay NaN and don't count."""
    raw = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(raw)[: np.count_nonzero(~np.isnan(raw))]
    adjusted = np.full(len(raw), np.nan)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def one_of_each_group(groups: ArrayLike, most: int, *, seed: int = 0) -> NDArray[np.int64]:
    """Sorted positions of a seeded sample of at most `most` items, no two of one group."""
    firsts = np.flatnonzero(~pd.Series(np.asarray(groups)).duplicated().to_numpy())
    return np.sort(np.random.default_rng(seed).choice(firsts, min(most, len(firsts)), False))


def shuffle_test(scores: Floats, *, higher_is_better: bool, seed: int = 0) -> ShuffleTest:
    """Does an explanation fit its own item's reference better than another item's?

    `scores[i, j]` scores explanation i against reference j, over items of distinct groups.
    The one-sided p-value comes from random permutations of the references.
    """
    count = len(scores)
    own = np.diag(scores)
    if count < FEWEST_FOR_TEST:
        return ShuffleTest(count, *[np.nan] * 6)
    sign = 1 if higher_is_better else -1
    orders = np.random.default_rng(seed).permuted(np.tile(np.arange(count), (1999, 1)), axis=1)
    null = np.nanmean(scores[np.arange(count), orders], axis=1)
    as_good = np.count_nonzero(sign * (null - np.nanmean(own)) >= -(10.0**-ROUNDING_DECIMALS))
    others = np.where(np.eye(count, dtype=bool), np.nan, scores)
    # An item enters as an explanation and as a reference; its influence has both terms.
    influence = own - np.nanmean(others, axis=1) - np.nanmean(others, axis=0) + np.nanmean(others)
    gain = estimate(sign * influence)
    p = (1 + as_good) / (1 + len(null))
    return ShuffleTest(count, float(np.nanmean(own)), float(np.nanmean(others)), *gain.figures, p)
