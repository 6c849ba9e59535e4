"""Remedies for the forest: dropping columns, and monotonic directions taken from the ratings."""

import numpy as np
import pandas as pd

from xaicore.tabular.dataset import Indices
from xaicore.tabular.guided.lesson import Lesson
from xaicore.tabular.models import PAPER_SEED, TableModel
from xaicore.tabular.models.forest import fit_forest

FEWEST_RATINGS = 10


def fit(lesson: Lesson, weight: float) -> TableModel:
    """Weight 0 is the unguided twin."""
    directions = _directions(lesson, weight) if weight and lesson.follow else None
    dropped = lesson.irrelevant if weight else ()
    seed = PAPER_SEED + lesson.seed
    return fit_forest(lesson.data, seed=seed, dropped=dropped, directions=directions)


def _directions(lesson: Lesson, weight: float) -> Indices:
    """1 or -1 for each numeric column whose value and rating correlate by 1 - `weight` or more."""
    data = lesson.data
    pairs = zip(data.x.T, lesson.ratings.T, strict=True)
    r = np.array(
        [pd.DataFrame(np.c_[pair]).corr(min_periods=FEWEST_RATINGS)[0][1] for pair in pairs]
    )
    clear = (np.abs(r) >= 1 - weight) & ~data.schema.categorical
    for_target = np.where(clear, np.sign(r), 0).astype(np.int64)
    return for_target if data.target == 1 else -for_target
