"""Explanations that never look at the model. They say what a score is worth."""

import numpy as np
import pandas as pd

from xaicore.audit.result import Floats
from xaicore.tabular.dataset import Indices, Matrix

BASELINES = {
    "baseline-random": "Random noise",
    "baseline-zero": "All zeros",
    "baseline-typical": "Typical rating",
}


def _median_of_others(column: Floats, groups: Indices, largest_group: int) -> Floats | float:
    """For each row, the median of the ratings outside its group; 0 if there are none."""
    rated = np.flatnonzero(~np.isnan(column))
    low, high = (len(rated) - largest_group - 1) // 2, (len(rated) + largest_group) // 2
    if low > 0 and high < len(rated):
        nearby = np.partition(column[rated], [low, high])
        if nearby[low] == nearby[high]:  # no group is large enough to move the median
            return float(nearby[low])
    order = rated[np.argsort(column[rated])]
    ascending, owner = np.append(column[order], 0.0), groups[order]
    others_below = np.arange(len(order)) - pd.Series(owner).groupby(owner).cumcount().to_numpy()
    remaining = len(order) - np.bincount(owner, minlength=groups.max() + 1)

    def among_others(place: Indices) -> Floats:
        skipped = np.bincount(owner[others_below <= place[owner]], minlength=len(place))
        return ascending[np.where(remaining > 0, place + skipped, -1)]

    return ((among_others((remaining - 1) // 2) + among_others(remaining // 2)) / 2)[groups]


def baseline_explanations(ratings: Matrix, groups: Indices, *, seed: int) -> dict[str, Matrix]:
    typical = np.empty(ratings.shape, order="F")
    largest_group = int(np.bincount(groups).max())
    for feature, column in enumerate(np.asfortranarray(ratings).T):
        typical[:, feature] = _median_of_others(column, groups, largest_group)
    # A stream of its own, so that users' data drawn from the same seed can't coincide with it.
    noise = np.random.default_rng([seed, 0xBA5E]).standard_normal(ratings.shape)
    return dict(zip(BASELINES, (noise, np.broadcast_to(0.0, ratings.shape), typical), strict=True))
