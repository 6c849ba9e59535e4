"""LIME as lime's tabular defaults define it, without predicting anew for every row.

With binned columns, lime's neighbourhood doesn't depend on the row. A few evenly spread (Sobol)
neighbourhoods are predicted once, and each row fits its own ridge regression on one of them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from xaicore.tabular.compiled import one_blas_thread
from xaicore.tabular.dataset import Indices, Matrix, row_keys
from xaicore.tabular.explainers.base import Estimate, Task

LIME_SAMPLES = 5000
SAMPLES = 4096
NEIGHBOURHOODS = 8
KERNEL_WIDTH = 0.75
MISSING_BIN = -1


def quartiles(column: Matrix) -> Matrix:
    present = column[~np.isnan(column)]
    return np.unique(np.percentile(present, [25, 50, 75])) if len(present) else present


@dataclass(frozen=True, eq=False)
class _Bins:
    """One column's bins: its categories, or its quartiles; a missing value has its own."""

    edges: Matrix | None
    ids: Indices
    cumulative: Matrix
    moments: Matrix  # the lower and upper bound, mean and deviation of each bin

    @staticmethod
    def locate(edges: Matrix | None, column: Matrix) -> Indices:
        found = column if edges is None else np.searchsorted(edges, column)
        return np.where(np.isnan(column), MISSING_BIN, found).astype(np.int32)

    @classmethod
    def fit(cls, column: Matrix, categorical: bool) -> "_Bins":
        edges = None if categorical else quartiles(column)
        located = cls.locate(edges, column)
        ids, counts = np.unique(located, return_counts=True)
        moments = np.full((len(ids), 4), np.nan)
        if edges is not None and len(edges):
            bounds = [np.nanmin(column), *edges, np.nanmax(column)]
            for row in np.flatnonzero(ids != MISSING_BIN):
                inside = column[located == ids[row]]
                moments[row] = *bounds[ids[row] : ids[row] + 2], inside.mean(), inside.std() + 1e-11
        return cls(edges, ids, np.cumsum(counts) / len(column), moments)

    def draw(self, uniform: Matrix) -> tuple[Indices, Matrix]:
        """Bins by their frequency, and within each a value from lime's truncated normal."""
        which = np.searchsorted(self.cumulative[:-1], uniform, side="right")
        ids = self.ids[which]
        if self.edges is None:
            return ids, np.where(ids == MISSING_BIN, np.nan, ids)
        starts = np.r_[0, self.cumulative]
        within = (uniform - starts[which]) / np.diff(starts)[which]
        low, high, mean, deviation = self.moments.T
        first, last = ndtr((low - mean) / deviation)[which], ndtr((high - mean) / deviation)[which]
        normal = ndtri((first + within * (last - first)).clip(1e-15, 1 - 1e-15))
        values = (mean[which] + deviation[which] * normal).clip(low[which], high[which])
        # For a bin that is one point, lime returns that point's z-score, 0. So must we, to match.
        return ids, np.where((low == high)[which], 0, values)


def lime(task: Task) -> Estimate:
    data, width = task.data, task.rows.shape[1]
    bins = [
        _Bins.fit(*column) for column in zip(data.train_x.T, data.schema.categorical, strict=True)
    ]
    located = np.array([b.locate(b.edges, c) for b, c in zip(bins, task.rows.T, strict=True)]).T
    own = task.probability(task.rows)
    home = (row_keys(task.rows) % NEIGHBOURHOODS).astype(np.int64)
    values, variance = np.zeros(task.rows.shape), np.zeros(len(task.rows))
    for number in np.unique(home):
        uniform = qmc.Sobol(width, rng=np.random.default_rng([*task.seeds, number])).random(SAMPLES)
        drawn = [b.draw(column) for b, column in zip(bins, uniform.T, strict=True)]
        sample_bins, samples = (np.array(part) for part in zip(*drawn, strict=True))
        worth = task.probability(np.ascontiguousarray(samples.T))
        rows = np.flatnonzero(home == number)
        patterns, pattern_of = np.unique(located[rows], axis=0, return_inverse=True)
        with one_blas_thread():
            for index, pattern in enumerate(patterns):
                alike, matches = rows[pattern_of == index], sample_bins == pattern[:, None]
                values[alike], variance[alike] = _fit(matches, worth, own[alike])
        task.report((number + 1) / NEIGHBOURHOODS)
    return Estimate(values, exact=False, variance=variance, noise_groups=home)


def _fit(matches: NDArray[np.bool_], worth: Matrix, own: Matrix) -> tuple[Matrix, float]:
    """Ridge coefficients (rows, d) for rows that share `matches` (d, samples), and their variance.

    As in lime, the row itself is one more sample, of weight 1 and worth `own`.
    """
    width = len(matches)
    mismatches = width - matches.sum(0, dtype=np.uint16)
    weight = np.exp(mismatches * (-0.5 / (KERNEL_WIDTH**2 * width))) * (LIME_SAMPLES - 1) / SAMPLES
    total, root = weight.sum(), np.sqrt(weight)
    level = weight @ worth / total
    response = (root * (worth - level)).astype(np.float32)
    # Mismatches as the regressors leave a column that always matches at exactly zero.
    scaled = (~matches).astype(np.float32)
    scaled *= root.astype(np.float32)
    sums = (scaled @ root.astype(np.float32)).astype(np.float64)
    gram = scaled @ scaled.T - np.outer(sums, sums) / (total + 1)
    moment = scaled @ response
    inverse = np.linalg.inv(gram + np.eye(width))
    slopes = (moment - np.outer((own - level) / (total + 1), sums)) @ inverse
    unexplained = max(float(response @ response) - moment @ inverse @ moment, 0) / SAMPLES
    return 0.0 - slopes, unexplained * float((inverse @ gram * inverse).sum()) / width
